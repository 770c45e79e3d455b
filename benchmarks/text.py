"""Text processing against `--raw`, on test sets as they are and as people type them."""

import json
import random
import re
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.confidence import compute_sentence_chrf, compute_spearman, read_test_set
from benchmarks.measure import ROOT, create_parser, get_cpu_name, print_table
from mt_dist import Translator
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.text.details import DetailedTranslation
from mt_dist.text.lines import read_lines
from mt_dist.text.pipeline.preprocessing import Preprocessor

SAMPLE_LINES = 600
SPANS_PER_KIND = 50
TIMED_LINES = 1024  # per batch
FRAMED_LINES = 200
MIN_TARGET_LINE_WORDS = 5
CASES_PATH = ROOT / "tests" / "inputs" / "typed-text.jsonl"
MARKERS = ["- ", "— ", "– ", "• ", "* ", "a) ", "1. ", "(iv) ", "## ", "> ", "    ", "\t"]
WRAPPERS = [('"', '"'), ("« ", " »"), ("“", "”"), ("'", "'"), ("(", ")"), ("[", "]"), ("**", "**")]
SEPARATORS = ["\t", " | ", " > ", " › ", "... ", "… ", " - ", "</span><span>"]
# Repeated to make a line that would expose a quadratic step.
ADVERSARIAL_PATTERNS = [
    *(
        ".",
        ". ",
        "?!",
        "a",
        "a.",
        "A. ",
        "a-",
        "a@",
        "<a",
        '<a "',
        "{",
        "%",
        "1 ",
        "1.",
        "/a",
        "é_",
    ),
    *(
        "東a",
        "[",
        "[a]",
        "](",
        "](a(b)",
        '](a "',
        "a/",
        "a.b/",
        "a\\",
        "a'",
        "%d",
        "-1",
        ".Il",
        ".)",
    ),
    *("(", '"a ', "« a », ", "a) ", "- ", "a|", "a...", "<b>", "<b>a</b>", "*a ", "&a;", "e\u0301"),
    *("a\t", "X", "1e ", "🎉", "%%", "0 ", "a, "),
]
# Each is a format of the word that it replaces, and of a random number.
SPAN_FORMATS = [
    "https://example.org/{word}?id={number}",
    "user{number}@example.org",
    "{{count_{number}}}",
    "%{number}$s",
    "<b>{word}</b>",
    "{word} 🎉",
    "A5-{number}/2031",
    "東京",
    "Dvořák",
]

type Lines = list[str]
type TestSets = dict[str, tuple[Lines, Lines]]  # sources and references, by name


def extract_numbers(text: str) -> Counter[str]:
    """The digits of each number, without its separators."""
    numbers = re.findall(r"\d+(?:[.,]\d+|\s\d{3}(?!\d))*", text)
    return Counter(re.sub(r"\D", "", number) for number in numbers)


def has_loop(text: str) -> bool:
    """Whether a phrase occurs three times in a row, or four words occur four times anywhere."""
    words = text.split()
    ngram_counts = Counter(zip(*(words[start:] for start in range(4)), strict=False))
    in_a_row = re.search(r"(?<!\S)((?:\S+ ){1,12}?)\1\1", text + " ")
    return bool(in_a_row) or max(ngram_counts.values(), default=0) >= 4


