"""Find the protected spans of prose, and merge adjacent ones."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

import regex

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline import span_patterns as patterns
from mt_dist.text.pipeline.framing import FRAMING_CHARACTER_PATTERN
from mt_dist.text.pipeline.masking import (
    MASKS,
    LocatedSpan,
    MaskedText,
    NumberForm,
    ProtectedSpan,
    select_disjoint_spans,
)
from mt_dist.text.pipeline.numbers import localize_number, localize_time, parse_roman_prefix
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics
from mt_dist.text.units import SpanKind

_KINDS_WITH_SUBSTITUTE = {SpanKind.WORD, SpanKind.NUMBER}
_COMBINING_MARKS = r"\u0300-\u036f\u0590-\u05c7\u064b-\u065f\u0900-\u0eff\u200c\u200d\ufffd"
_JOINERS = "", "-", "–", " - ", " – ", "/", ":", ".", ","
_FIRST_UNSPACED_SCRIPT = "\u0e00"  # in Thai or Chinese, one rare character is not a rare word
_FIRST_EMOJI = "\u203c"
_DIGITS = re.compile(r"\d+")


class SpanFinder:
    def __init__(
        self,
        vocabulary: VocabularyStatistics,
        variant_pattern: str,
        source: LanguageRules,
        target: LanguageRules,
    ) -> None:
        """`variant_pattern` matches the characters that `CharacterNormalizer` replaces."""
        self._vocabulary, self._variant_pattern = vocabulary, variant_pattern
        self._source, self._target = source, target
        self._letters = {character for character in vocabulary.alphabet if character.isalpha()}
        punctuation = vocabulary.alphabet.intersection(" ,.;:!?'’\"«»()-–")
        # Most lines have no span, and these tests are far cheaper than the search for one.
        self._candidate = re.compile(f"[^{_format_class(self._letters | punctuation)}]")
        roman = f"{source.roman_ordinal_pattern}|{patterns.ROMAN_NUMERAL}"
        self._candidate_sequence = re.compile(
            rf"[-.:;!?][^ ](?<!-\w)|(?=[IVXivx])(?<!\w)(?:{roman})(?!\w)"
        )

    def find_spans(self, masked: MaskedText) -> list[LocatedSpan]:
        """The spans of `masked` and those of its prose, disjoint and in order."""
        text, spans = masked.text, masked.locate_spans()
        if not (self._candidate.search(text) or self._candidate_sequence.search(text)):
            return spans
        for match in self._regex.finditer(text):
            if span := self._convert_match(match):
                spans.append(span)
        if max(text) >= _FIRST_EMOJI:
            emoji = regex.finditer(patterns.EMOJI_PATTERN, text)
            spans += [
                LocatedSpan(x.start(), x.end(), ProtectedSpan(SpanKind.MARKUP, (x[0],)))
                for x in emoji
            ]
        return select_disjoint_spans(spans)

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        source, alphabet = self._source, self._vocabulary.alphabet
        spaced_script_letters = {x for x in self._letters if x < _FIRST_UNSPACED_SCRIPT} | {"a"}
        known_letter = f"[{_format_class(spaced_script_letters)}]"  # the "D" of Dvořák
        not_in_vocabulary = rf"(?![{_format_class(alphabet)}{MASKS}]|{self._variant_pattern})"
        unknown_letter = rf"{not_in_vocabulary}(?:[^\W\d_]|[{_COMBINING_MARKS}])"  # its "ř"
        unit = patterns.build_unit_pattern(source)
        groups = {
            "markup": patterns.MARKUP_PATTERN,
            "word": patterns.build_word_pattern(source),
            "time": rf"(?=\d)(?:{source.time_pattern}|{patterns.COLON_TIME})",
            "identifier": patterns.IDENTIFIER,
            "ordinal": rf"(?<![\w.,])\d++(?:{source.ordinal_suffix_pattern})(?!\w)",
            "roman_ordinal": rf"(?<!\w)(?:{source.roman_ordinal_pattern})(?!\w)",
            "roman_numeral": patterns.ROMAN_NUMERAL,
            "quantity": rf"(?P<number>{patterns.NUMBER_PATTERN})(?: ?(?P<unit>{unit}))?",
            "unknown_word": (  # Dvořák, 東京
                rf"(?:(?<!{known_letter}){known_letter}++)?{unknown_letter}"
                rf"(?:{known_letter}|{unknown_letter})*+"
            ),
            "unknown_symbol": (  # §§
                rf"{not_in_vocabulary}(?!{FRAMING_CHARACTER_PATTERN})"
                r"(?P<repeated>[^\w ]|_)(?P=repeated)*+"
            ),
        }
        alternatives = "|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items())
        return re.compile(f"(?! |(?<=[a-z])[a-z])(?:{alternatives})")  # fails fast in a word

    def _convert_match(self, match: re.Match[str]) -> LocatedSpan | None:
        text, form = match[0], NumberForm.CARDINAL
        match match.lastgroup:
            case "markup" | "unknown_symbol":
                return LocatedSpan(*match.span(), ProtectedSpan(SpanKind.MARKUP, (text,)))
            case "unknown_word" if self._is_known_in_lower_case(text):
                return None
            case "roman_numeral" if self._vocabulary.count_tokens(text) == 1:
                return None
            case "time":
                output, form = localize_time(text, self._target), NumberForm.TIME
            case "ordinal":
                return self._convert_ordinal(match)
            case "roman_ordinal" if self._target.ordinal_suffixes:
                output = self._target.format_ordinal(str(parse_roman_prefix(text)))
                form = NumberForm.ORDINAL
            case "quantity":
                number, unit = match["number"], match["unit"] or ""
                space = text[len(number) : len(text) - len(unit)]
                unit = self._source.units.get(unit, unit)
                output = localize_number(number, self._source, self._target) + space + unit
            case _:
                return LocatedSpan(*match.span(), ProtectedSpan(SpanKind.WORD, (text,)))
        span = ProtectedSpan(SpanKind.NUMBER, (output,), (text,), form=form)
        return LocatedSpan(*match.span(), span)

    def _convert_ordinal(self, match: re.Match[str]) -> LocatedSpan | None:
        """In a date, and into a language without ordinal rules, the model chooses the form."""
        text, (start, end) = match.string, match.span()
        digits = _DIGITS.findall(match[0])[0]
        neighbors = text[max(0, start - 12) : start].split()[-1:] + re.findall(
            r"^ (\w+)", text[end : end + 12]
        )
        if (
            self._target.ordinal_suffixes
            and self._source.months.isdisjoint(map(str.lower, neighbors))
            and not re.compile(self._source.cardinal_context_pattern).match(text, start)
        ):
            output = self._target.format_ordinal(digits)
            span = ProtectedSpan(SpanKind.NUMBER, (output,), (match[0],), form=NumberForm.ORDINAL)
            return LocatedSpan(start, end, span)
        if len(digits) == 1:
            return None
        return LocatedSpan(start, start + len(digits), ProtectedSpan(SpanKind.NUMBER, (digits,)))

    def _is_known_in_lower_case(self, word: str) -> bool:
        """Whether `word` is unknown only by a rare capital, as TRÈS and Être are."""
        lower = word.lower()
        is_common = word.isupper() or self._vocabulary.count_tokens(lower) <= 3
        return is_common and self._vocabulary.alphabet.issuperset(lower)


def merge_adjacent_spans(text: str, spans: list[LocatedSpan]) -> list[LocatedSpan]:
    """Join spans that one substitute can replace, as in 12/03/2020 and {major}.{minor}."""
    groups: list[list[LocatedSpan]] = []
    for index, located in enumerate(spans):
        if 0 < index < len(spans) - 1 and _is_infix(*spans[index - 1 : index + 2]):
            continue
        last = groups[-1][-1] if groups else None
        if last and {last.span.kind, located.span.kind} <= _KINDS_WITH_SUBSTITUTE:
            gap = text[last.end : located.start]
            if last is not spans[index - 1]:
                groups[-1] += [spans[index - 1], located]
                continue
            if gap in _JOINERS or (gap == " " and last.span.kind is SpanKind.WORD):
                joiner = ProtectedSpan(SpanKind.MARKUP, (gap,))
                groups[-1] += [LocatedSpan(last.end, located.start, joiner), located]
                continue
        groups.append([located])
    return [group[0] if len(group) == 1 else _join_spans(group) for group in groups]


def _is_infix(previous: LocatedSpan, middle: LocatedSpan, following: LocatedSpan) -> bool:
    """Whether `middle` is one symbol that joins its neighbors, as in 3×4."""
    is_joined = previous.end == middle.start == following.start - 1
    is_symbol = middle.span.kind is SpanKind.MARKUP and middle.span.pair_id is None
    kinds = {previous.span.kind, following.span.kind}
    return is_symbol and is_joined and kinds <= _KINDS_WITH_SUBSTITUTE


def _join_spans(group: list[LocatedSpan]) -> LocatedSpan:
    spans = [located.span for located in group]
    is_word = any(span.kind is SpanKind.WORD for span in spans)
    joined = ProtectedSpan(
        SpanKind.WORD if is_word else SpanKind.NUMBER,
        tuple(chain.from_iterable(span.parts for span in spans)),
        tuple(chain.from_iterable(span.source_parts or span.parts for span in spans)),
        form=NumberForm.TIME if spans[-1].form is NumberForm.TIME else NumberForm.CARDINAL,
    )
    return LocatedSpan(group[0].start, group[-1].end, joined)


def _format_class(characters: Iterable[str]) -> str:
    return re.escape("".join(sorted(characters)))
