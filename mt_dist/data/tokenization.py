"""Step 5: tokenize the retained pairs, apply the length filters, and augment."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from mt_dist.config import DataConfig
from mt_dist.data.arrow import map_to_shards
from mt_dist.data.augmentation import augment_pair, draw_pair_seeds
from mt_dist.data.filtering import FilterStatus, classify_by_length, get_retained_texts
from mt_dist.text.tokenizer import Tokenizers


def tokenize_dataset(
    directory: Path, dataset: Any, statuses: np.ndarray, tokenizers: Tokenizers, config: DataConfig
) -> Any:
    """Write the columns source, target and filter_status, with a row for each row of `dataset`."""
    seeds = draw_pair_seeds(statuses, config)
    function = partial(
        tokenize_batch, statuses=statuses, tokenizers=tokenizers, config=config, seeds=seeds
    )
    return map_to_shards(directory / "tokens.arrow", dataset, function, "Tokenizing")


def tokenize_batch(
    batch: Any,
    rows: list[int],
    statuses: np.ndarray,
    tokenizers: Tokenizers,
    config: DataConfig,
    seeds: np.ndarray | None = None,
) -> Any:
    """`rows` are the indices of the batch in `statuses` and in the augmentation `seeds`.

    A dropped row gets no token ids.
    """
    statuses = statuses[rows]
    sources, targets = get_retained_texts(batch, statuses)
    source_column: list[list[int]] = [[]] * len(rows)
    target_column = source_column.copy()
    for row, source, target, source_ids, target_ids in zip(
        np.flatnonzero(statuses == FilterStatus.RETAINED).tolist(),
        sources,
        targets,
        tokenizers.source.encode(sources),
        tokenizers.target.encode(targets),
        strict=True,
    ):
        status = classify_by_length(len(source_ids), len(target_ids), config)
        if status != FilterStatus.RETAINED:
            statuses[row] = status
            continue
        if seeds is not None and (
            augmented := augment_pair(source, target, seeds.item(rows[row]), tokenizers, config)
        ):
            source_ids, target_ids = augmented
        source_column[row], target_column[row] = source_ids, target_ids

    fits_uint16 = max(len(tokenizers.source), len(tokenizers.target)) <= 2**16
    column_type = pyarrow.list_(pyarrow.uint16() if fits_uint16 else pyarrow.int32())
    return pyarrow.table(
        {
            "source": pyarrow.array(source_column, column_type),
            "target": pyarrow.array(target_column, column_type),
            "filter_status": statuses,
        }
    )
