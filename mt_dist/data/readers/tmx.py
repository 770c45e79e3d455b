"""TMX, the exchange format of translation memories, which OPUS and ParaCrawl also publish."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.data.readers.xml_decoding import FORBIDDEN_CHARACTER_MARK
from mt_dist.data.readers.xml_stream import get_text, iterate_elements
from mt_dist.errors import InputError
from mt_dist.text.languages import find_language
from mt_dist.text.lines import open_binary
from mt_dist.text.tables import MalformedRow, Row

# These contain the formatting codes of the original document, not its text.
NATIVE_CODE_TAGS = ("bpt", "ept", "it", "ph", "ut")
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# Line, page and column breaks and tabs: as a `type`, and as code in HTML, Office XML, RTF or C
_BREAK_TYPE = re.compile(r"(?:x-)?(?:[lpc]b|br|tab|(?:line-?)?break|newline)", re.IGNORECASE)
_BREAK_CODE = re.compile(
    r"</?(?:\w+:)?(?:br|cr|tab|line-break|hr|p|div|li|t[dhr])[\s/>]|\\(?:line|par|page|tab|[nrt])\b"
    r"|\A\s+\Z",
    re.IGNORECASE,
)


def read_tmx(path: Path, options: ReadOptions) -> Iterator[Row | MalformedRow]:
    with open_binary(path) as stream:
        yield from parse_tmx(stream, str(path), options)


def parse_tmx(
    stream: io.BufferedIOBase, name: str, options: ReadOptions
) -> Iterator[Row | MalformedRow]:
    """A unit that lacks a language has an empty side."""
    has_pair, segments = False, {}
    for number, unit in enumerate(iterate_elements(stream, name, "tu"), 1):
        location = f"{name}, unit {number}"
        segments = {
            variant.get(_XML_LANG) or variant.get("lang", ""): segment  # `lang` is TMX 1.1
            for variant in unit.iterchildren("{*}tuv")
            for segment in variant.iterchildren("{*}seg")
        }
        source, target = (
            get_text(segments[match], name, _replace_native_code)
            if (match := find_language(code, segments, location))
            else ""
            for code in (options.source, options.target)
        )
        has_pair = has_pair or bool(source and target)
        if FORBIDDEN_CHARACTER_MARK in source + target:
            yield MalformedRow(number, f"{location}: a control character that XML does not allow")
        else:
            yield number, source, target
    if not has_pair:
        raise InputError(
            f"{name} has no unit with both {options.source} and {options.target}; the last has "
            f"{', '.join(segments) or 'no language'}. Set {options.languages_option}"
        )


def _replace_native_code(element: Any) -> str | None:
    """A space for a code that separates words, nothing for another code, and None for text."""
    if etree.QName(element).localname not in NATIVE_CODE_TAGS:
        return None
    code_type, code = element.get("type", ""), element.text or ""
    return " " if _BREAK_TYPE.fullmatch(code_type) or _BREAK_CODE.search(code) else ""
