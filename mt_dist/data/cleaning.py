"""Step 1: read a corpus into Arrow, and normalize its text."""

import hashlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from datasets import Dataset
from tqdm import tqdm

from mt_dist.config import DataConfig
from mt_dist.data.arrow import BATCH_BYTES, BATCH_ROWS, map_to_shards
from mt_dist.data.readers.corpus import Corpus
from mt_dist.errors import InputError
from mt_dist.storage.cache import CacheEntry, get_or_create_entry
from mt_dist.text.lines import batch_by_size
from mt_dist.text.normalize import normalize
from mt_dist.text.tables import MalformedRow

EMPTY_HASH = 0
MALFORMED_HASH = 1
# More malformed rows than this suggest a wrong delimiter or format, and so wrong pairs in the rest.
MAX_MALFORMED_FRACTION = 0.02
LOGGED_ROW_INTERVAL = 5_000_000
_RawRow = tuple[int, str | None, str | None]  # a malformed row has no texts
_RAW_SCHEMA = pyarrow.schema({"line": "int64", "source": "large_string", "target": "large_string"})

logger = logging.getLogger(__name__)


def clean_corpus(corpus: Corpus, config: DataConfig) -> CacheEntry:
    """A cache entry with the columns line, source, target, source_hash and target_hash."""

    def create_entry(directory: Path) -> dict[str, Any]:
        raw_path = directory / "raw"
        pair_count = _write_raw_rows(corpus, raw_path)
        raw_dataset = Dataset.from_file(str(raw_path))
        map_to_shards(directory / "text.arrow", raw_dataset, _clean_batch, "Cleaning")
        raw_path.unlink()
        return {"about": corpus.name, "pair_count": pair_count}

    reader_options = [config.source, config.target, config.encoding, config.columns]
    key = [corpus.compute_digest(), reader_options]
    return get_or_create_entry(config.cache_directory, "text", key, create_entry)


def hash_sentences(texts: list[str]) -> np.ndarray:
    """A case-insensitive uint64 hash [len(texts)] of each normalized text, or EMPTY_HASH."""
    digests = (
        hashlib.sha1(text.lower().encode()).digest()[:8] if text else bytes(8) for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _write_raw_rows(corpus: Corpus, path: Path) -> int:
    row_count = 0
    rows = batch_by_size(_read_raw_rows(corpus), _count_characters, BATCH_ROWS, BATCH_BYTES)
    with (
        pyarrow.ipc.new_stream(str(path), _RAW_SCHEMA) as writer,
        tqdm(desc="Reading", unit=" pairs", unit_scale=True, delay=1, disable=None) as progress_bar,
    ):
        for batch in rows:
            columns = list(zip(*batch, strict=True))
            writer.write_batch(pyarrow.record_batch(columns, schema=_RAW_SCHEMA))
            row_count += len(batch)
            progress_bar.update(len(batch))
            if not sys.stderr.isatty() and row_count % LOGGED_ROW_INTERVAL < len(batch):
                logger.info("Reading %s: %s pairs so far", corpus.name, f"{row_count:,}")
    if row_count == 0:
        raise InputError(f"the corpus {corpus.name} is empty")
    return row_count


def _read_raw_rows(corpus: Corpus) -> Iterator[_RawRow]:
    row_count, malformed_count, first_message = 0, 0, ""
    for row in corpus.parse_rows():
        row_count += 1
        if isinstance(row, MalformedRow):
            malformed_count, first_message = malformed_count + 1, first_message or row.message
            yield row.number, None, None
        else:
            yield row
    if malformed_count > MAX_MALFORMED_FRACTION * row_count:
        raise InputError(
            f"{first_message}\n{malformed_count:,} of {row_count:,} rows are malformed, and at "
            f"most {MAX_MALFORMED_FRACTION:.0%} may be dropped"
        )


def _count_characters(row: _RawRow) -> int:
    return len(row[1] or "") + len(row[2] or "")


def _clean_batch(batch: Any, _row_indices: list[int]) -> Any:
    columns = {"line": batch["line"]}
    is_malformed = batch["source"].is_null().to_numpy()
    for side in "source", "target":
        texts = [normalize(text or "") for text in batch[side].to_pylist()]
        columns[side] = pyarrow.array(texts, pyarrow.large_string())
        columns[f"{side}_hash"] = np.where(is_malformed, MALFORMED_HASH, hash_sentences(texts))
    return pyarrow.table(columns)
