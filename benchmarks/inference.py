"""An int8 bundle against CTranslate2 int8 of equal size, tokenization included on both sides.

CTranslate2 runs no RNN, so it gets a Transformer with random weights, and writes as many tokens as
our model did. Both sides run on one thread, and are timed in CPU seconds.
"""

import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.ctranslate2_peer import VOCABULARY_MAP, CTranslate2Process, save_random_model
from benchmarks.measure import create_parser, get_cpu_name, print_table, time_interleaved
from benchmarks.vocabulary_map import MAP_LINES, build_vocabulary_map
from mt_dist import Translator
from mt_dist.config import ModelConfig
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.inference.models import find_bundle
from mt_dist.model.bundle_reader import read_bundle_model
from mt_dist.storage.bundle import read_manifest
from mt_dist.text.lines import read_lines
from mt_dist.text.tokenizer import Tokenizers

ROUND_LINES = 384
SINGLE_ROUND_LINES = 10
TUNING_LINES = 128  # on which the baseline's batch size is chosen


def choose_baseline_shape(config: ModelConfig, parameter_count: int, vocab_size: int) -> dict:
    """One decoder layer is CTranslate2's fastest shape, and the encoder takes the rest.

    The feed-forward layers shrink if one encoder layer exceeds `parameter_count`.
    """
    width = config.width
    size = (parameter_count - vocab_size * width) / width**2
    return {
        "width": width,
        "inner": min(4 * width, int((size - 12) / 4 * width) // 32 * 32),
        "heads": config.heads,
        "layers": [max(1, round((size - 16) / 12)), 1],
    }


def time_calls(translator: Translator, calls: list[list[str]]) -> float:
    start = time.process_time()
    for lines in calls:
        translator.translate(lines)
    return time.process_time() - start


def split_by_length(lines: list[str], translator: Translator, size: int) -> list[list[str]]:
    """Of like length, as either side would batch them."""
    encode = translator.backend.tokenizers.source.encode
    ordered = sorted(lines, key=lambda line: len(encode([line])[0]))
    return [ordered[start : start + size] for start in range(0, len(lines), size)]


def measure_speed(
    bundle: Path, baseline: CTranslate2Process, lines: list[str], mode: str, repeats: int
) -> list[str]:
    beam, is_single = 5 if mode == "Beam 5" else 1, mode == "Single"
    translator = Translator(bundle, beam=beam, threads=1, raw=True)
    encode = translator.backend.tokenizers.target.encode
    round_lines = SINGLE_ROUND_LINES if is_single else ROUND_LINES // min(beam, 3)
    parts = split_by_length(lines, translator, round_lines)
    tasks = [
        {"lines": part, "lengths": [len(ids) + 1 for ids in encode(translator.translate(part))]}
        for part in parts
    ]
    tuning_task = {key: value[:TUNING_LINES] for key, value in tasks[len(tasks) // 2].items()}
    fastest_variants = []
    for vmap in False, True:
        search = {"beam": beam, "vmap": vmap}
        size = 1 if is_single else baseline.choose_batch_size(repeats, **search, **tuning_task)
        fastest_variants.append(partial(baseline.time_task, batch_size=size, **search))

    rounds = []
    for task in tasks:
        calls = [[line] for line in task["lines"]] if is_single else [task["lines"]]
        baseline_runs = [partial(run, **task) for run in fastest_variants]
        rounds.append([partial(time_calls, translator, calls), *baseline_runs])
    token_count = sum(sum(task["lengths"]) for task in tasks)
    bundle_speed, *baseline_speeds = token_count / time_interleaved(rounds, repeats)
    row = [f"{bundle_speed:,.0f}"]
    for run, speed in zip(fastest_variants, baseline_speeds, strict=True):
        row += [f"{speed:,.0f} ({run.keywords['batch_size']})", f"{bundle_speed / speed:.2f}"]
    return row


def measure_beam_cost(bundle: Path, lines: list[str], repeats: int) -> float:
    """Beam 5's time over greedy's, on every third group of lines of like length."""
    translators = [Translator(bundle, beam=beam, threads=1, raw=True) for beam in (5, 1)]
    parts = split_by_length(lines, translators[0], 120)[::3]
    rounds = [[partial(time_calls, x, [part]) for x in translators] for part in parts]
    return np.divide(*time_interleaved(rounds, repeats))


def measure_quality(
    reference_translator: Translator, bundle: Path, lines: list[str], references: list[str]
) -> list[str]:
    original = reference_translator.translate(lines)
    greedy, beam = (Translator(bundle, beam=n, raw=True).translate(lines) for n in (1, 5))
    variants = [Translator(bundle, batch_size=n, threads=1, raw=True) for n in (1, 7, 256)]
    match_rate = min(np.mean(np.array(x.translate(lines)) == greedy) for x in variants)

    # Names and numbers of the source that the reference has too, and that each model copied.
    copied = [0, 0]
    for source, reference, *outputs in zip(lines, references, original, greedy, strict=True):
        words = {w.strip(".,") for w in source.split()[1:] if w[0].isupper() or w[0].isdigit()}
        for index, output in enumerate(outputs):
            copied[index] += sum(word in output and word in reference for word in words)
    scores = [compute_corpus_bleu(x, references, "en", False) for x in (original, greedy, beam)]
    return [*(f"{x.score:.2f}" for x in scores), f"{match_rate:.2%}", "{} / {}".format(*copied)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("bundle", type=find_bundle, help="an int8 bundle")
    parser.add_argument("test_sets", nargs="+", type=Path, metavar="PREFIX")
    parser.add_argument("--peers", type=Path, required=True, help="an environment with ctranslate2")
    parser.add_argument("--run", type=Path, help="default: the bundle's dequantized weights")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--lines", type=int, default=2000, help="of each test set")
    parser.add_argument("--single-lines", type=int, default=150)
    parser.add_argument("--beam-lines", type=int, default=256)
    modes = ["Single", "Batched", "Beam 5", "Beam cost", "Quality"]
    parser.add_argument("--only", nargs="+", choices=modes, default=modes)
    options = parser.parse_args()
    bundle, repeats = options.bundle, options.repeats

    manifest = read_manifest(bundle)
    config, model, shortlist = read_bundle_model(bundle, manifest)
    tokenizers = Tokenizers.load(bundle, manifest.tokenizers)
    reference_backend = TorchBackend(model, tokenizers, manifest.max_length)
    reference_translator = Translator(options.run or reference_backend, raw=True)
    map_lines = [*read_lines(Path(f"{options.test_sets[0]}.fr"))][:MAP_LINES]
    parameter_count = sum(x.numel() for x in model.parameters())
    shape = choose_baseline_shape(config, parameter_count, len(tokenizers.source))
    tokenizer_path = bundle / manifest.tokenizers["source"]
    shape["tokenizer"], directory = str(tokenizer_path), options.work / "ctranslate2"
    baseline_parameter_count = save_random_model(options.peers, shape, directory)
    outputs = reference_translator.translate(map_lines)
    vocabulary_map = build_vocabulary_map(bundle, shortlist, map_lines, outputs)
    (directory / VOCABULARY_MAP).write_text(vocabulary_map, "utf-8")
    baseline = CTranslate2Process(options.peers, directory, tokenizer_path)
    print(get_cpu_name())
    print(f"Parameters: {parameter_count:,}; CTranslate2: {baseline_parameter_count:,}")

    speeds, qualities = [], []
    line_counts = {"Single": options.single_lines, "Batched": None, "Beam 5": options.beam_lines}
    for prefix in options.test_sets:
        lines, references = (
            [*read_lines(Path(f"{prefix}.{x}"))][: options.lines] for x in ("fr", "en")
        )
        for mode, count in line_counts.items():
            if mode in options.only:
                row = measure_speed(bundle, baseline, lines[:count], mode, repeats)
                speeds.append([prefix.name, mode, *row])
        if "Beam cost" in options.only:
            cost = measure_beam_cost(bundle, lines, repeats)
            print(f"{prefix.name}: beam 5 takes {cost:.2f} times as long as greedy search")
        if "Quality" in options.only:
            row = measure_quality(reference_translator, bundle, lines, references)
            qualities.append([prefix.name, *row])
    if speeds:
        header = ["CTranslate2 (batch size)", "Ratio", "With a vocabulary map", "Ratio"]
        print_table(["Test set", "Target tokens per second", "mt-dist", *header], speeds)
    if qualities:
        header = ["PyTorch BLEU", "int8 BLEU", "Beam 5 BLEU", "Same lines, worst case"]
        print_table(["Test set", *header, "Names and numbers copied, PyTorch / int8"], qualities)


if __name__ == "__main__":
    main()
