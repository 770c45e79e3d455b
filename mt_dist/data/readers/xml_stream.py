"""Stream the elements of an XML file, with no entity expansion and no network access."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from lxml import etree

from mt_dist.data.readers.xml_decoding import decode_xml
from mt_dist.errors import InputError
from mt_dist.text.lines import check_line_length

MAX_ELEMENT_BYTES = 16 << 20


def iterate_elements(stream: io.BufferedIOBase, name: str, tag: str) -> Iterator[Any]:
    """Yield each complete `tag` element, and then free it. The file declares its own encoding."""
    parser = etree.XMLPullParser(
        tag=f"{{*}}{tag}",
        encoding="utf-8",
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    buffered_bytes = 0
    try:
        for data in map(str.encode, decode_xml(stream, name)):
            parser.feed(data)
            _raise_logged_error(parser, name)
            buffered_bytes += len(data)
            for _, element in parser.read_events():
                yield element
                _free_element(element)
                buffered_bytes = 0
            if buffered_bytes > MAX_ELEMENT_BYTES:
                raise InputError(
                    f"{name} has no complete <{tag}> element within the limit of "
                    f"{MAX_ELEMENT_BYTES:,} bytes"
                )
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{name} is not valid XML: {error.msg}") from None


def get_text(
    element: Any, name: str, replace_child: Callable[[Any], str | None] = lambda _: None
) -> str:
    """The text of `element` and its descendants, except where `replace_child` returns a string."""
    parts = [element.text or ""]
    for child in element:
        if child.tag is etree.Entity:
            raise InputError(
                f"{name}, line {element.sourceline}: the entity {child.text} is not expanded. "
                "Replace it with its text"
            )
        replacement = replace_child(child)
        parts.append(get_text(child, name, replace_child) if replacement is None else replacement)
        parts.append(child.tail or "")
    check_line_length(text := "".join(parts), f"{name}, line {element.sourceline}")
    return text


def _raise_logged_error(parser: Any, name: str) -> None:
    """lxml only logs an undefined entity or namespace prefix, and fails later without the cause."""
    for error in parser.feed_error_log.filter_from_errors():
        if error.type != etree.ErrorTypes.WAR_UNDECLARED_ENTITY:  # an unread DTD may declare it
            raise InputError(f"{name}, line {error.line}: not valid XML: {error.message}")


def _free_element(element: Any) -> None:
    element.clear()
    for node in [element, *element.iterancestors()][:-1]:
        while node.getprevious() is not None:
            del node.getparent()[0]
