"""Translation probabilities p(target token | source token), by IBM Model 1 with a diagonal prior.

A link joins a target position to a source position that may have produced it. Each target position
has a fixed number of links, so the cost is linear in the tokens.
"""

from typing import NamedTuple

import numpy as np

from mt_dist.data.dataset import ParallelDataset
from mt_dist.text.special_tokens import PAD

CHUNK_PAIRS = 2048
EM_ITERATIONS = 4
NEAR_OFFSETS = np.arange(-5, 6)  # from the diagonal, in source positions
FAR_LINK_COUNT = 2  # to random positions, for languages whose word orders differ
LINK_PRIORS = np.float32([*0.8 ** abs(NEAR_OFFSETS), *[0.15] * FAR_LINK_COUNT])


class TranslationProbabilities(NamedTuple):
    """A sparse matrix. Each array is [entries]."""

    source_ids: np.ndarray
    target_ids: np.ndarray
    probabilities: np.ndarray
    counts: np.ndarray  # the expected number of links


def estimate_translation_probabilities(
    dataset: ParallelDataset, pair_indices: np.ndarray, target_vocab_size: int
) -> TranslationProbabilities:
    rng = np.random.default_rng(0)
    chunk_keys, chunk_links = [], []  # each link is an index into the keys of its chunk
    for start in range(0, len(pair_indices), CHUNK_PAIRS):
        sources, targets = _draw_links(dataset, pair_indices[start : start + CHUNK_PAIRS], rng)
        keys, links = np.unique(sources * target_vocab_size + targets, return_inverse=True)
        chunk_keys.append(keys)
        chunk_links.append(links.astype(np.int32))
    keys = np.concatenate(chunk_keys)
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    chunk_entries = [keys.searchsorted(chunk_keys.pop(0)).astype(np.int32) for _ in chunk_links]
    source_ids, target_ids = np.divmod(keys, target_vocab_size)

    probabilities = (source_ids != PAD).astype(np.float32)
    for _ in range(EM_ITERATIONS):
        counts = np.zeros_like(probabilities)
        for entries, links in zip(chunk_entries, chunk_links, strict=True):
            posteriors = probabilities[entries][links] * LINK_PRIORS
            posteriors /= posteriors.sum(1, keepdims=True)
            counts[entries] += np.bincount(links.ravel(), posteriors.ravel())
        totals = np.bincount(source_ids, counts).astype(np.float32).clip(min=1e-30)
        probabilities = counts / totals[source_ids]
    return TranslationProbabilities(source_ids, target_ids, probabilities, counts)


def _draw_links(
    dataset: ParallelDataset, pair_indices: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Source ids [target tokens, links], PAD outside the sentence, and target ids [tokens, 1]."""
    source_lengths = dataset.source.lengths[pair_indices].astype(np.int64)
    target_lengths = dataset.target.lengths[pair_indices]
    sources = dataset.source.get_padded(pair_indices, source_lengths.max() + 1).astype(np.int64)
    targets = dataset.target.get_padded(pair_indices, target_lengths.max())
    rows, positions = np.nonzero(targets != PAD)
    diagonal = (2 * positions + 1) * source_lengths[rows] // (2 * target_lengths[rows])
    near = (diagonal[:, None] + NEAR_OFFSETS).clip(-1, sources.shape[1] - 1)  # both ends are PAD
    far = (rng.random((len(rows), FAR_LINK_COUNT)) * source_lengths[rows, None]).astype(int)
    return sources[rows[:, None], np.hstack([near, far])], targets[rows, positions, None]
