"""Parallel `datasets` maps that write to a given path, and access to their Arrow shards."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow.compute

from mt_dist.data.forked_workers import bind_forked_workers
from mt_dist.data.mapped_function import MappedFunction
from mt_dist.environment import get_usable_core_count
from mt_dist.storage.files import compute_cache_key

BATCH_ROWS = 4096
BATCH_BYTES = 4 << 20  # of text, which takes tens of times more as Python lists of tokens
ROWS_PER_PROCESS = 25_000  # below this, starting a process costs more than it saves
MIN_LOGGED_ROWS = 1_000_000

logger = logging.getLogger(__name__)


@bind_forked_workers()
def map_to_shards(path: Path, dataset: Any, function: Callable[..., Any], description: str) -> Any:
    """Apply `function(table, row_indices) -> table` to batches, and write shards at `path`."""
    process_count = max(1, min(get_usable_core_count(), len(dataset) // ROWS_PER_PROCESS))
    if not sys.stderr.isatty():  # a log file gets one line instead of a progress bar
        datasets.disable_progress_bars()
        if len(dataset) >= MIN_LOGGED_ROWS:
            logger.info("%s: %s pairs", description, f"{len(dataset):,}")
    batch_size, function_path = _choose_batch_size(dataset), path.with_suffix(".function")
    result = dataset.with_format("arrow").map(
        MappedFunction(function, function_path) if process_count > 1 else function,
        batched=True,
        batch_size=batch_size,
        writer_batch_size=batch_size,
        with_indices=True,
        remove_columns=dataset.column_names,
        num_proc=process_count if process_count > 1 else None,
        cache_file_name=str(path),
        # `path` contains the cache key. The default fingerprint misses edits to a tokenizer file.
        new_fingerprint=compute_cache_key(str(path)),
        desc=description,
    )
    function_path.unlink(missing_ok=True)
    return result


def load_shards(directories: list[Path]) -> Any:
    """One memory-mapped dataset of the shards in `directories`."""
    paths = [path for directory in directories for path in sorted(directory.glob("*.arrow"))]
    return datasets.concatenate_datasets([datasets.Dataset.from_file(str(path)) for path in paths])


def read_column(dataset: Any, name: str) -> np.ndarray:
    return dataset.data.column(name).to_numpy()


def count_text_bytes(dataset: Any, name: str) -> np.ndarray:
    """The UTF-8 size [rows] of each text in a column, from its offsets alone."""
    return pyarrow.compute.binary_length(dataset.data.column(name)).fill_null(0).to_numpy()


def _choose_batch_size(dataset: Any) -> int:
    """Halve BATCH_ROWS until no run of that many rows has more than BATCH_BYTES of text."""
    row_bytes = count_text_bytes(dataset, "source") + count_text_bytes(dataset, "target")
    offsets = np.append(0, row_bytes.cumsum())
    size = min(BATCH_ROWS, len(dataset))
    # The longest row is exempt, so that one outlier does not make every batch tiny.
    while size > 1 and (offsets[size:] - offsets[:-size]).max() > BATCH_BYTES + row_bytes.max():
        size //= 2
    return size
