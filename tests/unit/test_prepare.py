import os
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import generate_pairs, write_corpus

from mt_dist.config import DataConfig
from mt_dist.data import arrow, shortlist
from mt_dist.data.prepare import prepare
from mt_dist.errors import InputError
from mt_dist.storage.shortlist import Shortlist


@pytest.fixture
def config(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", *generate_pairs(400))
    return DataConfig(train=(corpus,), tokenizer="words", cache_dir=str(tmp_path / "cache"))


def decode_texts(data, side):
    sentences = getattr(data.train, side).get_sentences(np.arange(len(data.train)))
    return [getattr(data.tokenizers, side).decode(ids.tolist()) for ids in sentences]


def test_second_prepare_writes_nothing(config):
    first = prepare(config)
    times = {path: path.stat().st_mtime_ns for path in config.cache_directory.rglob("*")}
    assert prepare(config).report == first.report
    assert times == {path: path.stat().st_mtime_ns for path in config.cache_directory.rglob("*")}


def test_cache_is_invalidated_by_edit_with_equal_size_and_mtime(config, tmp_path):
    assert "minister" in " ".join(decode_texts(prepare(config), "target"))
    path = tmp_path / "corpus.en"
    stat = path.stat()
    path.write_bytes(path.read_bytes().replace(b"minister", b"sinister"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert "minister" not in " ".join(decode_texts(prepare(config), "target"))


@pytest.mark.parametrize(
    "change",
    [
        {"max_length": 8},
        {"max_pairs": 50},
        {"seed": 2},
        {"valid_pairs": 3},
        {"vocab_size": 30},
        {"tokenizer": "tutorial"},
        {"source": "en", "target": "fr"},
    ],
    ids=str,
)
def test_cache_is_invalidated_by_config_change(config, change):
    assert prepare(config).digests != prepare(replace(config, **change)).digests


def test_report_lists_each_filter_status(config, tmp_path):
    pairs = [("a b", "c d"), ("", "c"), ("a " * 40, "c " * 40), ("a", "c " * 20), ("b", "d")]
    corpus = write_corpus(tmp_path / "dirty", *zip(*pairs, strict=True))
    report = prepare(replace(config, train=(corpus,), valid=(corpus,), max_length=30)).report
    assert "5 read, 2 kept" in report and "empty (lines 2)" in report
    assert "max_length=30 tokens (lines 3)" in report and "max_ratio=2.5 (lines 4)" in report
    assert "4 pairs, of which 2 have a source sentence that is also in training" in report


def test_held_out_sample_is_disjoint_from_training(config, tmp_path):
    sources, targets = generate_pairs(100)
    others = generate_pairs(100, seed=2)
    sources, targets = sources * 2 + others[0], targets + others[1] + targets
    data = prepare(replace(config, train=(write_corpus(tmp_path / "r", sources, targets),)))
    assert len(set(data.valid_texts[0])) == 15
    assert not set(data.valid_texts[0]) & set(decode_texts(data, "source"))
    assert not set(data.valid_texts[1]) & set(decode_texts(data, "target"))


def test_max_pairs_samples_entire_corpus(config, tmp_path):
    numbers = [str(number) for number in range(1000)]
    corpus = write_corpus(tmp_path / "numbers", numbers, numbers)
    sample = decode_texts(prepare(replace(config, train=(corpus,), max_pairs=100)), "source")
    assert len(sample) == 100 and 400 < np.mean(list(map(int, sample))) < 600


def test_parallel_preparation_matches_serial(config, tmp_path, monkeypatch):
    serial = prepare(config)
    monkeypatch.setattr(arrow, "ROWS_PER_PROCESS", 100)
    monkeypatch.setattr(arrow, "BATCH_ROWS", 32)
    monkeypatch.setattr(arrow, "get_usable_core_count", lambda: 3)
    parallel = prepare(replace(config, cache_dir=str(tmp_path / "other")))
    assert (parallel.digests, parallel.report) == (serial.digests, serial.report)
    assert decode_texts(parallel, "target") == decode_texts(serial, "target")


@pytest.mark.parametrize(("lines", "message"), [([], "is empty"), (["", " "], "2 empty")])
def test_empty_corpus_is_rejected(config, tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        prepare(replace(config, train=(write_corpus(tmp_path / "none", lines, lines),)))


def test_shortlist_ranks_translation_first(config, monkeypatch):
    monkeypatch.setattr(shortlist, "COMMON_COUNT", 3)
    data = prepare(config)
    table = safetensors.numpy.load_file(data.shortlist_path)["table"]
    for french, english in ("jardin", "garden"), ("voitures", "cars"), ("mais", "but"):
        ((token,),) = data.tokenizers.source.encode([french])
        assert data.tokenizers.target.id_to_piece(table[token, 0]) == english


def test_report_warns_of_each_corpus_whose_sides_are_swapped_against_the_parent(config):
    parent = prepare(config)
    swapped = f"{config.train[0]}.en::{config.train[0]}.fr"
    mixed = replace(config, train=(config.train[0], swapped))
    report = prepare(mixed, parent.tokenizers, Shortlist.load(parent.shortlist_path)).report
    assert report.count("Warning") == 1 and f"the sides of {swapped} look swapped" in report
