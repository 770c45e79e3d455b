"""Detect a corpus whose two sides are the reverse of a parent model's."""

import numpy as np

from mt_dist.config import DataConfig
from mt_dist.data.arrow import load_shards
from mt_dist.data.filtering import get_texts
from mt_dist.storage.cache import CacheEntry
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.tokenizer import Tokenizer

SAMPLE_PAIRS = 500
SAMPLE_CHARACTERS = 500  # per sentence
MIN_COMMON_TOKENS = 10
MIN_RATE_RATIO = 1.5


def has_swapped_sides(text_entry: CacheEntry, tokenizer: Tokenizer, shortlist: Shortlist) -> bool:
    """Whether the parent's most common target words are clearly more frequent in the sources.

    `tokenizer` and `shortlist` are those of the parent's target side.
    """
    dataset = load_shards([text_entry.directory])
    rows = np.linspace(0, len(dataset) - 1, SAMPLE_PAIRS).astype(int)
    # Punctuation and single letters are common in any language.
    words = {x for x in shortlist.common.tolist() if _is_word(tokenizer.decode([x]))}
    counts, rates = [], []
    for texts in get_texts(dataset, rows):
        sentences = tokenizer.encode([text[:SAMPLE_CHARACTERS] for text in texts])
        counts.append(sum(token in words for ids in sentences for token in ids))
        rates.append(counts[-1] / max(1, sum(map(len, sentences))))
    return counts[0] >= MIN_COMMON_TOKENS and rates[0] > MIN_RATE_RATIO * rates[1]


def format_swap_warning(name: str, config: DataConfig) -> str:
    return (
        f"Warning: the sides of {name} look swapped. Its {config.source} side resembles the "
        f"parent model's target language, {config.target}, more than its {config.target} side "
        "does. Check the order of its files, or of data.columns"
    )


def _is_word(piece: str) -> bool:
    return piece.isalpha() and len(piece.encode()) > 1
