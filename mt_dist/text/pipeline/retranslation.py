"""Decide whether to translate a segment again in parts, and where to split it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.framing import BRACKETS, match_marks
from mt_dist.text.pipeline.hypothesis import Hypothesis
from mt_dist.text.pipeline.masking import MaskedText
from mt_dist.text.pipeline.span_patterns import format_alternatives

# An output is too short below both of these fractions of its source. Tuned on Europarl's dev set.
MIN_CHARACTER_RATIO, MIN_TOKEN_RATIO = 0.65, 0.75
MIN_LENGTH_GAIN = 1.15  # of the parts, in characters, for them to replace a short output
MIN_PART_WORDS = 3


class Split(NamedTuple):
    offsets: list[int]  # in `Segment.source.text`
    is_required: bool  # otherwise `is_improvement` decides


def plan_split(hypothesis: Hypothesis, rules: LanguageRules) -> Split | None:
    """`rules` are those of the source language."""
    source = hypothesis.segment.source
    if _has_reordered_placeholders(hypothesis):
        return Split(_find_placeholder_boundaries(source), is_required=True)
    if offsets := _find_dropped_brackets(hypothesis):
        return Split(offsets, is_required=True)
    if not (hypothesis.dropped or _is_too_short(hypothesis)):
        return None
    offsets = _find_clause_boundary(source.text, rules)
    return Split(offsets, is_required=False) if offsets else None


def is_improvement(parts: Sequence[Hypothesis], whole: Hypothesis) -> bool:
    """Whether `parts` are clearly longer than `whole`, or drop fewer of its spans."""
    if sum(len(part.dropped) for part in parts) < len(whole.dropped):
        return True
    return sum(len(part.text) for part in parts) >= MIN_LENGTH_GAIN * len(whole.text)


def _is_too_short(hypothesis: Hypothesis) -> bool:
    segment = hypothesis.segment
    has_few_tokens = len(hypothesis.ids) < MIN_TOKEN_RATIO * len(segment.ids)
    return has_few_tokens and len(hypothesis.text) < MIN_CHARACTER_RATIO * len(segment.text)


def _has_reordered_placeholders(hypothesis: Hypothesis) -> bool:
    """A dropped placeholder counts, because attention may put it anywhere."""
    items = hypothesis.segment.substitutions
    matches = [hypothesis.matches.get(item) for item in items if item.span.is_positional]
    return any(not (a and b and a.words.start < b.words.start) for a, b in pairwise(matches))


def _find_placeholder_boundaries(source: MaskedText) -> list[int]:
    """Between each two placeholders: before the word that precedes the second, if there is one."""
    offsets = [start for start, _, span in source.locate_spans() if span.is_positional]
    return [
        max(source.text.rfind(" ", first, second - 1), first + 1)
        for first, second in pairwise(offsets)
    ]


def _find_dropped_brackets(hypothesis: Hypothesis) -> list[int]:
    """Around each outermost pair of brackets, of a type that the output has too few of."""
    text = hypothesis.segment.source.text
    if not any(map(text.__contains__, BRACKETS)):
        return []
    dropped = [
        pair[0]
        for pair in BRACKETS.items()
        if any(hypothesis.text.count(mark) < text.count(mark) for mark in pair)
    ]
    offsets = [0]
    for start, end in sorted(match_marks(text).items()):
        if text[start] in dropped and start >= offsets[-1]:
            offsets += [start, end + 1]
    return offsets[1:]


def _find_clause_boundary(text: str, rules: LanguageRules) -> list[int]:
    """The offset nearest to the middle: after punctuation, or else before a conjunction."""
    for pattern in (
        r"(?<=[,;:]) |(?<=[，；])| (?=[-–—] )",
        rf" (?={format_alternatives(rules.conjunctions)}\b)",
    ):
        offsets = [
            match.start()
            for match in re.finditer(pattern, text)
            if min(len(text[: match.start()].split()), len(text[match.start() :].split()))
            >= MIN_PART_WORDS
        ]
        if offsets:
            return [min(offsets, key=lambda offset: abs(offset - len(text) / 2))]
    return []
