"""The entries of a gettext catalog, as polib parses them, with their ranges in the text."""

import codecs
import re
from itertools import accumulate
from typing import Any, NamedTuple

import polib

from mt_dist.documents.context import Context

_STRING_LINE = re.compile(r'([^"]*?) *+("(?:[^"\\]|\\.)*+")')
# polib keeps these as they are. An escaped backslash matches too, so that it starts none.
_NUMERIC_ESCAPES = re.compile(r"\\\\|((?:\\(?:a|[0-3]?[0-7]{1,2}|x[\dA-Fa-f]{2}))++)")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Entry(NamedTuple):
    line: int
    is_header: bool
    sources: list[str]  # msgid, and any msgid_plural
    translations: list[str]
    flags: list[str]
    flags_offset: int  # after `#,`, or where that line belongs if there are no flags
    msgstr_range: tuple[int, int]  # of all msgstr lines, without the last line end

    @property
    def is_filled(self) -> bool:
        return any(self.translations)


class _ParserInput(str):
    """Lines for polib, which would open a string that names a file, and split one at U+2028."""

    lines: list[str]

    def splitlines(self, keepends: bool = False) -> list[str]:
        return self.lines


class _Catalog(polib.POFile):
    def find(self, *arguments: Any, **options: Any) -> None:
        """Keeps the header among the entries: the parser removes it if it is found."""


def read_entries(text: str, context: Context) -> list[Entry]:
    """The entries that are not obsolete."""
    raw_lines = text.split("\n")
    offsets = [0, *accumulate(len(line) + 1 for line in raw_lines)]
    lines = [_normalize_line(line, number, context) for number, line in enumerate(raw_lines, 1)]
    source = _ParserInput()
    source.lines = [*lines, 'msgid ""', 'msgstr ""']  # so that an incomplete entry fails
    try:
        catalog = polib.pofile(source, encoding="utf-8", klass=_Catalog)
    except OSError as error:
        number = min(int(re.findall(r"line (\d+)", str(error))[-1]), len(lines))
        raise context.create_error("invalid PO: a keyword is missing or unknown", number) from None

    entries = []
    msgid_indices = [index for index, line in enumerate(lines) if line.startswith('msgid "')]
    for parsed, index in zip(catalog[:-1], msgid_indices, strict=True):
        first, last = _find_msgstr_lines(lines, index)
        flags_index = _find_flags_line(raw_lines, index)
        marker, _, flags = raw_lines[flags_index].partition(",")
        has_flags = marker.strip() == "#"
        entry = Entry(
            line=index + 1,
            is_header=not parsed.msgid and parsed.msgctxt is None,
            sources=[parsed.msgid, parsed.msgid_plural][: 1 + bool(parsed.msgid_plural)],
            translations=[parsed.msgstr, *parsed.msgstr_plural.values()],
            flags=[flag.strip() for flag in flags.split(",") if has_flags],
            flags_offset=offsets[flags_index] + has_flags * (len(marker) + 1),
            msgstr_range=(offsets[first], offsets[last] + len(raw_lines[last].rstrip())),
        )
        entries.append(entry)
    return entries


def format_field(keyword: str, value: str, newline: str) -> str:
    """A value of several lines starts with an empty string, as gettext writes it."""
    parts = _LINE.findall(value)
    strings = [f'"{polib.escape(part)}"' for part in (parts if len(parts) == 1 else ["", *parts])]
    return f"{keyword} {newline.join(strings)}"


def _normalize_line(line: str, number: int, context: Context) -> str:
    """The spelling that polib expects. A comment becomes blank: polib rejects some valid ones."""
    if not (line := line.strip()) or line.startswith("#"):
        return ""
    if not (match := _STRING_LINE.fullmatch(line)):
        raise context.create_error("invalid PO: expected one quoted string", number)
    return f"{match[1].strip()} {_NUMERIC_ESCAPES.sub(_decode_escapes, match[2])}".lstrip()


def _decode_escapes(match: re.Match[str]) -> str:
    if match[1] is None:
        return match[0]
    data = codecs.decode(match[1], "unicode-escape").encode("latin-1")
    return str(polib.escape(data.decode(errors="replace")))


def _find_msgstr_lines(lines: list[str], msgid_index: int) -> tuple[int, int]:
    first = msgid_index
    while not lines[first].startswith("msgstr"):
        first += 1
    last = first
    for index in range(first, len(lines)):
        if lines[index].startswith(("msgstr", '"')):
            last = index
        elif lines[index]:
            break
    return first, last


def _find_flags_line(raw_lines: list[str], msgid_index: int) -> int:
    """The index of the entry's `#,` line, or else of the line before which it belongs."""
    result = msgid_index
    for index in reversed(range(msgid_index)):
        line = raw_lines[index].strip()
        if line.startswith("#,") and line[2:].strip():
            return index
        if line.startswith(("msgstr", "#~")):
            break
        if line.startswith(("msgctxt", "#|")):
            result = index
    return result
