"""TMX, the exchange format of translation memories, which OPUS and ParaCrawl also publish."""

from collections.abc import Iterator
from pathlib import Path

from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.data.readers.xml_stream import get_text, iterate_elements
from mt_dist.errors import InputError
from mt_dist.text.languages import find_language
from mt_dist.text.tables import Row

# These contain the formatting codes of the original document, not its text.
NATIVE_CODE_TAGS = ("bpt", "ept", "it", "ph", "ut")
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def read_tmx(path: Path, options: ReadOptions) -> Iterator[Row]:
    """A unit that lacks a language has an empty side."""
    has_pair, segments = False, {}
    for number, unit in enumerate(iterate_elements(path, "tu"), 1):
        segments = {
            variant.get(_XML_LANG) or variant.get("lang", ""): segment  # `lang` is TMX 1.1
            for variant in unit.iterchildren("{*}tuv")
            for segment in variant.iterchildren("{*}seg")
        }
        source, target = (
            get_text(segments[match], path, NATIVE_CODE_TAGS)
            if (match := find_language(code, segments, f"{path}, unit {number}"))
            else ""
            for code in (options.source, options.target)
        )
        has_pair = has_pair or bool(source and target)
        yield number, source, target
    if not has_pair:
        raise InputError(
            f"{path} has no unit with both {options.source} and {options.target}; the last has "
            f"{', '.join(segments) or 'no language'}. Set {options.languages_option}"
        )
