"""WMT's test sets: SGML until 2020, with a file for each side, and XML since 2021."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mt_dist.config.encoding import Encoding
from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.data.readers.xml_decoding import FORBIDDEN_CHARACTER_MARK
from mt_dist.data.readers.xml_stream import get_text, iterate_elements
from mt_dist.errors import InputError
from mt_dist.text.languages import find_language
from mt_dist.text.lines import check_line_length, open_binary, read_lines
from mt_dist.text.tables import Row

Role = Literal["src", "ref", "hyp"]

_SGML_TAG = re.compile(r"<(/?(?:seg|doc))\b([^<>]*)>", re.IGNORECASE)
_SGML_ID = re.compile(r"""\b(?:doc)?id\s*=\s*["']?([^"'\s]*)""", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,30};")


class IdentifiedLine(NamedTuple):
    identifier: str  # document/segment, or empty for plain text
    text: str


def read_sgml_segments(path: Path, encoding: Encoding) -> Iterator[IdentifiedLine]:
    """WMT's files leave `&` and `<` unescaped, so an XML or HTML parser would lose text."""
    document_id, segment_id, text, is_document_open = "", "", None, False
    for number, line in enumerate(read_lines(path, encoding), 1):
        position = 0
        for tag in _SGML_TAG.finditer(line):
            name = tag[1].lower()
            if (text is None) == (name == "/seg"):
                raise InputError(f"{path}, line {number}: unbalanced <seg> before <{name}>")
            identifier = match[1] if (match := _SGML_ID.search(tag[2])) else ""
            if text is not None:
                text += line[position : tag.start()]
                unescaped = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
                yield IdentifiedLine(f"{document_id}/{segment_id}", unescaped.strip())
                text = None
            elif name == "seg":
                segment_id, text, position = identifier, "", tag.end()
            else:
                document_id, is_document_open = identifier, name == "doc"
        if text is not None:
            text += line[position:] + " "
            check_line_length(text, f"{path}, line {number}")
    if text is not None or is_document_open:
        raise InputError(f"{path} is truncated: a <seg> or a <doc> is not closed")


def read_xml_segments(path: Path, role: Role) -> Iterator[IdentifiedLine]:
    """Of several references, the first. IWSLT's files have one side, directly under <doc>."""
    for document in _iterate_documents(path):
        has_roles = bool(list(document.iterchildren("src", "ref", "hyp")))
        sides = document.findall(role) if has_roles else [document]
        if role == "hyp" and len(sides) > 1:
            raise InputError(f"{path} has the translations of several systems: give each a file")
        for side in sides[:1]:
            for segment_id, text in _read_texts(side, path).items():
                document_id = document.get("id") or document.get("docid", "")
                yield IdentifiedLine(f"{document_id}/{segment_id}", text)


def read_xml_pairs(path: Path, options: ReadOptions) -> Iterator[Row]:
    """Each document's first side in each language. A segment without a translation is skipped."""
    row_count = 0
    for document in _iterate_documents(path):
        sides: dict[str, Any] = {}
        for side in document.iterchildren("src", "ref"):
            sides.setdefault(side.get("lang", ""), side)
        codes = [find_language(code, sides, str(path)) for code in (options.source, options.target)]
        sources, targets = (_read_texts(sides[code], path) if code else {} for code in codes)
        for segment_id, source in sources.items():
            if targets.get(segment_id):
                row_count += 1
                yield row_count, source, targets[segment_id]
    if row_count == 0:
        raise InputError(
            f"{path} has no <doc> with a <src> and a <ref> in {options.source} and "
            f"{options.target}. Set {options.languages_option}, or name two files as SOURCE::TARGET"
        )


def _iterate_documents(path: Path) -> Iterator[Any]:
    """Test suites are not part of the test set."""
    with open_binary(path) as stream:
        documents = iterate_elements(stream, str(path), "doc")
        yield from (document for document in documents if "testsuite" not in document.attrib)


def _read_texts(side: Any, path: Path) -> dict[str, str]:
    texts = {}
    for number, segment in enumerate(side.iter("seg"), 1):
        if (segment_id := segment.get("id", str(number))) in texts:
            raise InputError(f"{path}, line {segment.sourceline}: duplicate id {segment_id}")
        texts[segment_id] = get_text(segment, str(path)).strip()
        if FORBIDDEN_CHARACTER_MARK in texts[segment_id]:
            raise InputError(
                f"{path}, line {segment.sourceline}: a control character that XML does not allow"
            )
    return texts
