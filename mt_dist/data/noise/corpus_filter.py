"""Step 2: estimate a corpus's noise rate from a sample, and filter the corpus if it is noisy.

Stored runs resume on the pairs that this package retains. A change to its decisions therefore
needs a new value of `data.filter`.
"""

from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow

from mt_dist.config import DataConfig
from mt_dist.data.arrow import count_text_bytes, load_shards, map_to_shards, read_column
from mt_dist.data.dataset import ParallelDataset
from mt_dist.data.filtering import (
    FilterStatus,
    ParallelTexts,
    classify_empty_pairs,
    get_retained_texts,
    get_texts,
    isin_sorted,
    read_hashes,
)
from mt_dist.data.noise.classifier import MAX_LENGTH, OUTLIER_LOG_ODDS
from mt_dist.data.noise.model import NoiseModel
from mt_dist.data.noise.stems import hash_stems
from mt_dist.storage.cache import CacheEntry, get_or_create_entry

MIN_PAIRS = {"auto": 10_000, "strict": 1_000}  # distinct ones
# A pair is dropped at these log-odds. `auto` takes only clear cases, so that idioms stay.
MIN_LOG_ODDS = {"auto": 5, "strict": 2}
MIN_NOISE_RATE = 0.03  # the fraction that `auto` would drop
MAX_REPEATS = 20
# The sample is limited by its text, so a corpus of short pairs gets more of them.
MAX_SAMPLE_PAIRS = 200_000
MAX_SAMPLE_SIDE_BYTES = 2_000
MAX_SAMPLE_BYTES = 14 << 20
FIRST_ROUND_STEMS = 450_000  # of the target side
MAX_CALIBRATION_PAIRS = 5_000
STATUSES_FILE = "statuses.npy"


class NoiseSummary(msgspec.Struct, frozen=True):
    noise_rate: float | None  # None if the corpus is too small for an estimate
    is_filtered: bool


def filter_noise(text_entry: CacheEntry, config: DataConfig) -> CacheEntry:
    """A cache entry for `read_noise_summary`, with STATUSES_FILE if the corpus is filtered."""

    def create_entry(directory: Path) -> dict[str, Any]:
        summary = _filter_corpus(load_shards([text_entry.directory]), config.filter, directory)
        return {"about": text_entry.get_description(), "summary": summary}

    key = [text_entry.directory.name, config.filter]
    return get_or_create_entry(config.cache_directory, "noise", key, create_entry)


def read_noise_summary(entry: CacheEntry) -> NoiseSummary:
    return msgspec.convert(entry.read_metadata()["summary"], NoiseSummary)


def _filter_corpus(dataset: Any, mode: str, directory: Path) -> NoiseSummary:
    statuses = classify_empty_pairs(dataset)
    source_hashes, target_hashes = read_hashes(dataset)
    pair_hashes = 3 * source_hashes + target_hashes  # differs from that of the swapped pair
    del source_hashes, target_hashes
    sample = _draw_sample(dataset, pair_hashes, statuses, MIN_PAIRS[mode])
    if sample is None:
        return NoiseSummary(None, False)

    rng = np.random.default_rng(0)
    is_calibration = rng.permutation(len(sample)) < min(len(sample) // 4, MAX_CALIBRATION_PAIRS)
    calibration, training = (sample.filter_pairs(x) for x in (is_calibration, ~is_calibration))
    is_first_round = rng.random(len(training)) < FIRST_ROUND_STEMS / training.target.offsets[-1]
    model = NoiseModel.train(training.filter_pairs(is_first_round), calibration)
    estimates = model.classify_pairs(calibration, MIN_LOG_ODDS["auto"])
    noise_rate = float(np.mean(estimates != FilterStatus.RETAINED))
    is_noisy = noise_rate >= MIN_NOISE_RATE
    if mode == "auto" and not is_noisy:
        return NoiseSummary(noise_rate, False)

    is_clean = model.classify_pairs(training, OUTLIER_LOG_ODDS) == FilterStatus.RETAINED
    if is_clean.any():
        model = NoiseModel.train(training.filter_pairs(is_clean), calibration)
    classify_batch = partial(
        _classify_batch, statuses=statuses, model=model, min_log_odds=MIN_LOG_ODDS[mode]
    )
    results = map_to_shards(directory / "noise.arrow", dataset, classify_batch, "Filtering")
    statuses = read_column(results, "filter_status").copy()
    for path in directory.glob("*.arrow"):
        path.unlink()
    if is_noisy:
        _cap_repeats(pair_hashes, statuses)
    np.save(directory / STATUSES_FILE, statuses)
    return NoiseSummary(noise_rate, True)


def _draw_sample(
    dataset: Any, pair_hashes: np.ndarray, statuses: np.ndarray, min_pairs: int
) -> ParallelDataset | None:
    """The distinct pairs with the smallest hashes, or None if the corpus has under `min_pairs`."""
    sizes = np.maximum(count_text_bytes(dataset, "source"), count_text_bytes(dataset, "target"))
    is_candidate = (statuses == FilterStatus.RETAINED) & (sizes <= MAX_SAMPLE_SIDE_BYTES)
    sorted_hashes = np.sort(pair_hashes[is_candidate])
    is_distinct = np.append(True, sorted_hashes[1:] != sorted_hashes[:-1])
    if np.count_nonzero(is_distinct) < min_pairs:
        return None
    max_hash = sorted_hashes[is_distinct][:MAX_SAMPLE_PAIRS][-1]
    rows = np.flatnonzero(is_candidate & (pair_hashes <= max_hash))
    rows = rows[np.unique(pair_hashes[rows], return_index=True)[1]]
    rows = rows[: (2 * sizes[rows]).cumsum().searchsorted(MAX_SAMPLE_BYTES)]
    stems = _split_stems(get_texts(dataset, rows))
    is_scorable = np.maximum(stems.source.lengths, stems.target.lengths) <= MAX_LENGTH
    return stems.filter_pairs(is_scorable) if is_scorable.sum() >= MIN_PAIRS["strict"] else None


def _split_stems(texts: ParallelTexts) -> ParallelDataset:
    return ParallelDataset(hash_stems(texts[0]), hash_stems(texts[1]))


def _classify_batch(
    batch: Any, rows: list[int], statuses: np.ndarray, model: NoiseModel, min_log_odds: float
) -> Any:
    statuses = statuses[rows]
    stems = _split_stems(get_retained_texts(batch, statuses))
    statuses[statuses == FilterStatus.RETAINED] = model.classify_pairs(stems, min_log_odds)
    return pyarrow.table({"filter_status": statuses})


def _cap_repeats(pair_hashes: np.ndarray, statuses: np.ndarray) -> None:
    """Retain only the first MAX_REPEATS occurrences of a pair."""
    is_retained = statuses == FilterStatus.RETAINED
    hashes = np.sort(pair_hashes[is_retained])
    repeated_hashes = np.unique(hashes[MAX_REPEATS:][hashes[MAX_REPEATS:] == hashes[:-MAX_REPEATS]])
    if len(repeated_hashes):
        rows = np.flatnonzero(is_retained & isin_sorted(pair_hashes, repeated_hashes))
        rows = rows[pair_hashes[rows].argsort(kind="stable")]
        is_excess = pair_hashes[rows[MAX_REPEATS:]] == pair_hashes[rows[:-MAX_REPEATS]]
        statuses[rows[MAX_REPEATS:][is_excess]] = FilterStatus.REPEATED
