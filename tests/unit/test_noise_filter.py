"""The noise filter, on generated languages whose noise is labelled."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_corpus
from hypothesis import given
from hypothesis import strategies as st

from mt_dist.config import DataConfig
from mt_dist.data import arrow
from mt_dist.data.cleaning import clean_corpus
from mt_dist.data.filtering import FilterStatus
from mt_dist.data.noise import corpus_filter
from mt_dist.data.noise.stems import hash_stems
from mt_dist.data.prepare import prepare
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.text.normalize import normalize

PAIR_COUNT, WORD_COUNT = 3000, 400
LATIN, HAN = "abcdefghijklmnopqrstuvwxyz", [chr(0x4E00 + index) for index in range(2000)]
EXPECTED_STATUSES = {
    "copied": FilterStatus.UNTRANSLATED,
    "swapped": FilterStatus.SWAPPED,
    "misaligned": FilterStatus.UNRELATED,
    "third language": FilterStatus.UNRELATED,
    "truncated": FilterStatus.TRUNCATED,
}


@pytest.fixture(autouse=True)
def lower_size_limit(monkeypatch):
    monkeypatch.setitem(corpus_filter.MIN_PAIRS, "auto", 2000)


def generate_rows(noise_rate, kinds=tuple(EXPECTED_STATUSES), has_han_target=False):
    """(source, target, kind). A translation omits a tenth of the words, and shuffles the rest."""
    rng = random.Random(0)
    french, english, german = (
        ["".join(rng.choices(LATIN, k=rng.randint(3, 8))) + " " for _ in range(WORD_COUNT)]
        for _ in range(3)
    )
    if has_han_target:
        english = ["".join(rng.choices(HAN, k=rng.randint(1, 2))) for _ in english]
    cumulative_weights = np.cumsum(1 / np.arange(3, WORD_COUNT + 3)).tolist()

    def draw_words(count):
        return rng.choices(range(WORD_COUNT), cum_weights=cumulative_weights, k=count)

    def format_sentence(language, words):
        retained = [language[word] for word in words if rng.random() < 0.9] or [language[0]]
        return "".join(rng.sample(retained, len(retained))).strip() + "."

    for _ in range(PAIR_COUNT):
        words = draw_words(rng.randint(12, 30))
        source, target = format_sentence(french, words), format_sentence(english, words)
        kind = rng.choice(kinds) if rng.random() < noise_rate else "clean"
        pairs = {
            "clean": (source, target),
            "copied": (source, source),
            "swapped": (target, source),
            "misaligned": (source, format_sentence(english, draw_words(len(words)))),
            "third language": (source, format_sentence(german, draw_words(len(words)))),
            "truncated": (source, format_sentence(english, words[: len(words) // 3])),
        }
        yield *pairs[kind], kind


def write_rows(path, rows):
    return write_corpus(path, [row[0] for row in rows], [row[1] for row in rows])


def filter_rows(tmp_path, rows, mode="auto"):
    """The summary, and the status of each row."""
    config = DataConfig(filter=mode, cache_dir=str(tmp_path / "cache"))
    text_entry = clean_corpus(open_corpus(write_rows(tmp_path / "c", rows), config), config)
    entry = corpus_filter.filter_noise(text_entry, config)
    path = entry.directory / corpus_filter.STATUSES_FILE
    return corpus_filter.read_noise_summary(entry), np.load(path) if path.exists() else None


@pytest.mark.parametrize(
    "options",
    [
        {"noise_rate": 0.3},
        {"noise_rate": 0.1, "has_han_target": True},
        {"noise_rate": 0.5, "kinds": ["misaligned"]},
    ],
    ids=str,
)
def test_noisy_pairs_are_dropped_with_their_reason(tmp_path, options):
    rows = list(generate_rows(**options))
    summary, statuses = filter_rows(tmp_path, rows)
    assert summary.noise_rate == pytest.approx(options["noise_rate"], rel=0.25)
    kinds = np.array([row[2] for row in rows])
    assert np.mean(statuses[kinds == "clean"] != FilterStatus.RETAINED) < 0.015
    for kind in options.get("kinds", EXPECTED_STATUSES):
        assert np.mean(statuses[kinds == kind] != FilterStatus.RETAINED) > 0.9, kind
        assert np.mean(statuses[kinds == kind] == EXPECTED_STATUSES[kind]) > 0.7, kind


def test_auto_leaves_clean_corpus_and_its_repeats_but_strict_filters_it(tmp_path):
    rows = list(generate_rows(0.01, ["misaligned"]))
    rows += [next(row for row in rows if row[2] == "clean")] * 500
    assert filter_rows(tmp_path, rows)[1] is None
    statuses = filter_rows(tmp_path, rows, "strict")[1]
    assert statuses[[row[2] == "misaligned" for row in rows]].all()
    assert FilterStatus.REPEATED not in statuses


def test_auto_leaves_corpus_with_few_distinct_pairs(tmp_path):
    summary, statuses = filter_rows(tmp_path, list(generate_rows(0.3))[:1500] * 2)
    assert summary.noise_rate is None and statuses is None


def test_copies_are_retained_between_variants_of_one_language(tmp_path):
    rows = [(source, source.replace("qu", "k")) for source, _, _ in generate_rows(0)]
    assert filter_rows(tmp_path, rows)[1] is None


def test_unusual_rows_are_classified_alike_by_several_processes(tmp_path, monkeypatch):
    rows = list(generate_rows(0.3))
    long_pair = tuple(" ".join(row[side] for row in rows if row[2] == "clean") for side in (0, 1))
    rows += [*[("", "empty")] * 300, long_pair, *[("…", "…")] * 22]
    statuses = filter_rows(tmp_path, rows)[1]
    assert statuses[-24:].tolist() == [FilterStatus.EMPTY, *[0] * 21, *[FilterStatus.REPEATED] * 2]
    monkeypatch.setattr(arrow, "ROWS_PER_PROCESS", 1000)
    monkeypatch.setattr(arrow, "BATCH_ROWS", 128)
    monkeypatch.setattr(arrow, "get_usable_core_count", lambda: 2)
    (tmp_path / "parallel").mkdir()
    np.testing.assert_equal(filter_rows(tmp_path / "parallel", rows)[1], statuses)


def test_each_corpus_is_judged_separately_and_validation_is_clean(tmp_path):
    rows = list(generate_rows(0.3))
    small = write_corpus(tmp_path / "small", ["le même"] * 9, ["le même"] * 9)
    config = DataConfig(train=(small, write_rows(tmp_path / "web", rows)), tokenizer="words")
    data = prepare(config)
    assert not data.load_statuses()[:9].any()
    kinds_by_pair = {row[:2]: row[2] for row in rows}
    valid_kinds = Counter(kinds_by_pair[pair] for pair in zip(*data.valid_texts, strict=True))
    assert valid_kinds["clean"] > 0.95 * valid_kinds.total()

    swapped_lines = [number for number, row in enumerate(rows, 1) if row[2] == "swapped"]
    assert f"{len(swapped_lines)}  swapped: " in data.report
    assert f"language (lines {config.train[1]}:{swapped_lines[0]}, " in data.report
    assert f"Noise in {small}: not filtered" in data.report
    unfiltered = prepare(replace(config, filter="off"))
    assert len(unfiltered.train) > 1.3 * len(data.train) and "Noise" not in unfiltered.report


@pytest.mark.parametrize(
    ("text", "equivalent"),
    [
        ("Les Présidents, l'an 2000.", "les présidence , L ' an 2000 ."),
        ("東京タワーは333m", "東 京 タワー は 333m"),
        ("대통령은", "대통령"),
    ],
)
def test_stems_ignore_case_suffixes_and_spacing(text, equivalent):
    first, second = hash_stems([text, equivalent]).get_sentences(np.arange(2))
    assert first.tolist() == second.tolist() and len(set(first)) == len(first)


@given(st.lists(st.text("aÉ1 .東กข한😀\u0301").map(normalize), min_size=1, max_size=5))
def test_stems_of_a_sentence_do_not_depend_on_its_neighbors(texts):
    sentences = hash_stems(texts).get_sentences(np.arange(len(texts)))
    for text, stems in zip(texts, sentences, strict=True):
        assert stems.tolist() == hash_stems([text]).token_ids.tolist()
        assert bool(len(stems)) == bool(text)