def insert_spans(sources: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Lines with one random word replaced, each with the strings that must survive."""
    rng = random.Random(0)
    candidates = [(line, re.findall(r"(?<= )[a-z]{5,}(?= )", line)) for line in sources]
    candidates = [(line, words) for line, words in candidates if words]
    for span_format in SPAN_FORMATS * SPANS_PER_KIND:
        line, words = rng.choice(candidates)
        word = rng.choice(words)
        span = span_format.format(word=word, number=rng.randrange(1, 10_000))
        protected = [span] if "://" in span or word not in span else span.replace(word, " ").split()
        yield line.replace(f" {word} ", f" {span} ", 1), protected


def measure_quality(translator: Translator, sources: list[str], references: list[str]) -> dict:
    def score(outputs: list[str], expected: list[str], lowercase: bool = False) -> str:
        language = translator.backend.languages[1]
        return f"{compute_corpus_bleu(outputs, expected, language, lowercase).score:.2f}"

    def join_triples(lines: list[str], rows: list[int]) -> list[str]:
        return [" ".join(lines[row] for row in triple) for triple in batched(rows, 3)]

    outputs = translator.translate(sources)
    rows = [i for i, x in enumerate(sources) if x[-1] in ".?!" and len(x) < 120][:SAMPLE_LINES]
    triples = join_triples(references, rows)
    results = {
        "BLEU": score(outputs, references),
        "BLEU, short sentences apart": score(join_triples(outputs, rows), triples),
        "BLEU, three to a line": score(translator.translate(join_triples(sources, rows)), triples),
    }
    for name, change_case in ("original", str), ("upper", str.upper), ("title", str.title):
        sample = translator.translate(map(change_case, sources[:SAMPLE_LINES]))
        results[f"Uncased BLEU, {name} case"] = score(sample, references[:SAMPLE_LINES], True)

    lines, spans = zip(*insert_spans(sources), strict=True)
    pairs = zip(translator.translate(lines), spans, strict=True)
    survivor_count = sum(all(text.count(x) == 1 for x in expected) for text, expected in pairs)
    shared = [
        extract_numbers(a) & extract_numbers(b) for a, b in zip(sources, references, strict=True)
    ]
    kept_count = sum((a & extract_numbers(b)).total() for a, b in zip(shared, outputs, strict=True))
    shared_count = sum(numbers.total() for numbers in shared)
    return results | {
        "Protected spans that survive": f"{survivor_count} of {len(lines)}",
        "Shared numbers that survive": f"{kept_count / shared_count:.1%} of {shared_count:,}",
        "Outputs that loop": sum(map(has_loop, outputs)),
        "Outputs with U+FFFD": sum("\ufffd" in text for text in outputs),
    }


def report_quality(translator: Translator, test_sets: TestSets, options: Namespace) -> None:
    raw_translator = Translator(translator.backend, beam=options.beam, raw=True)
    other_batching = Translator(translator.backend, beam=options.beam, batch_size=7)
    columns = {}
    for name, (sources, references) in test_sets.items():
        raw, default = (
            measure_quality(x, sources, references) for x in (raw_translator, translator)
        )
        sample = sources[:SAMPLE_LINES]
        reordered = other_batching.translate(sample[::-1])[::-1]
        changed_count = sum(map(str.__ne__, translator.translate(sample), reordered))
        columns[f"{name}, raw"] = raw | {"Lines that change with the batch": ""}
        columns[name] = default | {"Lines that change with the batch": changed_count}
    print_columns(columns)


def report_cases(translator: Translator, test_sets: TestSets, options: Namespace) -> None:
    cases = list(map(json.loads, read_lines(CASES_PATH)))
    pairs = zip(cases, translator.translate(case["input"] for case in cases), strict=True)
    failures = [(x["input"], text) for x, text in pairs if not re.search(x["must_match"], text)]
    print(f"\n{len(cases) - len(failures)} of {len(cases)} cases match. Failures: {failures}")


def measure_frame(
    translator: Translator, lines: Lines, references: Lines, template: str
) -> tuple[int, float]:
    """The lines that keep the marks of `template`, and the change in their BLEU."""
    marks = template.split("{}")
    if marks[1][:1] in (".", "…"):  # an ellipsis replaces the period
        lines = [line[:-1] if index % 2 == 0 else line for index, line in enumerate(lines)]
    groups = list(batched(lines, len(marks) - 1))
    line_pattern = r"(.+[.?!])" if " - " in marks else "(.+)"  # a line may have its own dash
    pattern = re.compile(line_pattern.join(map(re.escape, marks)))
    outputs = translator.translate(template.format(*group) for group in groups)
    matches = list(map(pattern.fullmatch, outputs))
    inner = [
        text
        for match, output, group in zip(matches, outputs, groups, strict=True)
        for text in (match.groups() if match else [output] * len(group))
    ]
    language = translator.backend.languages[1]
    framed, plain = (
        compute_corpus_bleu(x, references, language, False).score
        for x in (inner, translate_cached(translator, tuple(lines)))
    )
    return sum(len(x.groups()) for x in matches if x), framed - plain


@cache
def translate_cached(translator: Translator, lines: tuple[str, ...]) -> Lines:
    return translator.translate(lines)


def report_frames(translator: Translator, test_sets: TestSets, options: Namespace) -> None:
    templates = [
        *(f"{marker}{{}}" for marker in MARKERS),
        *(f"{opening}{{}}{closing}" for opening, closing in WRAPPERS),
        *(f"<span>{{}}{x}{{}}</span>" if "span" in x else f"{{}}{x}{{}}" for x in SEPARATORS),
    ]
    columns = {}
    for name, pairs in test_sets.items():
        is_short_sentence = re.compile(r"[A-Z].{10,120}\w\.").fullmatch
        sample = [x for x in zip(*pairs, strict=True) if is_short_sentence(x[0])][:FRAMED_LINES]
        lines, references = map(list, zip(*sample, strict=True))
        results = {repr(x): measure_frame(translator, lines, references, x) for x in templates}
        columns[f"{name}, intact of {len(lines)}"] = {x: y[0] for x, y in results.items()}
        columns[f"{name}, BLEU change"] = {x: f"{y[1]:+.2f}" for x, y in results.items()}
    print_columns(columns)


def report_details(translator: Translator, test_sets: TestSets, options: Namespace) -> None:
    def count_copies(results: list[DetailedTranslation]) -> int:
        return sum(any(x.kind == "copied_target_language" for x in y.warnings) for y in results)

    columns = {}
    for name, (sources, references) in test_sets.items():
        results = translator.translate_detailed(sources)
        texts = [result.text for result in results]
        chrf = compute_sentence_chrf(texts, references)
        lines = [line for line in references if len(line.split()) >= MIN_TARGET_LINE_WORDS]
        copies = translator.translate_detailed(lines)
        unchanged = [copy for copy, line in zip(copies, lines, strict=True) if copy.text == line]
        bleu = compute_corpus_bleu(texts, references, translator.backend.languages[1], False).score
        spearman = compute_spearman([result.confidence for result in results], chrf)
        columns[name] = {
            "BLEU": f"{bleu:.2f}",
            "Spearman correlation of confidence and chrF": f"{spearman:.3f}",
            "Target-language lines": f"{len(lines):,}",
            "Of those, unchanged": f"{len(unchanged) / len(lines):.1%}",
            "Of those, unchanged with a warning": f"{count_copies(unchanged) / len(lines):.1%}",
            "Source lines with a copied sentence": f"{count_copies(results)} of {len(sources):,}",
        }
    print_columns(columns)


def report_speed(translator: Translator, test_sets: TestSets, options: Namespace) -> None:
    """The translators alternate, so that a slow period affects both alike."""
    translators = Translator(translator.backend, beam=options.beam, raw=True), translator
    columns = {}
    for name, (sources, _) in test_sets.items():
        timed_batches = list(batched(sources, TIMED_LINES))
        seconds = [
            [[measure_seconds(x.translate, lines) for x in translators] for lines in timed_batches]
            for _ in range(options.repeats)
        ]
        raw, default = np.min(seconds, 0).sum(0)
        columns[name] = {
            "Lines per second, raw": f"{len(sources) / raw:,.0f}",
            "Lines per second": f"{len(sources) / default:,.0f}",
            "Additional time": f"{default / raw - 1:.1%}",
        }
    print_columns(columns)


def report_scaling(translator: Translator, test_sets: TestSets, options: Namespace) -> None:
    """Preprocessing takes 10 times as long for a line 10 times as long, or 100 if quadratic."""
    backend = translator.backend
    split_line = Preprocessor(backend.tokenizers, backend.max_length, backend.languages).split_line
    rows = []
    for pattern in ADVERSARIAL_PATTERNS:
        lines = (f"Oui {pattern * (length // len(pattern))}x" for length in (100, 2000, 20_000))
        _, short, long = (measure_seconds(split_line, line) for line in lines)
        rows.append((long / short, long, pattern))
    print_table(
        ["Worst repeated patterns", "Seconds for 20,000 characters", "Relative to 2,000"],
        [[repr(x), f"{long:.2f}", f"{ratio:.0f}"] for ratio, long, x in sorted(rows)[:-6:-1]],
    )


def measure_seconds(function: Callable[[Any], Any], argument: Any) -> float:
    start = time.process_time()
    function(argument)
    return time.process_time() - start


def print_columns(columns: dict[str, dict[str, Any]]) -> None:
    row_names = next(iter(columns.values()))
    print_table(
        ["", *columns], [[name, *(x[name] for x in columns.values())] for name in row_names]
    )


REPORTS = {
    "quality": report_quality,
    "cases": report_cases,
    "frames": report_frames,
    "details": report_details,
    "speed": report_speed,
    "scaling": report_scaling,
}


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("test_sets", nargs="+", type=Path, metavar="PREFIX")
    parser.add_argument("--only", nargs="+", choices=REPORTS, default=list(REPORTS))
    parser.add_argument("--beam", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3, help="of the timing")
    options = parser.parse_args()

    translator = Translator(options.model, beam=options.beam, threads=1)
    test_sets = {
        f"{x.parent.name}/{x.name}": read_test_set(x, translator) for x in options.test_sets
    }
    print(get_cpu_name())
    for name in options.only:
        REPORTS[name](translator, test_sets, options)


if __name__ == "__main__":
    main()
