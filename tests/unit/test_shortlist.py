from functools import reduce

import numpy as np
import pytest
from helpers import list_candidates

from mt_dist.data import shortlist as shortlist_module
from mt_dist.data.dataset import ParallelDataset, TokenizedColumn
from mt_dist.data.shortlist import build_shortlist, merge_shortlists
from mt_dist.storage.shortlist import Shortlist

VOCAB_SIZE, OFFSET = 1000, 500  # the translation of token t is t + OFFSET


def build_dataset(sources, targets):
    return ParallelDataset(
        *(
            TokenizedColumn(np.concatenate(side), np.int16([len(ids) + 1 for ids in side]))
            for side in (sources, targets)
        )
    )


@pytest.mark.parametrize("step", [1, -1], ids=["same-order", "reversed"])
def test_translation_ranks_first_in_any_word_order(step, monkeypatch):
    monkeypatch.setattr(shortlist_module, "COMMON_COUNT", 0)
    sources = np.random.default_rng(0).integers(4, 200, (1000, 40))
    dataset = build_dataset(sources, sources[:, ::step] + OFFSET)
    table = build_shortlist(dataset, [1000], VOCAB_SIZE, VOCAB_SIZE).table
    np.testing.assert_equal(table[4:200, 0], np.arange(4, 200) + OFFSET)


def test_sample_covers_a_small_corpus_beside_a_large_one(monkeypatch):
    monkeypatch.setattr(shortlist_module, "SAMPLE_TOKENS", 1000)
    large, small = np.random.default_rng(0).integers(4, 50, (20_000, 1)), np.arange(50, 250)
    sources = np.vstack([large, small[:, None]])
    dataset = build_dataset(sources, sources + OFFSET)
    shortlist = build_shortlist(dataset, [len(large), len(small)], VOCAB_SIZE, VOCAB_SIZE)
    assert all(token + OFFSET in list_candidates(shortlist, [token]) for token in small)


def test_repeated_merges_are_bounded_and_retain_the_best_entries():
    tables = np.arange(3, 323).reshape(5, 1, 64)[..., ::-1]
    merged = reduce(
        merge_shortlists, (Shortlist.from_arrays(np.array([3]), x, None) for x in tables)
    )
    assert merged.table.shape == (1, 128)
    assert set(tables[..., :4].flat) <= list_candidates(merged, [0])


@pytest.mark.parametrize("seed", range(5))
def test_merge_retains_the_candidates_of_both(seed):
    rng = np.random.default_rng(seed)
    first, second = (
        Shortlist.from_arrays(
            rng.integers(3, 60, 3),
            rng.permuted(np.tile(np.arange(3, 60), (30, 1)), axis=1)[:, :width],
            rng.integers(256, size=(30, width)),
        )
        for width in (8, 20)
    )
    merged = merge_shortlists(first, second)
    for source in rng.integers(30, size=(50, 4)):
        expected = list_candidates(first, source) | list_candidates(second, source)
        assert expected <= list_candidates(merged, source)
        assert list_candidates(merge_shortlists(first, first), source) == (
            list_candidates(first, source)
        )
