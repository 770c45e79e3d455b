"""Normalized text in which one control code, a mask, replaces each protected span."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import regex

from mt_dist.text.normalize import INVISIBLE_CHARACTER
from mt_dist.text.pipeline.mapped_text import Edit, MappedText, Range
from mt_dist.text.units import Span, SpanKind, TextUnit

WORD, NUMBER, MARKUP, BLOCK = (kind.value for kind in SpanKind)
OPENING_MARKUP = "\x05"  # the first span of a pair
SMALL_INTEGER = "\x06"  # a number that may be an ordinal or a list marker
NUMBERS, INLINE_MARKUP = NUMBER + SMALL_INTEGER, MARKUP + OPENING_MARKUP
MASKS = "\x01-\x06"  # for a character class
MASK = re.compile(f"[{MASKS}]")

_IRREGULAR_WHITESPACE = re.compile(r"\s{2,}|[^\S ]|^ | \Z")
# `str.splitlines` would split at these, but here only LF and CRLF end a line.
_OTHER_LINE_BREAK = re.compile(r"\r(?!\n)|[\v\f\x1c-\x1f\x85\u2028\u2029]")
_POSITIONAL_PLACEHOLDER = re.compile(
    r"(?<!%)(?:%%)*+%[-+#0]?[\d*]*+(?:\.[\d*]++)?[a-zA-Z@]|\{(?:[:!][^{}]*+)?\}"
)

type Parts = tuple[str | Span, ...]  # plain text, and spans of the input unit


class NumberForm(Enum):
    CARDINAL = auto()
    ORDINAL = auto()
    TIME = auto()


class ProtectedSpan(NamedTuple):
    """What the output gets without translation: a span of the unit, or one found in its prose."""

    kind: SpanKind
    parts: Parts
    source_parts: Parts | None = None  # if localization or a glossary changed them
    pair_id: int | str | None = None
    is_opening: bool = False
    form: NumberForm = NumberForm.CARDINAL
    quotation_mark: str = ""  # if the span is one, as the source has it. The model sees it.

    @property
    def text(self) -> str:
        return join_parts(self.parts)

    @property
    def separates_words(self) -> bool:
        """For markup: a symbol does, but a tag may be within a word."""
        is_tag = self.pair_id is not None or self.text[-1:] in ">]}"
        return not (is_tag or self.quotation_mark)

    @property
    def is_positional(self) -> bool:
        """Whether it has a placeholder that takes the next argument: %s or {}, unlike %1$s."""
        text = self.text if self.kind is SpanKind.WORD else ""
        return "://" not in text and bool(_POSITIONAL_PLACEHOLDER.search(text))

    @property
    def mask(self) -> str:
        if self.kind is SpanKind.NUMBER and len(self.text) <= 3 and self.text.isdecimal():
            return SMALL_INTEGER
        return OPENING_MARKUP if self.is_opening and self.kind.value == MARKUP else self.kind.value


class LocatedSpan(NamedTuple):
    start: int
    end: int
    span: ProtectedSpan


class MaskedText:
    """`spans` has one item for each mask of `text`, and `positions` has the offset of that mask."""

    __slots__ = ("mapped", "positions", "spans", "text")

    def __init__(self, mapped: MappedText, spans: Sequence[ProtectedSpan] = ()) -> None:
        self.mapped, self.text, self.spans = mapped, mapped.text, spans
        self.positions = [mask.start() for mask in MASK.finditer(self.text)] if spans else []

    def slice(self, start: int, end: int) -> "MaskedText":
        if (start, end) == (0, len(self.text)):
            return self
        return MaskedText(self.mapped.slice(start, end), self.get_spans(start, end))

    def replace(self, edits: Iterable[tuple[int, int, str | ProtectedSpan]]) -> "MaskedText":
        """`edits` are disjoint and in order. Each discards the spans within its range."""
        text_edits: list[Edit] = []
        spans: list[ProtectedSpan] = []
        offset = 0
        for start, end, replacement in edits:
            spans += self.get_spans(offset, start)
            if isinstance(replacement, ProtectedSpan):
                spans.append(replacement)
                replacement = replacement.mask
            text_edits.append((start, end, replacement))
            offset = end
        if not text_edits:
            return self
        spans += self.get_spans(offset, len(self.text))
        return MaskedText(self.mapped.replace(text_edits), spans)

    def get_spans(self, start: int, end: int) -> Sequence[ProtectedSpan]:
        return self.spans[bisect_left(self.positions, start) : bisect_left(self.positions, end)]

    def locate_spans(self) -> list[LocatedSpan]:
        pairs = zip(self.positions, self.spans, strict=True)
        return [LocatedSpan(position, position + 1, span) for position, span in pairs]

    def unmask(self, is_verbatim: bool = False) -> Iterator[str | Span]:
        """The output for a copy of this text. `is_verbatim` leaves numbers and terms unchanged."""
        offset = 0
        for start, end, span in self.locate_spans():
            yield self.text[offset:start]
            yield from (is_verbatim and span.source_parts) or span.parts
            offset = end
        yield self.text[offset:]


def join_parts(parts: Iterable[str | Span]) -> str:
    return "".join([part if isinstance(part, str) else part.text for part in parts])


def select_disjoint_spans(candidates: list[LocatedSpan]) -> list[LocatedSpan]:
    """Prefer the leftmost, then the longest, then the first in `candidates`."""
    selected: list[LocatedSpan] = []
    for candidate in sorted(candidates, key=lambda x: (x.start, -x.end)):
        if not selected or candidate.start >= selected[-1].end:
            selected.append(candidate)
    return selected


def mask_unit(unit: TextUnit, origin: MappedText | None = None) -> MaskedText:
    """Mask the unit's spans and its structural whitespace, and normalize the rest as in training.

    Ranges map back to `unit.text`, and through `origin` if that is where the text comes from.
    """
    text = unit.text
    mapped = origin or MappedText(text)
    is_regular = text.isprintable() and "  " not in text and text == text.strip()
    if is_regular and not unit.spans and unicodedata.is_normalized("NFC", text):
        return MaskedText(mapped)

    spans, edits, offset = _convert_spans(unit.spans), [], 0
    for (start, end, *_), span in zip(unit.spans, spans, strict=True):
        edits += [*_delete_invisible_characters(text, (offset, start)), (start, end, span.mask)]
        offset = end
    mapped = mapped.replace([*edits, *_delete_invisible_characters(text, (offset, len(text)))])
    if not unicodedata.is_normalized("NFC", mapped.text):
        mapped = mapped.substitute(regex.compile(r"\X"), lambda x: unicodedata.normalize("NFC", x))
    runs = _IRREGULAR_WHITESPACE.finditer(mapped.text)
    return MaskedText(mapped, spans).replace((*run.span(), _mask_whitespace(run)) for run in runs)


def _convert_spans(spans: Sequence[Span]) -> list[ProtectedSpan]:
    last_indices = {span.pair_id: index for index, span in enumerate(spans)} | {None: -1}
    return [
        ProtectedSpan(x.kind, (x,), pair_id=x.pair_id, is_opening=index < last_indices[x.pair_id])
        for index, x in enumerate(spans)
    ]


def _delete_invisible_characters(text: str, bounds: Range) -> Iterator[Edit]:
    return ((*match.span(), "") for match in INVISIBLE_CHARACTER.finditer(text, *bounds))


def _mask_whitespace(run: re.Match[str]) -> str | ProtectedSpan:
    """Indentation, tabs, line breaks and the padding of a table's cells are copied."""
    neighbors = (run.string[offset : offset + 1] for offset in (run.start() - 1, run.end()))
    if "\t" in run[0] or "\n" in run[0] or any(x in ("", "|") for x in neighbors):
        return ProtectedSpan(SpanKind.BLOCK, (_OTHER_LINE_BREAK.sub("", run[0]),))
    return " "
