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
    order = _draw_permutation(len(source_lengths), rng)
    # The sort key depends only on the two lengths. Its rank among the occurring combinations
    # usually fits in 16 bits, which numpy sorts by radix.
    stride = int(target_lengths.max()) + 1
    combinations = source_lengths.astype(np.int32) * stride + target_lengths
    counts = np.bincount(combinations)
    occurring = np.flatnonzero(counts)
    source, target = np.divmod(occurring, stride)
    source_bucket, target_bucket = BUCKET_LENGTHS.searchsorted([source, target])
    ranking = np.lexsort(
        (target, source, _alternate_sign(source_bucket, target_bucket), target_bucket)
    )
    ranks = np.zeros(len(counts), np.min_scalar_type(len(ranking)))
    ranks[occurring[ranking]] = np.arange(len(ranking))
    sort_keys = ranks[combinations][order]
    del combinations
    order = order[sort_keys.argsort(kind="stable")]

    padded_lengths = BUCKET_LENGTHS[np.maximum(source_bucket, target_bucket)]
    lengths = padded_lengths[ranking].repeat(counts[occurring[ranking]])
    return EpochPlan(order, rng.permutation(cut_batches(lengths, max_tokens)))


def batch_by_pools(
    source_lengths: np.ndarray,
    target_lengths: np.ndarray,
    max_tokens: int,
    rng: np.random.Generator,
) -> EpochPlan:
    """Updates with at most `max_tokens` on either side, from pools sorted by exact length."""
    order = _draw_permutation(len(source_lengths), rng)
    spans = []
    for start in range(0, len(order), POOL_SIZE):
        pool = order[start : start + POOL_SIZE]
        source, target = source_lengths[pool], target_lengths[pool]
        pool[:] = pool[np.lexsort((_alternate_sign(source, target), target))]
        lengths = np.maximum(source_lengths[pool], target_lengths[pool])
        spans.append(start + cut_batches(lengths, max_tokens))
    return EpochPlan(order, rng.permutation(np.concatenate(spans)))


def batch_by_sentences(pair_count: int, batch_size: int, rng: np.random.Generator) -> EpochPlan:
    """Updates of `batch_size` shuffled pairs, whatever their lengths."""
    starts = np.arange(0, pair_count, batch_size)
    spans = np.stack([starts, np.minimum(starts + batch_size, pair_count)], axis=1)
    return EpochPlan(_draw_permutation(pair_count, rng), spans)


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


def _draw_permutation(size: int, rng: np.random.Generator) -> np.ndarray:
    """`rng.permutation(size)` in half the memory."""
    order = np.arange(size, dtype=np.int32 if size < 2**31 else np.int64)
    rng.shuffle(order)
    return order


def cut_batches(lengths: np.ndarray, max_tokens: int) -> np.ndarray:
    """[batches, 2]: consecutive spans with row count * maximum length <= max_tokens."""
    run_ends = np.append(np.flatnonzero(lengths[1:] != lengths[:-1]) + 1, len(lengths))
    bounds = [0]
    while (start := bounds[-1]) < len(lengths):
        capacity = max(1, max_tokens // int(lengths[start]))
        last_start = int(run_ends[run_ends.searchsorted(start, "right")]) - capacity
        if start <= last_start:  # within a run of one length, all batches have one row count
            row_count = round_row_count(capacity)
            bounds += range(start + row_count, last_start + row_count + 1, row_count)
        else:
            max_lengths = np.maximum.accumulate(lengths[start : start + capacity])
            token_counts = max_lengths * np.arange(1, len(max_lengths) + 1)
            bounds.append(start + round_row_count(int((token_counts <= max_tokens).sum())))
    return np.column_stack([bounds[:-1], bounds[1:]])
