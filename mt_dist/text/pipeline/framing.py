"""Find what is copied around the sentences of masked text: separators, markers and wrappers."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import regex

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.mapped_text import Range
from mt_dist.text.pipeline.masking import (
    BLOCK,
    MARKUP,
    NUMBERS,
    OPENING_MARKUP,
    WORD,
    MaskedText,
    join_parts,
)

BRACKETS = {"(": ")", "[": "]", "（": "）", "【": "】"}
# Each opening mark, and the marks that close it.
QUOTATION_MARKS = {
    **{'"': '"”', "“": '”"', "„": '“”"', "”": "”", "«": "»", "»": "«", "‹": "›"},
    **{"'": "'’", "‘": "’'", "‚": "‘’", "「": "」", "『": "』", "《": "》"},
}
APOSTROPHES = "'’"
MAX_UNCLOSED_MARK_COUNT = 4  # between the two marks of a pair

_UNDIRECTED_MARKS = APOSTROPHES + '"“'  # the neighbors show whether one opens or closes
_CLOSING_MARKS = BRACKETS | QUOTATION_MARKS
_MARKS = re.escape("".join(sorted({*_CLOSING_MARKS, *"".join(_CLOSING_MARKS.values())})))
_MARK = re.compile(rf"[{_MARKS}](?!(?<=\w[{APOSTROPHES}])\w)")
_BREADCRUMB = r"(?<= )(?:>{1,2}|[›→·•]|::)(?= )"
# The symbols that `SpanFinder` leaves to this module, even if the vocabulary lacks them.
FRAMING_CHARACTER_PATTERN = rf"[|…]|{_BREADCRUMB}"

_SEPARATOR_CANDIDATE = re.compile(rf"[{BLOCK}|…>›→·•:/»{OPENING_MARKUP}]|\.\.\.")
_ELLIPSIS = r"(?:\.{3,}+|…++)"
_SEPARATOR = (
    rf"[{BLOCK}|]|{_BREADCRUMB}|\({_ELLIPSIS}\)|\[{_ELLIPSIS}\]|{_ELLIPSIS}[.!?]*+"
    r"|(?<= )/(?= \p{Lu})"  # Accueil / Produits
    r"|(?<=:) (?=[«“\"„] ?\p{Lu})"  # before direct speech
    rf"|(?<=[\w.!?]{MARKUP}{{1,4}})(?={OPENING_MARKUP}{{1,4}}\p{{Lu}})"  # <a>Oui</a><a>Non</a>
)
_GUILLEMET_SEPARATOR = r"|(?<= )»(?= \p{Lu})"  # Accueil » Produits

_CONTENT = rf"\p{{L}}\p{{N}}\p{{M}}\p{{Sc}}¿¡%°+{WORD}{NUMBERS}"
_LIST_MARKER = (  # a) 1. iv. 2° 3 - [x]
    rf"(?:[{NUMBERS}A-Za-z]|(?<!\(){WORD}|[ivx]{{2,5}}|[IVX]{{2,5}})(?:[.)°/]| [-–—])"
    r"|(?<=\[)[xX]\]|[+%]"
)
_DIRECT_SPEECH_END = re.compile(r'[»”"],(?= )|[,?!] ?[»”](?= )|[,?!]"(?= )')
_SECTION_NUMBER = re.compile(r"\d+(?:\.\d+)+")
_PLAIN_SENTENCE = re.compile(r"[^\W\d_][^\W\d_'’]*+['’ ](?![-–—]).*[^\W_](?: ?[.!?])?")


class Frame(NamedTuple):
    """A sentence is a prefix, then `start` to `end` for the model, then a suffix."""

    start: int
    end: int
    closing_marks: Range | None = None  # a part of the suffix that precedes the final punctuation


def split_at_separators(text: str) -> Iterator[Range]:
    """The ranges between tabs, line breaks, block markup, bars, breadcrumb marks and ellipses."""
    start = 0
    if _SEPARATOR_CANDIDATE.search(text):
        pattern = _SEPARATOR + (_GUILLEMET_SEPARATOR if "»" in text and "«" not in text else "")
        for separator in _compile(pattern).finditer(text):
            yield start, separator.start()
            start = separator.end()
    yield start, len(text)


def find_end_of_direct_speech(sentence: str) -> int | None:
    """The offset after the quotation in: "Non", a-t-il dit. It may start in an earlier sentence."""
    if not (end := _DIRECT_SPEECH_END.search(sentence)):
        return None
    openings = [start for start, x in match_marks(sentence).items() if end.start() <= x < end.end()]
    follows_word = any(map(str.isalnum, sentence[: min(openings, default=0)]))
    return None if follows_word else end.end()


def find_frame(sentence: MaskedText, rules: LanguageRules) -> Frame:
    """Exclude the marks at both ends, except for those with a partner within the sentence."""
    text = sentence.text
    if _PLAIN_SENTENCE.fullmatch(text):
        return Frame(0, len(text))
    start = _skip_prefix(sentence, rules)
    end = max(start, _compile(f"(?r)[^{_CONTENT}]*+").match(text).start())
    partners = match_marks(text) | _match_spans(sentence)
    start = min([start, *(a for a, b in partners.items() if a < start <= b < end)])
    end = max([end, *(b + 1 for a, b in partners.items() if start <= a < end <= b)])

    punctuation = _compile(r" ?[\p{Sentence_Terminal},;:，；：、]++").search(text, end)
    if not punctuation:
        return Frame(start, end)
    has_closing_marks = punctuation.start() > end
    return Frame(
        start, punctuation.end(), (end, punctuation.start()) if has_closing_marks else None
    )


def match_marks(text: str) -> dict[int, int]:
    """The offset of the closing mark, by the offset of each bracket or quote that has one."""
    open_offsets: list[int] = []
    partners: dict[int, int] = {}
    doubtful_opening = None  # of a quotation whose closing mark may be an apostrophe: "States' "
    for match in _MARK.finditer(text):
        mark, offset = match[0], match.start()
        previous, following = text[offset - 1 : offset], text[offset + 1 : offset + 2]
        may_be_apostrophe = mark in APOSTROPHES and previous.isalnum()
        starts_word = (
            mark in _UNDIRECTED_MARKS and previous in f" ([{APOSTROPHES}" and following.isalnum()
        )
        candidates = [] if starts_word else open_offsets[: -MAX_UNCLOSED_MARK_COUNT - 2 : -1]
        for depth, opening in enumerate(candidates, 1):
            if mark in _CLOSING_MARKS[text[opening]]:
                partners[opening] = offset
                doubtful_opening = opening if may_be_apostrophe else doubtful_opening
                del open_offsets[-depth:]
                break
        else:
            if mark in APOSTROPHES and doubtful_opening is not None and not starts_word:
                partners[doubtful_opening] = offset
            elif mark in _CLOSING_MARKS and not may_be_apostrophe:
                open_offsets.append(offset)
                doubtful_opening = None if mark in APOSTROPHES else doubtful_opening
    return partners


def _match_spans(sentence: MaskedText) -> dict[int, int]:
    first_offsets: dict[int | str, int] = {}
    return {
        first_offsets[span.pair_id]: offset
        for offset, _, span in sentence.locate_spans()
        if span.pair_id is not None and first_offsets.setdefault(span.pair_id, offset) < offset
    }


def _skip_prefix(sentence: MaskedText, rules: LanguageRules) -> int:
    text, offset = sentence.text, 0
    while True:
        offset = _compile(f"[^{_CONTENT}]*+").match(text, offset).end()
        if marker := _compile(rf"(?:{_LIST_MARKER})(?= (\w*+))").match(text, offset):
            is_title = marker[0].endswith(".") and marker[0][:-1].lower() in rules.titles
            if is_title or (rules.has_ordinal_period and marker[1].lower() in rules.months):
                return offset
            offset = marker.end()
        elif _is_section_number(sentence, offset):
            offset += 1
        else:
            return offset


def _is_section_number(sentence: MaskedText, offset: int) -> bool:
    """As in "2.1 Budget", but not in "2.1 millions"."""
    following = sentence.text[offset + 1 : offset + 3]
    is_heading = following.startswith(" ") and not (following.islower() or following[-1] in "%°")
    spans = sentence.get_spans(offset, offset + 1) if is_heading else []
    return any(_SECTION_NUMBER.fullmatch(join_parts(span.source_parts or ())) for span in spans)


@cache
def _compile(pattern: str) -> Any:
    """On first use, because most lines need none of these patterns."""
    return regex.compile(pattern)
