"""Step 3: decide which pairs are retained for training, held out or dropped."""

from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np

from mt_dist.config import DataConfig
from mt_dist.data.arrow import count_text_bytes, read_column
from mt_dist.data.cleaning import EMPTY_HASH, MALFORMED_HASH
from mt_dist.errors import InputError

LENGTH_TOLERANCE = 5  # tokens, so that "Merci." can pair with "Thank you very much."
MAX_TOKEN_BYTES = 64  # sentencepiece's longest piece: 16 characters of 4 bytes
MIN_BYTE_LIMIT = 8192  # so that a small data.max_length allows a long word, such as a URL

ParallelTexts = tuple[list[str], list[str]]  # sources, targets


class FilterStatus(IntEnum):
    """The cache stores these names and values: a change needs a new PREPARATION_VERSION."""

    RETAINED = 0
    EMPTY = 1
    TOO_LONG = 2
    MISMATCHED = 3
    HELD_OUT = 4
    SAME_AS_HELD_OUT = 5
    NOT_SAMPLED = 6
    MALFORMED = 7
    # From the noise filter
    UNTRANSLATED = 8
    SWAPPED = 9
    UNRELATED = 10
    TRUNCATED = 11
    REPEATED = 12


def classify_empty_pairs(dataset: Any) -> np.ndarray:
    """The FilterStatus [pairs] of each row: EMPTY, MALFORMED or RETAINED."""
    source_hashes, target_hashes = read_hashes(dataset)
    statuses = np.full(len(source_hashes), FilterStatus.RETAINED, np.uint8)
    statuses[(source_hashes == EMPTY_HASH) | (target_hashes == EMPTY_HASH)] = FilterStatus.EMPTY
    statuses[source_hashes == MALFORMED_HASH] = FilterStatus.MALFORMED
    return statuses


def read_hashes(dataset: Any) -> tuple[np.ndarray, np.ndarray]:
    return read_column(dataset, "source_hash"), read_column(dataset, "target_hash")


def select_pairs(
    dataset: Any, statuses: np.ndarray, corpus_sizes: list[int], config: DataConfig
) -> np.ndarray:
    """`statuses` [pairs] after the hold-out, the sampling and the size limit."""
    statuses = statuses.copy()
    rng = np.random.default_rng(config.seed)

    # Weighted corpora are sampled one by one, and validation is on the first of them.
    bounds = np.cumsum([0, *corpus_sizes]) if config.weights else [0, len(statuses)]
    if config.holds_out and (statuses[: bounds[1]] == FilterStatus.RETAINED).any():
        _hold_out_pairs(statuses, *read_hashes(dataset), bounds[1], config, rng)
    if config.max_pairs is not None:
        for start, end in pairwise(bounds):
            retained = start + np.flatnonzero(statuses[start:end] == FilterStatus.RETAINED)
            statuses[rng.permutation(retained)[config.max_pairs :]] = FilterStatus.NOT_SAMPLED
    _drop_oversized_pairs(dataset, statuses, config)
    return statuses


def _hold_out_pairs(
    statuses: np.ndarray,
    source_hashes: np.ndarray,
    target_hashes: np.ndarray,
    row_count: int,
    config: DataConfig,
    rng: np.random.Generator,
) -> None:
    """Hold out a sample of the first `row_count` rows, and drop its sentences from all rows."""
    is_retained = statuses == FilterStatus.RETAINED
    # Multiplication by an odd number permutes the hashes. The smallest products are a
    # sample that does not depend on the order of the corpus.
    multiplier = rng.integers(2**63, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    keys = source_hashes * multiplier
    sorted_keys = np.sort(keys[:row_count][is_retained[:row_count]])
    distinct_keys = sorted_keys[np.append(True, sorted_keys[1:] != sorted_keys[:-1])]
    minimum = config.required_valid_pairs
    if minimum > 1 and len(distinct_keys) < 2 * minimum:
        raise InputError(
            f"data.train has {len(distinct_keys):,} distinct sentences, and holding out "
            f"data.min_valid_pairs={minimum} needs {2 * minimum:,}.\nAdd pairs, set data.valid, "
            "or use translate --glossary instead of training"
        )
    sample_size = min(config.valid_pairs, max(minimum, len(sorted_keys) // 20))
    rows = np.flatnonzero((is_retained & (keys <= distinct_keys[:sample_size][-1]))[:row_count])
    held_out = rows[np.unique(source_hashes[rows], return_index=True)[1]]
    for hashes in source_hashes, target_hashes:
        is_shared = isin_sorted(hashes, np.sort(hashes[held_out]))
        statuses[is_retained & is_shared] = FilterStatus.SAME_AS_HELD_OUT
    statuses[held_out] = FilterStatus.HELD_OUT


def _drop_oversized_pairs(dataset: Any, statuses: np.ndarray, config: DataConfig) -> None:
    """Drop the pairs that must exceed `max_length`, because tokenizing them costs the most."""
    sizes = np.maximum(count_text_bytes(dataset, "source"), count_text_bytes(dataset, "target"))
    is_oversized = sizes > max(MAX_TOKEN_BYTES * config.max_length, MIN_BYTE_LIMIT)
    statuses[is_oversized & (statuses == FilterStatus.RETAINED)] = FilterStatus.TOO_LONG
    is_held_out = statuses == FilterStatus.HELD_OUT
    if (is_held_out & ~is_oversized).any():  # validation needs at least one pair
        statuses[is_held_out & is_oversized] = FilterStatus.TOO_LONG


def classify_by_length(source_length: int, target_length: int, config: DataConfig) -> FilterStatus:
    shorter, longer = source_length, target_length
    if shorter > longer:
        shorter, longer = longer, shorter
    if shorter == 0:
        return FilterStatus.EMPTY
    if longer > config.max_length:
        return FilterStatus.TOO_LONG
    if longer > config.max_ratio * shorter + LENGTH_TOLERANCE:
        return FilterStatus.MISMATCHED
    return FilterStatus.RETAINED


def get_retained_texts(batch: Any, statuses: np.ndarray) -> ParallelTexts:
    """The texts of the retained rows of an Arrow table."""
    retained = batch.filter(statuses == FilterStatus.RETAINED)
    return retained["source"].to_pylist(), retained["target"].to_pylist()


def get_texts(dataset: Any, rows: np.ndarray) -> ParallelTexts:
    """The texts of `rows`, in corpus order."""
    mask = np.zeros(len(dataset), bool)
    mask[rows] = True
    # Unlike `take`, `filter` does not first concatenate the memory-mapped chunks.
    table = dataset.data.table.select(["source", "target"]).filter(mask)
    return table["source"].to_pylist(), table["target"].to_pylist()


def isin_sorted(values: np.ndarray, sorted_array: np.ndarray) -> np.ndarray:
    """`np.isin` against a sorted array, without a sorted copy of both."""
    return sorted_array.take(np.searchsorted(sorted_array, values), mode="clip") == values
