"""From pair indices to padded arrays of token ids."""

from typing import NamedTuple

import numpy as np

from mt_dist.config import TrainConfig
from mt_dist.data.batch_sampler import round_row_count, round_up_to_bucket
from mt_dist.data.dataset import ParallelDataset
from mt_dist.text.special_tokens import EOS, PAD


class BatchShape(NamedTuple):
    row_count: int
    source_length: int
    target_length: int

    @property
    def max_length(self) -> int:
        return max(self.source_length, self.target_length)


def get_exact_shape(dataset: ParallelDataset, pair_indices: np.ndarray) -> BatchShape:
    """The smallest shape that holds the pairs. With no pairs, that is one filler row."""
    sides = dataset.source, dataset.target
    lengths = (int(side.lengths[pair_indices].max(initial=1)) for side in sides)
    return BatchShape(max(1, len(pair_indices)), *lengths)


def get_bucket_shape(
    dataset: ParallelDataset, pair_indices: np.ndarray, config: TrainConfig
) -> BatchShape:
    """The static shape of a global update: bucketed lengths, which determine the row count."""
    shape = get_exact_shape(dataset, pair_indices)
    lengths = round_up_to_bucket(shape.source_length), round_up_to_bucket(shape.target_length)
    row_count = config.batch_pairs or round_row_count(config.batch_tokens // max(lengths))
    return BatchShape(min(row_count, dataset.epoch_pair_count), *lengths)


def collate(
    dataset: ParallelDataset, pair_indices: np.ndarray, shape: BatchShape | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Source ids [B, S] and target ids [B, T]. Each row is token ids, EOS, then PAD.

    Rows beyond the pairs are filler: the source is EOS and the target is PAD, so they add no loss.
    """
    row_count, source_length, target_length = shape or get_exact_shape(dataset, pair_indices)
    source_ids = np.full((row_count, source_length), PAD, np.int64)
    target_ids = np.full((row_count, target_length), PAD, np.int64)
    source_ids[:, 0] = EOS
    source_ids[: len(pair_indices)] = dataset.source.get_padded(pair_indices, source_length)
    target_ids[: len(pair_indices)] = dataset.target.get_padded(pair_indices, target_length)
    return source_ids, target_ids
