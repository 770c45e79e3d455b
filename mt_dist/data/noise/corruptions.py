"""Synthetic noise, made from a corpus's own pairs. Each function maps a batch to a noisy one.

A batch is the stem ids of the sources [S, pairs] and of the targets [T, pairs], padded with PAD.
"""

import numpy as np

from mt_dist.text.special_tokens import PAD

type Batch = tuple[np.ndarray, np.ndarray]

KEPT_FRACTION_RANGE = (0.3, 0.7)  # of a truncated sentence


def misalign_pairs(batch: Batch) -> Batch:
    """The pairs of a batch have similar lengths, so length alone does not reveal this."""
    return batch[0], np.roll(batch[1], 1, axis=1)


def truncate_targets(batch: Batch, rng: np.random.Generator) -> Batch:
    source_ids, target_ids = batch
    lengths = np.count_nonzero(target_ids != PAD, axis=0)
    kept_lengths = (lengths * rng.uniform(*KEPT_FRACTION_RANGE, len(lengths))).astype(int).clip(1)
    truncated = np.where(np.arange(len(target_ids))[:, None] < kept_lengths, target_ids, PAD)
    # Half keep their last stem, because many good pairs differ in their final punctuation.
    pairs = np.arange(0, len(lengths), 2)
    truncated[kept_lengths[pairs] - 1, pairs] = target_ids[lengths[pairs] - 1, pairs]
    return source_ids, truncated[: kept_lengths.max()]


def truncate_sources(batch: Batch, rng: np.random.Generator) -> Batch:
    return truncate_targets(batch[::-1], rng)[::-1]
