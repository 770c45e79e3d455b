"""Train with and without augmentations, and measure the skills that they should teach.

The outputs are those of `--raw`, so that text processing hides no error of the model.
"""

import random
import re
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import (
    add_config_arguments,
    create_parser,
    get_or_compute_result,
    print_table,
)
from mt_dist import Translator, log_to_console, train_model
from mt_dist.config import load_config
from mt_dist.config.loader import parse_overrides
from mt_dist.data.augmentation import MAX_PHRASE_WORDS, remove_final_punctuation
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.storage.checkpoint import list_checkpoints
from mt_dist.storage.files import compute_cache_key
from mt_dist.text.lines import read_lines

type Pairs = list[tuple[str, str]]


def measure_bleu(translator: Translator, pairs: Pairs) -> float:
    outputs = translator.translate(source for source, _ in pairs)
    return compute_corpus_bleu(outputs, [target for _, target in pairs], "en", False).score


def measure_phrase_bleu(translator: Translator, pairs: Pairs) -> float:
    """On the short pairs, without their final punctuation."""
    short_pairs = [pair for pair in pairs if pair[0].count(" ") < MAX_PHRASE_WORDS]
    phrases = [remove_final_punctuation(*pair, random.Random(0)) for pair in short_pairs]
    return measure_bleu(translator, phrases)


def measure_copied_names(translator: Translator, pairs: Pairs) -> float:
    """The percentage of the names of both the source and the reference that the output has."""
    find_names = re.compile(r"(?<=\w )[A-Z]\w{3,}").findall
    cases = [(source, {*find_names(source)} & {*find_names(target)}) for source, target in pairs]
    cases = [(source, names) for source, names in cases if names]
    outputs = translator.translate(source for source, _ in cases)
    copied = [x in output for (_, names), output in zip(cases, outputs, strict=True) for x in names]
    return 100 * sum(copied) / len(copied)


def measure_quoted_words(translator: Translator, pairs: Pairs) -> float:
    """Quotes a source word. Returns the percentage of outputs that quote words of the reference."""
    rng, sources, targets = random.Random(0), [], []
    for source, target in pairs:
        if words := list(re.finditer(r"(?<= )[a-zé]{6,}(?= )", source)):
            word = rng.choice(words)
            sources.append(f"{source[: word.start()]}« {word[0]} »{source[word.end() :]}")
            targets.append(target)
    quotes = [
        re.search(r"""(?<!\w)["'‘“«] ?(\w[\w -]*?) ?["'’”»]""", x)
        for x in translator.translate(sources)
    ]
    pairs_of_quotes = zip(quotes, targets, strict=True)
    return 100 * sum(bool(x and x[1] in target) for x, target in pairs_of_quotes) / len(sources)


def measure_variant(options: Namespace, disabled_keys: list[str]) -> dict[str, float]:
    overrides = parse_overrides(options.overrides) | dict.fromkeys(disabled_keys, 0)
    key = ["augmentation", load_config(options.config, overrides).to_dict()]
    run_directory = options.work / "augmentation" / compute_cache_key(key)

    def train_and_measure() -> dict:
        train_model(options.config, overrides, run_directory=run_directory)
        # The last checkpoint, because the best model of a short run may be its parent.
        translator = Translator(list_checkpoints(run_directory)[-1], raw=True)
        scores, all_pairs = {}, []
        for prefix in options.test:
            sides = (read_lines(Path(f"{prefix}.{language}")) for language in ("fr", "en"))
            pairs = [*zip(*sides, strict=True)][: options.lines]
            scores[f"BLEU on {prefix.parent.name}"] = measure_bleu(translator, pairs)
            all_pairs += pairs
        scores["BLEU on phrases"] = measure_phrase_bleu(translator, all_pairs)
        scores["Names copied, %"] = measure_copied_names(translator, all_pairs)
        scores["Quoted words translated, %"] = measure_quoted_words(translator, all_pairs[::4])
        return {"scores": scores}

    key += [[str(prefix) for prefix in options.test], options.lines]
    return get_or_compute_result(options.work, key, train_and_measure)["scores"]


def main() -> None:
    parser = create_parser(__doc__)
    add_config_arguments(parser, "examples/europarl-fr-en.yaml")
    parser.add_argument("--test", type=Path, nargs="+", required=True, metavar="PREFIX")
    parser.add_argument("--lines", type=int, default=1000, help="of each test set")
    parser.add_argument(
        "--without", nargs="+", action="append", default=[[]], metavar="KEY", help="one more run"
    )
    options = parser.parse_intermixed_args()
    log_to_console()
    results = {
        ", ".join(keys) or "None": measure_variant(options, keys) for keys in options.without
    }
    rows = [[name, *(f"{x:.1f}" for x in scores.values())] for name, scores in results.items()]
    print_table(["Disabled", *results["None"]], rows)


if __name__ == "__main__":
    main()
