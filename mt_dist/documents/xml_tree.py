"""XML as a tree with byte offsets, over expat. No entity is expanded and nothing is fetched."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from mt_dist.documents.context import Context, Editor
from mt_dist.documents.limits import MAX_DEPTH

_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*?encoding\s*=\s*["']([\w.-]++)""")
# These two read only start tags that expat has accepted.
_START_TAG = re.compile(rb"""<([^\s/>]++)(?:"[^"]*+"|'[^']*+'|[^>])*+>""")
_ATTRIBUTE = re.compile(r"""\s([^\s=]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")


@dataclass(eq=False, slots=True)
class Element:
    data: bytes  # the whole document
    namespace: str
    name: str
    attributes: dict[str, str]  # by local name
    line: int
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: "list[Element | str]" = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.data[self.start : self.end].decode()

    @property
    def start_tag(self) -> str:
        return self.data[self.start : self.content_start].decode()

    @property
    def end_tag(self) -> str:
        """Empty for an element such as `<x/>`."""
        return self.data[self.content_end : self.end].decode()

    @property
    def prefix(self) -> str:
        """`w:` for `<w:p>`."""
        match = _START_TAG.match(self.data, self.start)
        assert match is not None
        return match[1].decode().removesuffix(self.name)

    def get_elements(self) -> "list[Element]":
        return [child for child in self.children if isinstance(child, Element)]

    def find_child(self, name: str) -> "Element | None":
        """The first child with this name in the element's own namespace."""
        children = (x for x in self.get_elements() if x.namespace == self.namespace)
        return next((child for child in children if child.name == name), None)

    def find_descendants(self, name: str, namespace: str) -> "Iterator[Element]":
        """The outermost matches, in document order."""
        for child in self.get_elements():
            if child.name == name and child.namespace == namespace:
                yield child
            else:
                yield from child.find_descendants(name, namespace)

    def get_text(self) -> str:
        return "".join(x if isinstance(x, str) else x.get_text() for x in self.children)

    def edit_attributes(self, editor: Editor, values: dict[str, str]) -> None:
        editor.replace(self.start, self.content_start, set_attributes(self.start_tag, values))


def read_declared_encoding(data: bytes) -> str | None:
    match = _DECLARED_ENCODING.match(data)
    return match[1].decode() if match else None


def set_attributes(start_tag: str, values: dict[str, str]) -> str:
    """Replace or append attributes. `values` need no escaping, and the rest keeps its bytes."""
    missing = dict(values)

    def replace_value(match: re.Match[str]) -> str:
        value = missing.pop(match[1], None)
        return match[0] if value is None else f'{match[0].removesuffix(match[2])}"{value}"'

    start_tag = _ATTRIBUTE.sub(replace_value, start_tag)
    end = "/>" if start_tag.endswith("/>") else ">"
    added = "".join(f' {name}="{value}"' for name, value in missing.items())
    return start_tag.removesuffix(end) + added + end


def parse_xml(data: bytes, context: Context) -> Element:
    """`data` is UTF-8, whatever it declares."""
    parser = expat.ParserCreate("utf-8", namespace_separator=" ")
    parser.buffer_text = True
    stack = [document := Element(data, "", "", {}, 0, 0, 0)]

    def start_element(qualified_name: str, attributes: dict[str, str]) -> None:
        line, start = parser.CurrentLineNumber, parser.CurrentByteIndex
        if len(stack) > MAX_DEPTH:
            raise context.create_error(f"nested deeper than the limit of {MAX_DEPTH} levels", line)
        tag = _START_TAG.match(data, start)
        assert tag is not None
        namespace, _, name = qualified_name.rpartition(" ")
        attributes = {key.rpartition(" ")[2]: value for key, value in attributes.items()}
        element = Element(data, sys.intern(namespace), name, attributes, line, start, tag.end())
        stack[-1].children.append(element)
        stack.append(element)

    def end_element(_: str) -> None:
        element = stack.pop()
        if data.endswith(b"/>", 0, element.content_start):
            element.content_end = element.end = element.content_start
        else:
            element.content_end = parser.CurrentByteIndex
            element.end = data.index(b">", element.content_end) + 1

    def reject_entity(name: str, *_: object) -> None:
        message = f"the entity &{name}; is not expanded. Replace it with its text"
        raise context.create_error(message, parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
    parser.CharacterDataHandler = lambda text: stack[-1].children.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = reject_entity
    parser.specified_attributes = True  # defaults from a DTD would be copied into every element
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in data:
        raise context.create_error("invalid XML: not UTF-8 text")
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        message = f"invalid XML: {expat.ErrorString(error.code)}"
        raise context.create_error(message, error.lineno) from None
    return document.get_elements()[0]
