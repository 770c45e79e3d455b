"""The sets of `data.valid`: reference texts for BLEU, and token ids for the loss."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow

from mt_dist.config import DataConfig
from mt_dist.config.data import HELD_OUT
from mt_dist.data.dataset import ParallelDataset
from mt_dist.data.filtering import FilterStatus, ParallelTexts, classify_by_length
from mt_dist.data.readers.corpus import Corpus
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.data.tokenization import tokenize_batch
from mt_dist.errors import InputError
from mt_dist.text.normalize import normalize
from mt_dist.text.tokenizer import Tokenizers


@dataclass(frozen=True)
class ValidSet:
    name: str
    texts: ParallelTexts
    dataset: ParallelDataset  # the pairs of `texts` that pass the length filters


def read_valid_sets(config: DataConfig) -> dict[str, ParallelTexts]:
    """The texts of each set but the held-out one, by name."""
    if HELD_OUT in (config.valid or ()) and any(Path().glob(f"{HELD_OUT}.{config.source}*")):
        raise InputError(
            f"data.valid: {HELD_OUT} means a sample of data.train, but files have that name. "
            f"Write ./{HELD_OUT} for them, or rename them"
        )
    texts = {
        name: _read_valid_texts(open_corpus(name, config, "validation"))
        for name in config.valid_names
        if name != HELD_OUT
    }
    name = config.valid_names[0]
    if name in texts and (pair_count := len(texts[name][0])) < config.required_valid_pairs:
        raise InputError(
            f"data.valid: {name} has {pair_count:,} pairs, too few to select the best model.\n"
            f"It needs data.min_valid_pairs={config.required_valid_pairs}: add pairs, or unset "
            "data.valid to hold them out of data.train"
        )
    return texts


def _read_valid_texts(corpus: Corpus) -> ParallelTexts:
    """The non-empty pairs, not normalized: BLEU is computed against unmodified references."""
    rows = [row for row in corpus.read_rows() if normalize(row[1]) and normalize(row[2])]
    if not rows:
        raise InputError(f"data.valid: {corpus.name} has no pair with text on both sides")
    return [row[1] for row in rows], [row[2] for row in rows]


def filter_held_out(
    texts: ParallelTexts, tokenizers: Tokenizers, config: DataConfig
) -> ParallelTexts:
    """Apply the length filters, unless they would drop every pair."""
    sources, targets = texts
    encoded = zip(tokenizers.source.encode(sources), tokenizers.target.encode(targets), strict=True)
    rows = [
        row
        for row, (source_ids, target_ids) in enumerate(encoded)
        if classify_by_length(len(source_ids), len(target_ids), config) == FilterStatus.RETAINED
    ]
    return ([sources[row] for row in rows], [targets[row] for row in rows]) if rows else texts


def tokenize_valid_set(
    name: str, texts: ParallelTexts, tokenizers: Tokenizers, config: DataConfig
) -> ValidSet:
    sources, targets = ([normalize(line) for line in side] for side in texts)
    table = pyarrow.table({"source": sources, "target": targets})
    statuses = np.full(len(sources), FilterStatus.RETAINED, np.uint8)
    rows = list(range(len(sources)))
    tokens = tokenize_batch(table, rows, statuses, tokenizers, config)
    return ValidSet(name, texts, ParallelDataset.from_table(tokens))
