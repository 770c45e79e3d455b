"""The batch plan: an epoch's global updates, made from the seed and the epoch alone.

Ranks and accumulation steps only split an update, so their number changes the speed and not the
result, and a position in an epoch is one integer. Stored runs resume over these plans: a change
to the order of a plan needs a new value of `train.batching`.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mt_dist.config import TrainConfig
from mt_dist.data.dataset import ParallelDataset

POOL_SIZE = 100_000  # pairs that `batch_by_pools` sorts together
BUCKET_GROWTH = Fraction(11, 10)
TARGET_TOKEN_COST = 2  # in source tokens


def _list_bucket_lengths(max_length: int) -> np.ndarray:
    """Multiples of 4 that grow by about a tenth: 4, 8, ..., 44, 52, 60, ..., 120, 132, 148, ..."""
    lengths = [4]
    while lengths[-1] < max_length:
        lengths.append(4 * math.ceil(lengths[-1] * BUCKET_GROWTH / 4))
    return np.array(lengths, np.int16)


BUCKET_LENGTHS = _list_bucket_lengths(4096)


@dataclass(frozen=True)
class EpochPlan:
    order: np.ndarray  # [pairs]
    spans: np.ndarray  # [updates, 2]: each update's start and end in `order`

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, batch_index: int) -> np.ndarray:
        start, end = self.spans[batch_index]
        return self.order[start:end]


def plan_epoch(dataset: ParallelDataset, config: TrainConfig, epoch: int) -> EpochPlan:
    rng = np.random.default_rng([config.seed, epoch])
    source_lengths, target_lengths = dataset.source.lengths, dataset.target.lengths
    if dataset.mixture is None:
        return _batch_pairs(source_lengths, target_lengths, config, rng)
    pair_indices = dataset.mixture.select_pairs(config.seed, epoch)
    plan = _batch_pairs(source_lengths[pair_indices], target_lengths[pair_indices], config, rng)
    return EpochPlan(pair_indices[plan.order], plan.spans)


def _batch_pairs(
    source_lengths: np.ndarray,
    target_lengths: np.ndarray,
    config: TrainConfig,
    rng: np.random.Generator,
) -> EpochPlan:
    if config.batch_pairs:
        return batch_by_sentences(len(source_lengths), config.batch_pairs, rng)
    batch_by_tokens = batch_by_buckets if config.batching == "buckets" else batch_by_pools
    return batch_by_tokens(source_lengths, target_lengths, config.batch_tokens, rng)


def batch_by_buckets(
    source_lengths: np.ndarray,
    target_lengths: np.ndarray,
    max_tokens: int,
    rng: np.random.Generator,
) -> EpochPlan:
    """Updates with at most `max_tokens` on either side when padded to BUCKET_LENGTHS.

    Every epoch has the same few padded shapes. Within a bucket, pairs are sorted by exact length,
    so a step with dynamic shapes has almost no padding.
    """
    order = rng.permutation(len(source_lengths))
    source, target = source_lengths[order], target_lengths[order]
    source_bucket, target_bucket = (
        np.searchsorted(BUCKET_LENGTHS, lengths).astype(np.int16) for lengths in (source, target)
    )
    sort_keys = target, source, _alternate_sign(source_bucket, target_bucket), target_bucket
    sorted_indices = np.lexsort(sort_keys)
    lengths = BUCKET_LENGTHS[np.maximum(source_bucket, target_bucket)[sorted_indices]]
    return EpochPlan(order[sorted_indices], rng.permutation(_cut_batches(lengths, max_tokens)))


def batch_by_pools(
    source_lengths: np.ndarray,
    target_lengths: np.ndarray,
    max_tokens: int,
    rng: np.random.Generator,
) -> EpochPlan:
    """Updates with at most `max_tokens` on either side, from pools sorted by exact length."""
    order = rng.permutation(len(source_lengths))
    spans = []
    for start in range(0, len(order), POOL_SIZE):
        pool = order[start : start + POOL_SIZE]
        source, target = source_lengths[pool], target_lengths[pool]
        pool[:] = pool[np.lexsort((_alternate_sign(source, target), target))]
        lengths = np.maximum(source_lengths[pool], target_lengths[pool])
        spans.append(start + _cut_batches(lengths, max_tokens))
    return EpochPlan(order, rng.permutation(np.concatenate(spans)))


def batch_by_sentences(pair_count: int, batch_size: int, rng: np.random.Generator) -> EpochPlan:
    """Updates of `batch_size` shuffled pairs, whatever their lengths."""
    starts = np.arange(0, pair_count, batch_size)
    spans = np.stack([starts, np.minimum(starts + batch_size, pair_count)], axis=1)
    return EpochPlan(rng.permutation(pair_count), spans)


def round_up_to_bucket(length: int) -> int:
    return int(BUCKET_LENGTHS[np.searchsorted(BUCKET_LENGTHS, length)])


def round_row_count(row_count: int) -> int:
    """Round down to few distinct values, because each shape costs a compiled kernel or a graph."""
    return max(1, row_count - row_count % (8 if row_count >= 48 else 4 if row_count >= 16 else 1))


def split_into_micro_batches(
    pair_indices: np.ndarray, source_lengths: np.ndarray, target_lengths: np.ndarray, count: int
) -> list[np.ndarray]:
    """`count` micro-batches of about equal cost, padding included. Some may be empty."""
    source_costs = source_lengths[pair_indices].astype(np.int64)
    target_costs = TARGET_TOKEN_COST * target_lengths[pair_indices].astype(np.int64)
    costs = source_costs + target_costs
    # A preliminary split gives the length to which each pair will be padded.
    for rows in split_evenly(np.arange(len(pair_indices)), costs, count):
        costs[rows] = source_costs[rows].max(initial=0) + target_costs[rows].max(initial=0)
    return split_evenly(pair_indices, costs, count)


def split_evenly(items: np.ndarray, weights: np.ndarray, count: int) -> list[np.ndarray]:
    """Split `items` into `count` consecutive slices of about equal summed `weights`."""
    midpoints = np.cumsum(weights) - weights / 2
    return np.split(items, np.searchsorted(midpoints, np.arange(1, count) * weights.sum() / count))


def _alternate_sign(source_key: np.ndarray, target_key: np.ndarray) -> np.ndarray:
    """Sorts sources up and down in turn, so that they stay close where the target key changes."""
    return np.where(target_key % 2, -source_key, source_key)


def _cut_batches(lengths: np.ndarray, max_tokens: int) -> np.ndarray:
    """[batches, 2]: consecutive spans with row count * maximum length <= max_tokens."""
    spans, start = [], 0
    while start < len(lengths):
        max_lengths = np.maximum.accumulate(
            lengths[start : start + max_tokens // int(lengths[start])]
        )
        token_counts = max_lengths * np.arange(1, len(max_lengths) + 1)
        end = start + round_row_count(int(np.count_nonzero(token_counts <= max_tokens)))
        spans.append((start, end))
        start = end
    return np.array(spans)
