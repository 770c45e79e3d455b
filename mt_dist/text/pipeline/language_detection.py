"""Recognize text that is in the target language already, by its common words."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mt_dist.text.language_rules import LanguageRules

MIN_TARGET_WORD_FRACTION = 0.15
MIN_TARGET_TO_SOURCE_RATIO = 4
MIN_WORD_COUNT_FOR_ONE_MATCH = 5  # so many words of the source language include a common one

_WORD = re.compile(r"[^\W\d_]+")


class _WordCounts(NamedTuple):
    source: int
    target: int
    total: int

    @property
    def is_target_language(self) -> bool:
        min_count = 1 if self.total >= MIN_WORD_COUNT_FOR_ONE_MATCH else 2
        return self.target >= max(
            min_count,
            MIN_TARGET_TO_SOURCE_RATIO * self.source,
            MIN_TARGET_WORD_FRACTION * self.total,
        )


class TargetLanguageDetector:
    """Detects nothing unless the rules of both languages list common words."""

    def __init__(self, source: LanguageRules, target: LanguageRules) -> None:
        self._source_words = source.common_words - target.common_words
        self._target_words = (
            target.common_words - source.common_words if source.common_words else frozenset()
        )
        letters = set("".join(source.common_words)) - set("".join(target.common_words))
        self._source_letters = {letter for letter in letters if not letter.isascii()}

    def detect(self, sentences: Sequence[str]) -> list[bool]:
        """For each sentence of a line. One that shows neither language follows the whole line."""
        word_lists = [_WORD.findall(sentence.lower()) for sentence in sentences]
        if all(map(self._target_words.isdisjoint, word_lists)):
            return [False] * len(sentences)
        counts = list(map(self._count_words, sentences))
        is_target_line = _WordCounts(*map(sum, zip(*counts, strict=True))).is_target_language
        return [
            x.is_target_language or (is_target_line and x.source <= x.target / 2) for x in counts
        ]

    def _count_words(self, sentence: str) -> _WordCounts:
        words = _WORD.findall(sentence)
        source_count = sum(
            word.lower() in self._source_words
            or (word.islower() and not self._source_letters.isdisjoint(word))  # unlike a name
            for word in words
        )
        target_count = sum(word.lower() in self._target_words for word in words)
        return _WordCounts(source_count, target_count, len(words))
