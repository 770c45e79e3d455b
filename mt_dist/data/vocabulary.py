"""Step 4: train the tokenizers on the retained pairs."""

import json
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from mt_dist.config import DataConfig
from mt_dist.data.arrow import map_to_shards
from mt_dist.data.filtering import FilterStatus, classify_by_length, get_retained_texts, get_texts
from mt_dist.text.subwords import SentencePieceTokenizer
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.text.words import SPLITTERS, WordTokenizer

SAMPLE_PAIRS_PER_PIECE = 12
SAMPLE_CHARACTERS = 2000  # per line, so that a few very long lines cannot dominate the sample


def train_tokenizers(dataset: Any, statuses: np.ndarray, config: DataConfig) -> Tokenizers:
    if config.tokenizer == "subwords":
        retained = np.flatnonzero(statuses == FilterStatus.RETAINED)
        rows = np.random.default_rng(config.seed).permutation(retained)
        sources, targets = get_texts(dataset, rows[: SAMPLE_PAIRS_PER_PIECE * config.vocab_size])
        sample = (line[:SAMPLE_CHARACTERS] for line in sources + targets)
        joint = SentencePieceTokenizer.train(sample, config.vocab_size)
        return Tokenizers(joint, joint)

    totals: list[Counter[str]] = [Counter(), Counter()]  # source, target
    with tempfile.TemporaryDirectory(dir=config.cache_directory) as directory:
        count_words = partial(_count_words, statuses=statuses, config=config)
        path = Path(directory) / "counts.arrow"
        batch_counts = map_to_shards(path, dataset, count_words, "Counting words")
        for serialized in batch_counts.data.column("counts"):
            for total, counts in zip(totals, json.loads(serialized.as_py()), strict=True):
                total.update(counts)
    return Tokenizers(
        *(WordTokenizer.from_counts(config.tokenizer, total, config.vocab_size) for total in totals)
    )


def _count_words(batch: Any, rows: list[int], statuses: np.ndarray, config: DataConfig) -> Any:
    split = SPLITTERS[config.tokenizer]
    source_counts: Counter[str] = Counter()
    target_counts: Counter[str] = Counter()
    for source, target in zip(*get_retained_texts(batch, statuses[rows]), strict=True):
        source_words = split(source)
        if len(source_words) <= config.max_length:
            target_words = split(target)
            status = classify_by_length(len(source_words), len(target_words), config)
            if status == FilterStatus.RETAINED:
                source_counts.update(source_words)
                target_counts.update(target_words)
    return pyarrow.table({"counts": [json.dumps([source_counts, target_counts])]})
