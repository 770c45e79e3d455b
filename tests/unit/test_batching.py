"""The batch plan, micro-batches and collation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mt_dist.config import TrainConfig
from mt_dist.data import batch_sampler
from mt_dist.data.batch_sampler import (
    BUCKET_LENGTHS,
    plan_epoch,
    split_evenly,
    split_into_micro_batches,
)
from mt_dist.data.collation import BatchShape, collate, get_bucket_shape, get_exact_shape
from mt_dist.data.dataset import ParallelDataset, TokenizedColumn
from mt_dist.text.special_tokens import EOS, PAD, pad_with_eos

CONFIG = TrainConfig(max_steps=1)
BATCHINGS = pytest.mark.parametrize("batching", ["buckets", "pools"])


def build_dataset(source_lengths, target_lengths):
    rng = np.random.default_rng(0)
    return ParallelDataset(
        *(
            TokenizedColumn(rng.integers(4, 99, (x - 1).sum(), np.uint16), x.astype(np.int16))
            for x in (source_lengths, target_lengths)
        )
    )


@pytest.fixture(scope="module")
def natural_dataset():
    """With the length distribution of real text."""
    rng = np.random.default_rng(0)
    target = rng.gamma(3, 10, 100_000).clip(1, 100).astype(np.int16)
    source = (target * rng.lognormal(0.1, 0.2, len(target))).clip(1, 100).astype(np.int16)
    return build_dataset(source, target)


@BATCHINGS
@given(st.integers(0, 99), st.integers(1, 600), st.integers(1, 3000), st.integers(1, 9))
def test_plan_covers_each_pair_once_within_token_limit(batching, seed, size, max_tokens, count):
    source, target = np.random.default_rng(seed).integers(1, 60, (2, size), np.int16)
    config = replace(CONFIG, batching=batching, batch_tokens=max_tokens, seed=seed)
    dataset = build_dataset(source, target)
    updates = list(plan_epoch(dataset, config, 1))
    assert sorted(np.concatenate(updates)) == list(range(size))
    for pair_indices in updates:
        shape = exact_shape = get_exact_shape(dataset, pair_indices)
        if batching == "buckets":
            shape = get_bucket_shape(dataset, pair_indices, config)
            assert np.greater_equal(shape, exact_shape).all()
        assert shape.row_count == 1 or shape.row_count * max(shape[1:]) <= max_tokens

        micro_batches = split_into_micro_batches(pair_indices, source, target, count)
        assert len(micro_batches) == count
        assert np.array_equal(np.concatenate(micro_batches), pair_indices)
        slices = split_evenly(pair_indices, target[pair_indices], count)
        limit = target[pair_indices].sum() / count + max(exact_shape[1:])
        assert max(target[indices].sum() for indices in slices) <= limit


@BATCHINGS
def test_micro_batches_have_equal_padded_cost(natural_dataset, batching):
    def compute_cost(pair_indices):
        row_count, source_length, target_length = get_exact_shape(natural_dataset, pair_indices)
        return row_count * (source_length + 2 * target_length)

    lengths = natural_dataset.source.lengths, natural_dataset.target.lengths
    plan = plan_epoch(natural_dataset, replace(CONFIG, batching=batching, batch_tokens=128_000), 1)
    costs = np.array([[*map(compute_cost, split_into_micro_batches(x, *lengths, 8))] for x in plan])
    assert costs.mean(1).sum() > 0.95 * costs.max(1).sum()


def test_bucket_plan_has_the_same_few_shapes_in_every_epoch(natural_dataset):
    config = replace(CONFIG, batch_tokens=1000)
    first, second = (
        [
            get_bucket_shape(natural_dataset, x, config)
            for x in plan_epoch(natural_dataset, config, n)
        ]
        for n in (1, 2)
    )
    assert first != second and sorted(first) == sorted(second) and len(set(first)) < 200
    padded_tokens = sum(shape.row_count * shape.target_length for shape in first)
    assert natural_dataset.target.lengths.sum() > 0.9 * padded_tokens


@pytest.mark.parametrize("changes", [{}, {"batching": "pools"}, {"batch_pairs": 64}], ids=str)
def test_plan_depends_only_on_seed_and_epoch(changes):
    lengths = np.random.default_rng(0).integers(1, 30, 500)
    dataset, config = build_dataset(lengths, lengths), replace(CONFIG, batch_tokens=200, **changes)
    plans = [
        [update.tolist() for update in plan_epoch(dataset, replace(config, seed=seed), epoch)]
        for seed, epoch in [(1, 1), (1, 1), (1, 2), (2, 1)]
    ]
    assert plans[0] == plans[1] and plans[0] not in plans[2:]


def test_bucket_lengths_cover_the_longest_allowed_sentence():
    assert [batch_sampler.round_up_to_bucket(n) for n in (1, 4, 5, 45, 129)] == [4, 4, 8, 52, 132]
    assert batch_sampler.round_up_to_bucket(2049) < 2049 * 1.11


@given(st.lists(st.integers(0, 19), min_size=1, max_size=8), st.integers(0, 3), st.integers(0, 3))
def test_collation_matches_row_by_row_padding(indices, filler_rows, filler_columns):
    dataset = build_dataset(*np.random.default_rng(0).integers(2, 9, (2, 20)))
    pair_indices, padding = np.array(indices), ((0, filler_rows), (0, filler_columns))
    expected = [
        np.pad(pad_with_eos(side.get_sentences(pair_indices)), padding, constant_values=PAD)
        for side in (dataset.source, dataset.target)
    ]
    expected[0][len(indices) :, 0] = EOS
    shape = BatchShape(*expected[0].shape, expected[1].shape[1])
    np.testing.assert_equal(collate(dataset, pair_indices, shape), expected)


@given(st.integers(0, 99), st.integers(1, 300), st.integers(1, 3000), st.sampled_from([3, 20, 400]))
def test_bucket_plan_equals_its_definition(seed, size, max_tokens, max_length):
    """Stored runs resume over this order."""
    source, target = np.random.default_rng(seed).integers(1, max_length, (2, size), np.int16)
    pad_length, find_bucket = batch_sampler.round_up_to_bucket, BUCKET_LENGTHS.tolist().index

    def get_sort_key(index):
        source_bucket, target_bucket = (find_bucket(pad_length(x[index])) for x in (source, target))
        return target_bucket, source_bucket * (-1) ** target_bucket, source[index], target[index]

    rng, expected = np.random.default_rng(seed), []
    order = sorted(rng.permutation(size), key=get_sort_key)
    while order:
        row_count, length = 0, 0
        for index in order:
            length = max(length, pad_length(max(source[index], target[index])))
            if (row_count + 1) * length > max_tokens:
                break
            row_count += 1
        row_count = batch_sampler.round_row_count(row_count)
        expected, order = [*expected, order[:row_count]], order[row_count:]
    plan = batch_sampler.batch_by_buckets(source, target, max_tokens, np.random.default_rng(seed))
    assert [list(x) for x in plan] == [expected[x] for x in rng.permutation(len(expected))]
