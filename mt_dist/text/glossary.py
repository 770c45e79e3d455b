"""Terms with a required translation."""

import codecs
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from mt_dist.config.encoding import Encoding
from mt_dist.config.validation import expand_path
from mt_dist.errors import InputError
from mt_dist.text.lines import get_format_suffix, open_binary, read_bytes
from mt_dist.text.normalize import normalize
from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.masking import (
    INLINE_MARKUP,
    LocatedSpan,
    MaskedText,
    ProtectedSpan,
    select_disjoint_spans,
)
from mt_dist.text.units import SpanKind

type GlossarySource = Glossary | Mapping[str, str] | str | os.PathLike[str]

_LETTERS = r"[^\Wʼ\u0e00-\u0eff\u3040-\u9fff]+"  # unspaced scripts go by character
_WORD = re.compile(rf"{_LETTERS}(?:[-‐‑]{_LETTERS})*|\S")
_MARKUP = re.compile(f"[{INLINE_MARKUP}]")
_CANONICAL_FORMS = str.maketrans(
    {"’": "'", "ʼ": "'", "´": "'", "‐": "-", "‑": "-", "œ": "oe", "æ": "ae", "ß": "ss"}
)


class Glossary:
    """A term matches whole words. One in lower case matches in any case."""

    def __init__(
        self,
        source: Mapping[str, str] | str | os.PathLike[str],
        languages: tuple[str, str] | None = None,
    ) -> None:
        """`source` is the entries, or their file. A header row may name the two `languages`."""
        entries = (
            source if isinstance(source, Mapping) else _read_entries(expand_path(source), languages)
        )
        # The canonical form and the translation of each term, by its folded words.
        self._entries: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
        self._prefixes: set[tuple[str, ...]] = set()
        for term, translation in entries.items():
            if not all(isinstance(text, str) and normalize(text) for text in (term, translation)):
                raise InputError(f"glossary entry {term!r}: both sides must be non-empty strings")
            words = list(map(_get_canonical_form, _WORD.findall(normalize(term))))
            key = tuple(map(_fold, words))
            self._entries[key].append((" ".join(words), normalize(translation)))
            self._prefixes.update(key[: end + 1] for end in range(len(key)))

    def find_terms(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, the end and the translation of every match. Matches may overlap."""
        matches = list(_WORD.finditer(text))
        words = [_get_canonical_form(match[0]) for match in matches]
        keys = list(map(_fold, words))
        for first in range(len(words)):
            for end in range(first + 1, len(words) + 1):
                if (key := tuple(keys[first:end])) not in self._prefixes:
                    break
                if translation := self._look_up(key, " ".join(words[first:end])):
                    yield matches[first].start(), matches[end - 1].end(), translation

    def _look_up(self, key: tuple[str, ...], text: str) -> str | None:
        entries = self._entries.get(key, [])
        for term, translation in sorted(entries, key=lambda x: (x[0] != text, x[0].islower())):
            if not _matches_spelling(term, text):
                continue
            if text.isupper() and not term.isupper():
                return translation.upper()
            is_capitalized = text[0].isupper() and term.islower() and translation.islower()
            return translation[0].upper() + translation[1:] if is_capitalized else translation
        return None


def add_terms(
    glossaries: Sequence[Glossary], masked: MaskedText, spans: list[LocatedSpan]
) -> list[LocatedSpan]:
    """`spans` and the longest terms, in order. The first glossary has priority.

    A term replaces the spans of prose that it contains. Markup within it moves to its sides.
    """
    is_inside_span = bytearray(len(masked.text) + 1)
    for start, end, _ in spans:
        is_inside_span[start + 1 : end] = b"\1" * (end - start - 1)
    prose, terms = MappedText(masked.text).substitute(_MARKUP, ""), []
    for glossary in glossaries:
        for prose_start, prose_end, translation in glossary.find_terms(prose.text):
            start, end = prose.get_original_range(prose_start, prose_end)
            if not (is_inside_span[start] or is_inside_span[end]):
                term = prose.text[prose_start:prose_end]
                terms.append(
                    LocatedSpan(start, end, ProtectedSpan(SpanKind.WORD, (translation,), (term,)))
                )

    result = []
    for start, end, span in select_disjoint_spans(terms + spans):
        markup = masked.get_spans(start, end) if end - start > 1 else []
        before = list(takewhile(lambda x: x.is_opening, markup))
        result += [LocatedSpan(start, start, x) for x in before]
        result.append(LocatedSpan(start, end, span))
        result += [LocatedSpan(end, end, x) for x in markup[len(before) :]]
    return result


def _get_canonical_form(word: str) -> str:
    if word.isascii():
        return word
    canonical = word.replace("Œ", "Oe").replace("Æ", "Ae").translate(_CANONICAL_FORMS)
    return unicodedata.normalize("NFKC", canonical.upper() if word.isupper() else canonical)


def _fold(text: str) -> str:
    """In lower case, without accents."""
    letters = unicodedata.normalize("NFD", text.casefold())
    return letters if letters.isascii() else re.sub("[\u0300-\u036f]", "", letters)


def _matches_spelling(term: str, text: str) -> bool:
    """Both fold to the same text. A capital may lack its accent, as in "Etat"."""
    ignores_case = term.islower() or text.isupper()
    return all(
        (ignores_case or a.isupper() == b.isupper())
        and (a.casefold() == b.casefold() or any(x.isupper() and x.isascii() for x in (a, b)))
        for a, b in zip(term, text, strict=False)
    )


def _read_entries(path: Path, languages: tuple[str, str] | None) -> dict[str, str]:
    # Imported here, so that start-up without a glossary file does not pay for it.
    from mt_dist.text.tables import MalformedRow, TableOptions, read_csv, read_tsv

    with open_binary(path) as stream:
        is_utf16 = read_bytes(stream, str(path))[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = Encoding("utf-16" if is_utf16 else "utf-8", option="")
    options = TableOptions("source", "target", encoding, ("1", "2"), "", is_term_list=True)
    read_table = read_csv if get_format_suffix(path) == ".csv" else read_tsv
    entries: dict[str, str] = {}
    column_step = 1
    for row in read_table(path, options):
        cells = () if isinstance(row, MalformedRow) else (normalize(row[1]), normalize(row[2]))
        if cells == ("", ""):
            continue
        if not (cells and all(cells)):
            raise InputError(
                f"{path}, line {row[0]}: expected a term and its translation, in two columns"
            )
        codes = tuple(cell.lower() for cell in cells)
        if not entries and languages and languages in (codes, codes[::-1]):
            column_step = 1 if codes == languages else -1
            continue
        term, translation = cells[::column_step]
        if entries.setdefault(term, translation) != translation:
            raise InputError(f"{path}, line {row[0]}: {term!r} already has a translation")
    return entries
