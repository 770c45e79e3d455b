"""Compare models on the inputs that the augmentations target: phrases, names and quoted words."""

import random
import re
from pathlib import Path

from benchmarks.confidence import read_test_set
from benchmarks.measure import create_parser, print_table
from mt_dist import Translator
from mt_dist.data.augmentation import MAX_PHRASE_WORDS, remove_final_punctuation
from mt_dist.evaluation.metrics import compute_corpus_bleu

type Pairs = list[tuple[str, str]]


def measure_phrase_bleu(translator: Translator, pairs: Pairs) -> float:
    """On the short pairs, without their final punctuation."""
    short_pairs = [pair for pair in pairs if pair[0].count(" ") < MAX_PHRASE_WORDS]
    phrases = [remove_final_punctuation(*pair, random.Random(0)) for pair in short_pairs]
    outputs = translator.translate(source for source, _ in phrases)
    references, language = [target for _, target in phrases], translator.backend.languages[1]
    return compute_corpus_bleu(outputs, references, language, False).score


def measure_copied_names(translator: Translator, pairs: Pairs) -> float:
    """The percentage of the names of both the source and the reference that the output has."""
    find_names = re.compile(r"(?<=\w )[A-Z]\w{3,}").findall
    cases = [(source, {*find_names(source)} & {*find_names(target)}) for source, target in pairs]
    cases = [(source, names) for source, names in cases if names]
    outputs = translator.translate(source for source, _ in cases)
    copied = [x in output for (_, names), output in zip(cases, outputs, strict=True) for x in names]
    return 100 * sum(copied) / len(copied)


def measure_enclosed_words(translator: Translator, pairs: Pairs, template: str) -> float:
    """Encloses a source word. Returns the percentage of outputs that enclose reference words."""
    rng, sources, targets = random.Random(0), [], []
    for source, target in pairs:
        words = list(re.finditer(r"(?<= )[a-zé]{6,}(?= )", source))
        if words and not re.search('["«“(]', source):
            word = rng.choice(words)
            sources.append(source[: word.start()] + template.format(word[0]) + source[word.end() :])
            targets.append(target)
    matches = [re.search(r'["(](\w[\w -]*)[")]', x) for x in translator.translate(sources)]
    cases = zip(matches, targets, strict=True)
    return 100 * sum(bool(x and f" {x[1]}" in f" {target}") for x, target in cases) / len(sources)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--test", type=Path, nargs="+", required=True, metavar="PREFIX")
    parser.add_argument("--lines", type=int, default=1000, help="of each test set")
    options = parser.parse_args()
    rows = []
    for model in options.models:
        translator, pairs = Translator(model), []
        for prefix in options.test:
            pairs += [*zip(*read_test_set(prefix, translator), strict=True)][: options.lines]
        scores = [
            measure_phrase_bleu(translator, pairs),
            measure_copied_names(translator, pairs),
            *(measure_enclosed_words(translator, pairs[::4], x) for x in ("« {} »", "({})")),
        ]
        rows.append([model, *(f"{score:.1f}" for score in scores)])
    print_table(
        ["Model", "BLEU on phrases", "Names copied, %", "Quoted words, %", "In brackets, %"], rows
    )


if __name__ == "__main__":
    main()
