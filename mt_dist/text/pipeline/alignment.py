"""Word alignment between a segment and its translation, from the model's attention."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import regex

from mt_dist.text.pipeline.mapped_text import Range

MIN_RELATIVE_ATTENTION = 0.6  # of a word in a target range, relative to the best-aligned word
MAX_ARTICLE_LENGTH = 4  # with its leading space, as in " the"

_NUMBER_WORD_OR_MARK = regex.compile(r" ?(?:\d+(?:[.,](?!000)\d+)*|[\p{L}\p{M}_]+|[^ ])")


def split_words(text: str) -> list[str]:
    """Numbers, words and marks, each with its leading space, so that they concatenate to `text`."""
    return _NUMBER_WORD_OR_MARK.findall(text)


def get_word_ranges(words: Sequence[str]) -> list[Range]:
    """Without the leading spaces."""
    ends = accumulate(map(len, words))
    return [(end - len(word.lstrip(" ")), end) for word, end in zip(words, ends, strict=True)]


def map_words_to_tokens(word_ranges: Sequence[Range], token_ranges: Sequence[Range]) -> np.ndarray:
    """[words, tokens + 1]: 1 where a token overlaps a word. The last column is for EOS."""
    words, tokens = np.array(word_ranges).reshape(-1, 2), np.array(token_ranges).reshape(-1, 2)
    # A byte of a character has an empty range at its start.
    token_ends = np.maximum(tokens[:, 1], tokens[:, 0] + 1)
    overlaps = (tokens[:, 0] < words[:, 1:]) & (token_ends > words[:, :1])
    return np.pad(overlaps.astype(float), [(0, 0), (0, 1)])


class Alignment:
    def __init__(self, source_words: list[str], target_words: list[str], weights: np.ndarray):
        """weights [target words, source words] is the attention, summed over their tokens."""
        self.source_words, self.target_words = source_words, target_words
        self._source_ends = list(accumulate(map(len, source_words)))
        source_keys, target_keys = (
            np.array([word.strip().casefold() for word in words])
            for words in (self.source_words, self.target_words)
        )
        is_copy = target_keys[:, None] == source_keys
        weights = weights + (is_copy & (is_copy.sum(0) == 1) & (is_copy.sum(1, keepdims=True) == 1))
        # [target words, source words]. Each row sums to 1.
        self.weights = weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)

    def get_source_index(self, offset: int) -> int:
        """The word that contains the character at `offset`, or the word count at the end."""
        return bisect_right(self._source_ends, offset)

    def find_target_range(self, source_indices: range) -> range:
        """The contiguous target words that best translate those source words."""
        attention_to_range = self.weights[:, source_indices].sum(1)  # [target words]
        threshold = MIN_RELATIVE_ATTENTION * attention_to_range.max()
        # The maximum subarray of the attention above the threshold.
        totals = np.concatenate([[0], np.cumsum(attention_to_range - threshold - 1e-9)])
        end = 1 + int(np.argmax(totals[1:] - np.minimum.accumulate(totals[:-1])))
        start = int(np.argmin(totals[:end]))
        # An article attends to the word that follows it.
        while (
            end - start > len(source_indices)
            and len(self.target_words[start]) <= MAX_ARTICLE_LENGTH
        ):
            start += 1
        return range(start, end)

    def find_target_boundary(self, source_boundary: int) -> int:
        """The gap between target words that the fewest alignment links cross."""
        attention_to_prefix = self.weights[:, :source_boundary].sum(1)
        return int(np.argmax(np.concatenate([[0], np.cumsum(attention_to_prefix - 0.5)])))
