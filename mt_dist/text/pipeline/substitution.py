"""Replace each protected span by what the model sees instead: something that it tends to copy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.mapped_text import Edit, MappedText, Range
from mt_dist.text.pipeline.masking import MaskedText, NumberForm, ProtectedSpan, join_parts
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics
from mt_dist.text.special_tokens import PLACEHOLDERS
from mt_dist.text.units import SpanKind

MIN_SUBSTITUTE_NUMBER = 13  # a model often spells out a smaller number
DEFAULT_SUBSTITUTE_NUMBER = 35  # plural, and neither a year, a day nor an hour

_LEADING_DIGITS = re.compile(r"\d*")


@dataclass(frozen=True, eq=False, slots=True)
class Substitution:
    span: ProtectedSpan
    substitute: str  # empty if the model does not see the span
    offset: int  # in `Segment.text`
    source_range: Range  # in the input
    has_space_before: bool
    has_space_after: bool

    @property
    def is_own_substitute(self) -> bool:
        """Whether the model sees the span's own integer."""
        number = get_leading_digits(self.substitute)
        is_time = self.span.form is NumberForm.TIME
        return bool(number) and number == get_leading_digits(self.span.text) and not is_time


class Substituter:
    def __init__(
        self, vocabulary: VocabularyStatistics, rules: LanguageRules, has_placeholders: bool
    ) -> None:
        self._vocabulary, self._rules = vocabulary, rules
        self._placeholders = PLACEHOLDERS if has_placeholders else ""

    def substitute_spans(self, masked: MaskedText) -> tuple[MappedText, list[Substitution]]:
        """The text without masks, with single spaces between its words."""
        text = masked.text
        edits: list[Edit] = []
        substitutions: list[Substitution] = []
        output, offset = "", 0
        substitutes = self.choose_substitutes(masked.spans)
        for (start, end, span), substitute in zip(masked.locate_spans(), substitutes, strict=True):
            output += text[offset:start]
            spaces = text[start - 1 : start] == " ", text[end : end + 1] == " "
            following = text[end : end + 1]
            before = (
                " " if substitute[:1] and not span.quotation_mark and output[-1:].isalnum() else ""
            )
            after = " " if _needs_space_after(span, output + substitute, following) else ""
            if not substitute and following == " " and output[-1:] in ("", " "):
                end += 1
            source_range = masked.mapped.get_original_range(start, start + 1)
            substitutions.append(
                Substitution(span, substitute, len(output + before), source_range, *spaces)
            )
            edits.append((start, end, before + substitute + after))
            output, offset = output + edits[-1][2], end
        return _remove_stranded_spaces(masked.mapped.replace(edits), substitutions)

    def choose_substitutes(self, spans: Sequence[ProtectedSpan]) -> list[str]:
        """A substitute for each span of a sentence, or "" for one that the model does not see."""
        alphabet, frequent = self._vocabulary.alphabet, self._vocabulary.frequent_numbers
        times = [time for time in self._rules.substitute_times if alphabet.issuperset(time)]
        reserved = {get_leading_digits(span.text) for span in spans}
        if any(span.form is NumberForm.TIME for span in spans):
            reserved.update(re.findall(r"\d+", " ".join(times)))
        numbers = [x for x in frequent if int(x) >= MIN_SUBSTITUTE_NUMBER and x not in reserved]
        placeholders = list(self._placeholders)

        def choose_substitute(span: ProtectedSpan) -> str:
            if span.kind is SpanKind.MARKUP:
                return span.quotation_mark
            if span.form is NumberForm.TIME and times:
                return times.pop(0)
            is_ordinal = span.form is NumberForm.ORDINAL
            text = get_leading_digits(span.text) if is_ordinal else span.text
            integer = text if span.kind is SpanKind.NUMBER and text.isdecimal() else ""
            if integer and (integer in frequent or len(integer) == 1):
                number = integer
            elif placeholders and (span.kind is SpanKind.WORD or not numbers):
                return placeholders.pop(0)
            elif numbers:
                number = min(numbers, key=lambda number: _compute_distance(number, integer))
                numbers.remove(number)
            else:
                number = integer
            return self._add_suffix(number, span) if number and alphabet.issuperset(number) else ""

        return list(map(choose_substitute, spans))

    def _add_suffix(self, number: str, span: ProtectedSpan) -> str:
        if span.form is not NumberForm.ORDINAL:
            return number
        source = join_parts(span.source_parts or ())
        is_same_number = get_leading_digits(source) == number
        return source if is_same_number else self._rules.format_ordinal(number)


def get_leading_digits(text: str) -> str:
    return _LEADING_DIGITS.findall(text)[0]


def _needs_space_after(span: ProtectedSpan, preceding: str, following: str) -> bool:
    if span.quotation_mark:  # so that the next word is tokenized as it is after a space
        return span.is_opening and following != " "
    if not (preceding[-1:].isalnum() and following.isalnum()) or span.kind is SpanKind.NUMBER:
        return False
    return span.kind is SpanKind.WORD or span.separates_words


def _remove_stranded_spaces(
    mapped: MappedText, substitutions: list[Substitution]
) -> tuple[MappedText, list[Substitution]]:
    """A hidden span leaves its space before the punctuation that follows it, or at the end."""
    text = mapped.text
    offsets = {
        x.offset - 1
        for x in substitutions
        if not x.substitute and text[x.offset - 1 : x.offset + 1] in (" ", " .", " ,", " )")
    }
    if not offsets:
        return mapped, substitutions
    shifted = [
        replace(x, offset=x.offset - sum(y < x.offset for y in offsets)) for x in substitutions
    ]
    return mapped.replace((offset, offset + 1, "") for offset in sorted(offsets)), shifted


def _compute_distance(number: str, integer: str) -> tuple[bool, int]:
    """A year stands for a year, and a quantity for one of similar size."""
    value = int(integer) if 0 < len(integer) <= 4 else DEFAULT_SUBSTITUTE_NUMBER
    return _is_year(int(number)) != _is_year(value), abs(int(number) - value)


def _is_year(number: int) -> bool:
    return 1500 < number < 2100
