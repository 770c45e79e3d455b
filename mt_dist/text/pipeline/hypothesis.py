"""A model's output for a segment: its cleaned text, and the words that are its substitutes."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mt_dist.text.language_rules import NO_MATCH, LanguageRules
from mt_dist.text.pipeline.alignment import (
    Alignment,
    get_word_ranges,
    map_words_to_tokens,
    split_words,
)
from mt_dist.text.pipeline.mapped_text import MappedText, Range
from mt_dist.text.pipeline.masking import NumberForm
from mt_dist.text.pipeline.output_cleaning import clean_output
from mt_dist.text.pipeline.preprocessing import CLOSING_MARKS_ID, Segment
from mt_dist.text.pipeline.quotations import find_quotation_marks
from mt_dist.text.pipeline.substitution import Substitution, get_leading_digits
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.text.units import SpanKind


class SubstituteMatch(NamedTuple):
    words: range  # of `Hypothesis.words`
    is_final: bool = False  # the words are a valid notation of the span: "third", "3 p.m."


class Hypothesis:
    def __init__(
        self,
        segment: Segment,
        ids: list[int],
        score: float,
        attention: np.ndarray | None,
        tokenizers: Tokenizers,
        rules: LanguageRules,
    ) -> None:
        """`attention` is None unless search recorded it. `rules` are the target language's."""
        self.segment, self.ids, self.score, self.attention = segment, ids, score, attention
        self._tokenizers, self._rules = tokenizers, rules
        self._decoded_text = tokenizers.target.decode_verbatim(ids)
        self._mapped = clean_output(MappedText(self._decoded_text), segment.text, rules)
        self.text = self._mapped.text

        self.matches: dict[Substitution, SubstituteMatch] = {}
        self.dropped: list[Substitution] = []  # they stand for a word, but have no match
        self.markup: list[Substitution] = []  # they go between words
        self.duplicates: set[int] = set()  # indices of the words that repeat a substitute
        self.quotation_marks: list[int] = []  # word indices, if the source has such marks
        self.needs_attention = bool(segment.emphasis_offsets)
        if segment.substitutions:
            self._match_substitutes(segment.substitutions)

    @cached_property
    def words(self) -> list[str]:
        return split_words(self.text)

    @cached_property
    def word_ranges(self) -> list[Range]:
        return get_word_ranges(self.words)

    @cached_property
    def token_map(self) -> np.ndarray:
        """[words, output tokens + 1]: 1 where a token is part of a word."""
        ranges = [self._mapped.get_original_range(*bounds) for bounds in self.word_ranges]
        token_ranges = self._tokenizers.target.get_offsets(self.ids, self._decoded_text)
        return map_words_to_tokens(ranges, token_ranges)

    def align_words(self, attention: np.ndarray) -> Alignment:
        """attention [output tokens + 1, source tokens + 1] includes both EOS."""
        segment, source_words = self.segment, split_words(self.segment.text)
        token_ranges = self._tokenizers.source.get_offsets(segment.ids, segment.text)
        source_map = map_words_to_tokens(get_word_ranges(source_words), token_ranges)
        return Alignment(source_words, self.words, self.token_map @ attention @ source_map.T)

    def find_number_words(self, index: int, item: Substitution) -> range:
        """The word at `index`, with any suffix that `item` replaces too, as in "5th"."""
        suffix = re.compile(_build_suffix_pattern(item, self._rules))
        start, end = self.word_ranges[index]
        match = suffix.match(self.text, end)
        return self._find_words(start, match.end() if match else end) or range(index, index + 1)

    def _match_substitutes(self, items: Sequence[Substitution]) -> None:
        assigned: set[int] = set()
        # Times first, because their digits can equal another substitute.
        for item in sorted(items, key=lambda item: item.span.form is not NumberForm.TIME):
            if item.span.kind is SpanKind.MARKUP or not item.substitute:
                continue
            for match in self._find_matches(item):
                if not assigned.isdisjoint(match.words):
                    continue
                if item not in self.matches:
                    self.matches[item] = match
                    assigned.update(match.words)
                elif not (match.is_final or item.is_own_substitute):
                    self.duplicates.update(match.words)
        self.duplicates -= assigned

        for item in items:
            if item not in self.matches and item.span.pair_id != CLOSING_MARKS_ID:
                is_word = item.substitute and item.span.kind is not SpanKind.MARKUP
                (self.dropped if is_word else self.markup).append(item)
        quote_count = sum(bool(item.span.quotation_mark) for item in self.markup)
        self.quotation_marks = find_quotation_marks(self.words) if quote_count else []
        is_markup_matched = len(self.markup) == quote_count == len(self.quotation_marks)
        self.needs_attention |= bool(self.dropped) or not is_markup_matched

    def _find_matches(self, item: Substitution) -> Iterator[SubstituteMatch]:
        substitute = _build_substitute_pattern(item, self._rules)
        final = _build_final_pattern(item, self._rules)
        for match in re.finditer(f"(?P<final>{final})|{substitute}", self.text):
            if words := self._find_words(*match.span()):
                yield SubstituteMatch(words, match.lastgroup == "final")

    def _find_words(self, start: int, end: int) -> range:
        """Empty unless the range is whole words. The period of "p.m." may end the sentence."""
        if self.text[end - 1 :] == "." and self.segment.text.endswith("."):
            end -= 1
        first, stop = (bisect_left(self.word_ranges, (offset,)) for offset in (start, end))
        ranges = self.word_ranges[first:stop]
        is_whole = ranges and (ranges[0][0], ranges[-1][1]) == (start, end)
        return range(first, stop) if is_whole else range(0)


def _build_substitute_pattern(item: Substitution, rules: LanguageRules) -> str:
    """Matches how a model translates `item.substitute`."""
    numbers = re.findall(r"\d+", item.substitute) or [item.substitute]
    separator = f" ?[.:h{re.escape(rules.time_separator)}] ?"
    return separator.join(numbers) + _build_suffix_pattern(item, rules)


def _build_suffix_pattern(item: Substitution, rules: LanguageRules) -> str:
    span = item.span
    if span.form is NumberForm.ORDINAL:
        return r"[^\W\d]*"
    if span.form is NumberForm.TIME:
        return f"(?: ?(?:{rules.day_period_pattern}))?"
    is_24_hour_time = _get_afternoon_hour(span.text) is not None  # as in "15 p.m."
    return f"(?: ?(?:{rules.afternoon_pattern}))?" if is_24_hour_time else ""


def _build_final_pattern(item: Substitution, rules: LanguageRules) -> str:
    """Matches the other valid notations of the span."""
    span, number = item.span, get_leading_digits(item.span.text)
    if not (item.is_own_substitute and all(isinstance(part, str) for part in span.parts)):
        return NO_MATCH
    if span.form is NumberForm.ORDINAL:
        suffixed = [rf"{number}{re.escape(x)}\b" for x in rules.get_ordinal_suffixes(number)]
        spelled = [rf"(?i:{x})\w*" for x in rules.spelled_ordinals[int(number) - 1 : int(number)]]
        return "|".join(suffixed + spelled)
    hour = _get_afternoon_hour(span.text)
    return rf"{hour}(?:[.:]00)? ?(?:{rules.afternoon_pattern})" if hour else NO_MATCH


def _get_afternoon_hour(text: str) -> int | None:
    """On a 12-hour clock, if `text` is an integer from 13 to 23."""
    return int(text) - 12 if len(text) == 2 and text.isdecimal() and 12 < int(text) < 24 else None
