"""Quotation marks within a segment. The model sees them, and restoration checks its output."""

import re
from collections.abc import Sequence

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.character_normalizer import CharacterNormalizer
from mt_dist.text.pipeline.framing import APOSTROPHES, QUOTATION_MARKS, match_marks
from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.masking import MaskedText, ProtectedSpan
from mt_dist.text.units import SpanKind

_ALL_MARKS = "".join(sorted({*QUOTATION_MARKS, *"".join(QUOTATION_MARKS.values())}))
_QUOTATION_MARK = re.compile(rf"[{_ALL_MARKS}](?!(?<=\w[{APOSTROPHES}])\w)")


def count_quotation_marks(text: str) -> int:
    return len(_QUOTATION_MARK.findall(text))


def mask_quotation_marks(
    masked: MaskedText, target: LanguageRules, normalizer: CharacterNormalizer
) -> MaskedText:
    """A pair gets the target's marks. A single mark is copied, as its partner in a frame is."""
    text = masked.text
    if not _QUOTATION_MARK.search(text):
        return masked
    partners = match_marks(text)
    openings = {offset: opening for opening, end in partners.items() for offset in (opening, end)}
    edits = []
    for match in _QUOTATION_MARK.finditer(text):
        mark, offset = match[0], match.start()
        opening = openings.get(offset)
        if opening is None and mark in APOSTROPHES:
            continue
        has_space_before, has_space_after = (
            text[x : x + 1] == " " for x in (offset - 1, offset + 1)
        )
        is_opening = offset == opening
        if opening is None:
            is_opening = mark in "«‹" or (mark not in "»›" and not has_space_after)
        output = mark + " " * has_space_after if is_opening else " " * has_space_before + mark
        if opening is not None and target.quotation_marks and text[opening] not in "'‘":
            output = target.quotation_marks[not is_opening]
        span = ProtectedSpan(
            SpanKind.MARKUP,
            (output,),
            pair_id=None if opening is None else f"quotation {opening}",
            is_opening=is_opening,
            quotation_mark=normalizer.normalize(MappedText(mark)).text,
        )
        edits.append((offset, offset + 1, span))
    return masked.replace(edits)


def find_quotation_marks(words: Sequence[str]) -> list[int]:
    """The indices of the marks in an output's `words`. An apostrophe is none."""
    indices: list[int] = []
    for index, (previous, word, following) in enumerate(
        zip([" ", *words], words, [*words[1:], " "], strict=False)
    ):
        has_open_quotation = len(indices) % 2 == 1
        ends_word = word in APOSTROPHES and previous[-1].isalpha()
        is_apostrophe = ends_word and (following[0].isalpha() or not has_open_quotation)
        if word[-1] in _ALL_MARKS and not is_apostrophe:
            indices.append(index)
    return indices
