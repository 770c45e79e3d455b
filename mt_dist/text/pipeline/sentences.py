"""Split text into sentences, in linear time. Mask it first, so that no URL is split."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.masking import (
    INLINE_MARKUP,
    MARKUP,
    NUMBERS,
    OPENING_MARKUP,
    SMALL_INTEGER,
    WORD,
)

MAX_ABBREVIATION_LENGTH = 8
MAX_LOOKAHEAD_LENGTH = 24  # for the marks before a sentence, and its first word
AMBIGUOUS_TERMINALS = ".!?…"  # other scripts' terminals end a sentence wherever they are

_OPENING_MARKS = f" \"'«“‘¿¡([–—-{INLINE_MARKUP}"
_LAST_WORD = re.compile(rf"[\w{WORD}{NUMBERS}]+$")
_FIRST_WORD = re.compile(r"\w*")
_NEXT_ITEM = re.compile(r" (?:[-–—]|[a-z]\)) ")  # a second speaker, or an item of a list


def split_sentences(text: str, rules: LanguageRules) -> Iterator[str]:
    """Yield parts that concatenate to `text`."""
    ambiguous_terminals = AMBIGUOUS_TERMINALS + rules.extra_sentence_terminals
    start, is_cased = 0, not text.islower()
    for boundary in _compile_boundary(ambiguous_terminals).finditer(text):
        if boundary[0][0] not in ambiguous_terminals or _ends_sentence(boundary, rules, is_cased):
            yield text[start : boundary.end()]
            start = boundary.end()
    yield text[start:]


@cache
def _compile_boundary(ambiguous_terminals: str) -> Any:
    terminal = f"[{re.escape(ambiguous_terminals)}]"
    unspaced_start = rf"{OPENING_MARKUP}*+\p{{Lu}}[\p{{L}}'’ ]"  # the "Il" of "clos.Il"
    return regex.compile(
        # The leading character class lets the regex engine skip ahead.
        rf"[\p{{Sentence_Terminal}}{terminal[1:-1]}]"
        rf"(?:(?<!{terminal})(?!(?<=\d.)\d)[\p{{Sentence_Terminal}}\p{{Pe}}\p{{Pf}}{MARKUP}]*+"
        rf"|(?<!{terminal}{{2}}){terminal}*+"
        rf"(?:(?: ?[»”)\]]|[\"'’“{MARKUP}]| {MARKUP}(?= ))*+(?={OPENING_MARKUP}*+ )"
        rf"|(?: ?[»”)]|{MARKUP})*+(?={unspaced_start})))"
    )


def _ends_sentence(boundary: re.Match[str], rules: LanguageRules, is_cased: bool) -> bool:
    text, start, end = boundary.string, boundary.start(), boundary.end()
    next_text = text[end : end + MAX_LOOKAHEAD_LENGTH].lstrip(OPENING_MARKUP)
    next_words = next_text.lstrip(_OPENING_MARKS)
    following = next_words[:1]
    is_detached = next_text[0] == " " or boundary[0][-1] == MARKUP
    if following in ",;:" or not (is_detached or _is_missing_space(text, start, next_text)):
        return False
    is_continued = following.islower() and (is_cased or len(boundary[0]) > 1)
    if is_continued and not _NEXT_ITEM.match(next_text):
        return False
    if boundary[0].rstrip(MARKUP) != ".":
        return True

    last_word = _LAST_WORD.search(text, max(0, start - MAX_ABBREVIATION_LENGTH), start)
    if not last_word:
        return True
    word, preceding = last_word[0], text[last_word.start() - 1 : last_word.start()]
    if word == SMALL_INTEGER or (word.isdecimal() and len(word) <= 3):
        next_word = _FIRST_WORD.findall(next_words)[0].lower()
        return not rules.has_ordinal_period or next_word in rules.common_words
    if len(word) == 1 and word.isalpha() and preceding not in ("'", "’", "°"):
        is_initial = word.isupper() or not is_cased or preceding in (".", "-")  # or as in "e.g."
        if is_initial:
            return False
    return not (
        word.lower() in rules.nonbreaking_prefixes
        or (word.lower() in rules.titles and (word[0].isupper() or not is_cased))
        or (
            word.lower() in rules.numeric_only_prefixes
            and (following in NUMBERS + WORD or following.isdecimal())
        )
        or (word == "etc" and not is_cased)
    )


def _is_missing_space(text: str, mark_index: int, next_text: str) -> bool:
    """True in "clos.Il", "clos.À demain" and "CLOS.IL FAUT", but not in "voir ASP.NET"."""
    previous_text = text[max(0, mark_index - MAX_ABBREVIATION_LENGTH) : mark_index]
    if next_text[1:2] == " ":  # a word of one letter, unlike the "D" of "Ph.D "
        return previous_text[-3:].islower() and previous_text[-3:].isalpha()
    is_upper_case_word = next_text[1:2].isupper()
    return mark_index > 0 and (not is_upper_case_word or (previous_text + next_text[:12]).isupper())
