"""A model's output for a segment: its cleaned text, and the words that are its substitutes."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.normalize import normalize
from mt_dist.text.pipeline.alignment import (
    Alignment,
    get_word_ranges,
    map_words_to_tokens,
    split_words,
)
from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.masking import NumberForm
from mt_dist.text.pipeline.preprocessing import CLOSING_MARKS_ID, Segment
from mt_dist.text.pipeline.quotations import find_quotation_marks
from mt_dist.text.pipeline.repetition import collapse_repetitions
from mt_dist.text.pipeline.substitution import Substitution, get_leading_digits
from mt_dist.text.special_tokens import PLACEHOLDERS
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.text.units import SpanKind

_REDUNDANT_SPACE = re.compile(r"^ +| +$|(?<=[ (\[]) +| +(?=[)\]])")
_FINAL_PUNCTUATION = re.compile(r" ?[.,;:]+$")
_ABBREVIATION_END = re.compile(r"\.\w\.$")  # a.m.


class Hypothesis:
    def __init__(
        self,
        segment: Segment,
        ids: Sequence[int],
        score: float,
        tokenizers: Tokenizers,
        rules: LanguageRules,
    ) -> None:
        """`rules` are those of the target language."""
        self.segment, self.ids, self.score = segment, ids, score
        self._tokenizers, self._rules = tokenizers, rules
        self._decoded_text = tokenizers.target.decode_verbatim(ids)
        self._mapped = _clean_output(MappedText(self._decoded_text), segment.text, rules)
        self.text = self._mapped.text

        self.word_ranges: dict[int, range] = {}  # of `words`, by index in `segment.substitutions`
        self.dropped: list[int] = []  # the substitutions that stand for a word, but have no range
        self.markup: list[int] = []  # those that go between words
        self.quotation_marks: list[int] = []  # indices into `words`, if the source has any marks
        if segment.substitutions:
            self._find_substitutes()

    @cached_property
    def words(self) -> list[str]:
        return split_words(self.text)

    @property
    def needs_attention(self) -> bool:
        items = [self.segment.substitutions[index] for index in self.markup]
        has_hidden_markup = any(not item.substitute for item in items)
        has_other_marks = len(items) != len(self.quotation_marks)
        return bool(
            self.dropped or self.segment.emphasis_offsets or has_hidden_markup or has_other_marks
        )

    @cached_property
    def token_map(self) -> np.ndarray:
        """[words, output tokens + 1]: 1 where a token is part of a word."""
        ranges = [self._mapped.get_original_range(*x) for x in get_word_ranges(self.words)]
        token_ranges = self._tokenizers.target.get_offsets(self.ids, self._decoded_text)
        return map_words_to_tokens(ranges, token_ranges)

    def align_words(self, attention: np.ndarray) -> Alignment:
        """attention [output tokens + 1, source tokens + 1] includes both EOS."""
        segment, source_words = self.segment, split_words(self.segment.text)
        token_ranges = self._tokenizers.source.get_offsets(segment.ids, segment.text)
        source_map = map_words_to_tokens(get_word_ranges(source_words), token_ranges)
        return Alignment(source_words, self.words, self.token_map @ attention @ source_map.T)

    def _find_substitutes(self) -> None:
        items = self.segment.substitutions
        unassigned = {index: word.strip(" ") for index, word in enumerate(self.words)}
        # Times first, because their digits can equal another substitute.
        for index in sorted(
            range(len(items)), key=lambda x: items[x].span.form is not NumberForm.TIME
        ):
            item = items[index]
            if item.span.pair_id == CLOSING_MARKS_ID:
                continue
            if item.span.kind is SpanKind.MARKUP or not item.substitute:
                self.markup.append(index)
            elif words := next(
                filter(None, (self.match_substitute(item, x) for x in unassigned)), None
            ):
                self.word_ranges[index] = words = range(
                    words.start, next((x for x in words if x not in unassigned), words.stop)
                )
                for word_index in words:
                    del unassigned[word_index]
            else:
                self.dropped.append(index)
        self.markup.sort()
        self.dropped.sort()
        if any(item.span.quotation_mark for item in items):
            self.quotation_marks = find_quotation_marks(self.words)

    def match_substitute(self, item: Substitution, index: int) -> range:
        """The words at `index` that translate the substitute, or an empty range."""
        word, span = self.words[index].strip(" "), item.span
        number = get_leading_digits(item.substitute)
        if span.form is NumberForm.TIME and len(digits := re.findall(r"\d+", item.substitute)) == 2:
            time = rf"{digits[0]} ?[.:h{re.escape(self._rules.time_separator)}] ?{digits[1]}\b"
            return (
                self._match_pattern(rf" ?{time}(?: ?(?:{self._rules.day_period_pattern}))?", index)
                if word.startswith(digits[0])
                else range(0)
            )
        if word == (number or item.substitute):
            return range(index, index + 1 + self.count_suffix_words(item, index))
        if span.form is NumberForm.ORDINAL and number == get_leading_digits(span.text):
            is_match = self._rules.is_spelled_ordinal(word, number)
        else:
            is_match = span.kind is SpanKind.NUMBER and self.matches_12_hour_time(index, span.text)
        return range(index, index + is_match)

    def count_suffix_words(self, item: Substitution, index: int) -> int:
        """How many words after the one at `index` belong to the substitute, but not to its span."""
        span, following = item.span, "".join(self.words[index + 1 : index + 2])
        if span.form is NumberForm.TIME or (
            span.text.isdecimal() and 12 < int(span.text[:3]) <= 24
        ):
            return len(
                self._match_pattern(
                    rf" ?(?=\w\.?m\b)(?:{self._rules.day_period_pattern})", index + 1
                )
            )
        return span.form is NumberForm.ORDINAL and following.isalpha()

    def matches_12_hour_time(self, index: int, number: str) -> bool:
        """Whether `number` is an afternoon hour that the words at `index` give as "3 p.m."."""
        if not (len(number) == 2 and number.isdecimal() and 12 < int(number) <= 24):
            return False
        return bool(
            self._match_pattern(
                rf" ?{int(number) - 12}(?:\.00)? ?(?:{self._rules.day_period_pattern})", index
            )
        )

    def _match_pattern(self, pattern: str, index: int) -> range:
        """The words that `pattern` matches from `index`, without the period of the sentence."""
        text = "".join(self.words[index:])
        match = re.match(pattern, text)
        matched = match[0] if match else ""
        if matched == text and self.segment.text.endswith("."):
            matched = matched.removesuffix(".")
        return range(index, index + len(split_words(matched)))


def _clean_output(output: MappedText, source: str, rules: LanguageRules) -> MappedText:
    """Normalized, without U+FFFD and loops, and with only the placeholders that `source` has."""
    if not output.text.isprintable() or "\ufffd" in output.text:
        output = output.replace(
            (offset, offset + 1, " " if character.isspace() else "")
            for offset, character in enumerate(output.text)
            if character != " "
            and (character == "\ufffd" or not normalize(character))
            and not (character in PLACEHOLDERS and character in source)
        )
    if not unicodedata.is_normalized("NFC", output.text):
        output = output.substitute(re.compile("[^ ]+"), lambda x: unicodedata.normalize("NFC", x))
    output = output.substitute(_REDUNDANT_SPACE, "")
    for pattern, replacement in rules.output_fixes:
        output = output.substitute(re.compile(pattern), replacement)
    output = collapse_repetitions(output, source)
    if not any(x.isalnum() or x in PLACEHOLDERS for x in output.text):  # never drop a segment
        return output.replace([(0, len(output.text), source)])
    return _match_final_punctuation(output, source)


def _match_final_punctuation(output: MappedText, source: str) -> MappedText:
    """A model adds a period to a phrase or a clause, because its training data is sentences."""
    final_mark = source[-1] if source[-1] in ",;:" else ""
    text = output.text
    if not (final_mark or source[-1].isalnum() or source[-1] in PLACEHOLDERS) or (
        final_mark and text.endswith(final_mark)
    ):
        return output
    punctuation = None if _ABBREVIATION_END.search(text) else _FINAL_PUNCTUATION.search(text)
    return output.replace(
        [(punctuation.start() if punctuation else len(text), len(text), final_mark)]
    )
