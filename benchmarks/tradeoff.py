"""BLEU against translation speed, for trained models of mt-dist and Transformers in CTranslate2.

A YAML file lists the models. All are int8, use greedy search on one thread, include tokenization,
and are timed in CPU seconds. Each Transformer has its vocabulary map and its best batch size.
"""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import yaml

from benchmarks.ctranslate2_peer import VOCABULARY_MAP, CTranslate2Process
from benchmarks.inference import ROUND_LINES, SINGLE_ROUND_LINES, split_by_length, time_calls
from benchmarks.measure import create_parser, get_cpu_name, print_table, time_interleaved
from benchmarks.tradeoff_models import ModelSpec, TrainedModel, get_or_train_model
from benchmarks.tradeoff_plot import Point, plot_tradeoff
from benchmarks.vocabulary_map import MAP_LINES, build_vocabulary_map
from mt_dist import Translator
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.storage.bundle import read_manifest
from mt_dist.storage.run import SHORTLIST
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.lines import read_lines
from mt_dist.text.normalize import normalize


@dataclass(frozen=True)
class System:
    translate: Callable[[list[str]], list[str]]
    time_single: Callable[[list[str]], float]
    time_batched: Callable[[list[str]], float]


def open_bundle(model: TrainedModel) -> System:
    translator = Translator(model.int8_directory, threads=1, raw=True)
    return System(
        translator.translate,
        lambda lines: time_calls(translator, [[line] for line in lines]),
        lambda lines: time_calls(translator, [lines]),
    )


def open_peer(
    model: TrainedModel,
    reference: TrainedModel,
    tuning_lines: list[str],
    split_lines: Callable[..., list[list[str]]],
    options: Namespace,
) -> System:
    """`reference` is a model of mt-dist, with the same pieces. The map matches its miss rate."""
    bundle = reference.int8_directory
    tokenizer_path = bundle / read_manifest(bundle).tokenizers["source"]
    if not (map_path := model.int8_directory / VOCABULARY_MAP).exists():
        outputs = Translator(reference.run_directory, raw=True).translate(tuning_lines)
        shortlist = Shortlist.load(reference.run_directory / SHORTLIST)
        text = build_vocabulary_map(bundle, shortlist, tuning_lines, outputs)
        map_path.write_text(text, "utf-8")

    process = CTranslate2Process(options.peers, model.int8_directory, tokenizer_path)
    parts = split_lines(tuning_lines, size=ROUND_LINES)
    size = process.choose_batch_size(options.repeats, lines=parts[len(parts) // 2], vmap=True)
    print(f"{model.name}: batches of {size} sentences")
    return System(
        lambda lines: process.translate_lines(lines=lines, batch_size=size, vmap=True),
        lambda lines: process.time_task(lines=lines, batch_size=1, vmap=True),
        lambda lines: process.time_task(lines=lines, batch_size=size, vmap=True),
    )


def measure_word_microseconds(
    timers: list[Callable[[list[str]], float]], parts: list[list[str]], repeats: int
) -> list[float]:
    """For each timer, the microseconds per source word."""
    rounds = [[partial(timer, part) for timer in timers] for part in parts]
    word_count = sum(len(line.split()) for part in parts for line in part)
    return list(1e6 * time_interleaved(rounds, repeats) / word_count)


def read_sources(prefix: Path) -> list[str]:
    return [normalize(line) for line in read_lines(Path(f"{prefix}.fr"))]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("models", type=Path, help="a YAML file of `ModelSpec`s by name")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="data.train, data.valid")
    parser.add_argument("--peers", type=Path, required=True, help="has eole and ctranslate2")
    parser.add_argument("--tune", type=Path, metavar="PREFIX", help="for maps and batch sizes")
    parser.add_argument("--test", type=Path, nargs="+", default=[], metavar="PREFIX")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="default: all models")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--single-lines", type=int, default=300)
    parser.add_argument("--plot", type=Path, help="an SVG file, for the first test set")
    options = parser.parse_intermixed_args()
    specs = msgspec.convert(yaml.safe_load(options.models.read_text()), dict[str, ModelSpec])
    models = [get_or_train_model(name, specs[name], options) for name in options.only or specs]
    print(get_cpu_name())
    rows = [
        [x.name, f"{x.parameter_count:,}", f"{x.core_minutes:.1f}", f"{x.token_count:,}"]
        for x in models
    ]
    print_table(["Model", "Parameters", "Training core-minutes", "Target tokens"], rows)
    if not options.test:
        return

    reference = next(model for model in models if not model.is_peer)
    tuning_lines = read_sources(options.tune or options.test[0])[:MAP_LINES]
    split_lines = partial(split_by_length, translator=Translator(reference.int8_directory))
    systems = [
        open_peer(x, reference, tuning_lines, split_lines, options) if x.is_peer else open_bundle(x)
        for x in models
    ]
    for prefix in options.test:
        lines, references = read_sources(prefix), [*read_lines(Path(f"{prefix}.en"))]
        scores = [compute_corpus_bleu(x.translate(lines), references, "en", False) for x in systems]
        sample = lines[:: max(1, len(lines) // options.single_lines)]
        single, batched = (
            measure_word_microseconds(timers, parts, options.repeats)
            for timers, parts in [
                ([x.time_single for x in systems], split_lines(sample, size=SINGLE_ROUND_LINES)),
                ([x.time_batched for x in systems], split_lines(lines, size=ROUND_LINES)),
            ]
        )
        points = [
            Point(model.name, model.is_peer, score.score, *speeds)
            for model, score, *speeds in zip(models, scores, single, batched, strict=True)
        ]
        print_table(
            [prefix.name, "BLEU", "Microseconds per source word: one sentence", "Batched"],
            [[x.name, f"{x.bleu:.2f}", f"{x.single:.0f}", f"{x.batched:.1f}"] for x in points],
        )
        if options.plot and prefix == options.test[0]:
            plot_tradeoff(points, prefix.name, options.plot)


if __name__ == "__main__":
    main()
