"""The paragraphs of WordprocessingML.

Word splits a sentence into runs at any edit. Adjacent runs with equal properties are merged. The
most frequent properties are the paragraph's plain text, and any others are an inline element.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple
from xml.sax.saxutils import escape

from mt_dist.documents.context import (
    Context,
    Editor,
    Fragment,
    Translations,
    join_fragments,
    render_fragment,
)
from mt_dist.documents.inline import InlineText
from mt_dist.documents.tokens import Markup, Role, Token
from mt_dist.documents.xml_tree import Element

_CONTAINERS = {
    "bdo",
    "customXml",
    "dir",
    "fldSimple",
    "hyperlink",
    "ins",
    "moveTo",
    "sdt",
    "smartTag",
}
_CACHED_STATE = ("lastRenderedPageBreak", "proofErr")  # Word computes these again
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": ""}
_ROLES = {
    **dict.fromkeys(("br", "cr", "ptab", "tab"), Role.BOUNDARY),
    **dict.fromkeys(("sym", "oMath"), Role.WORD),
}
_FORMATTING = "rPr"  # the tag of a pair whose opening has the run properties as its source


class _Text(NamedTuple):
    text: str
    properties: str  # the XML of <w:rPr>


def edit_paragraphs(root: Element, editor: Editor, context: Context) -> None:
    _ParagraphReader(root.namespace, context).edit_descendants(root, editor)


class _ParagraphReader:
    def __init__(self, namespace: str, context: Context) -> None:
        self._namespace, self._context = namespace, context

    def edit_descendants(self, element: Element, editor: Editor) -> None:
        for paragraph in element.find_descendants("p", self._namespace):
            first_unit = len(self._context.units)
            items = list(_pair_fields(self._read_container(paragraph)))
            lengths: Counter[str] = Counter()
            for item in items:
                if isinstance(item, _Text):
                    lengths[item.properties] += len(item.text)
            properties = max(lengths, key=lengths.__getitem__, default="")
            inline = InlineText(_convert_runs(items, properties), self._context)
            render = partial(_write_runs, inline, paragraph.prefix, properties)
            start = _find_properties_end(paragraph)
            editor.replace_if_translated(start, paragraph.content_end, render, first_unit)

    def _read_container(self, container: Element) -> Iterator[_Text | Markup]:
        for child in container.get_elements():
            if child.name == "r" and child.namespace == self._namespace:
                yield from self._read_run(child)
            elif child.name in _CONTAINERS and child.end_tag:
                start_tag, content, end_tag = _split_container(child)
                yield (opening := Markup(Role.OPEN, start_tag))
                yield from self._read_container(content)
                yield Markup(Role.CLOSE, end_tag, opening=opening)
            elif child.name not in _CACHED_STATE and not child.name.endswith("Pr"):
                role = _ROLES.get(child.name, Role.MARK)
                is_range_end = child.name.endswith(("Start", "End"))  # such as of a bookmark
                yield Markup(role, self._copy_element(child), is_positional=is_range_end)

    def _read_run(self, run: Element) -> Iterator[_Text | Markup]:
        properties = element.source if (element := run.find_child("rPr")) else ""
        for child in run.get_elements():
            if child.name == "t" or child.name in _CHARACTERS:
                yield _Text(_CHARACTERS.get(child.name, child.get_text()), properties)
            elif child.name not in ("rPr", *_CACHED_STATE):
                content = self._copy_element(child)
                source = join_fragments(run.start_tag, properties, content, run.end_tag)
                tag = child.attributes.get("fldCharType", "")
                yield Markup(_ROLES.get(child.name, Role.MARK), source, tag)

    def _copy_element(self, element: Element) -> Fragment:
        """The element's source, in which the paragraphs of a text box are translated."""
        if not element.children:
            return element.source
        editor = Editor(element.data, self._context, element.start, element.end)
        self.edit_descendants(element, editor)
        return editor


def _find_properties_end(container: Element) -> int:
    """Properties such as <w:pPr> come first, and no text may precede them."""
    ends = [child.end for child in container.get_elements() if child.name.endswith("Pr")]
    return max(ends, default=container.content_start)


def _split_container(container: Element) -> tuple[str, Element, str]:
    """The XML before the runs, the element whose children they are, and the XML after them."""
    content = container.find_child("sdtContent")
    content = content if content and content.end_tag else container
    before = container.data[container.start : _find_properties_end(content)]
    after = container.data[content.content_end : container.end]
    return before.decode(), content, after.decode()


def _pair_fields(items: Iterator[_Text | Markup]) -> Iterator[_Text | Markup]:
    """A field is `begin`, instructions, `separate`, a result and `end`, and becomes a pair.

    Its instructions are part of the opening, so that no text moves between them.
    """
    openings: list[Markup] = []
    instructions: list[Fragment] | None = None  # of `openings[-1]`, while they are being read
    for item in items:
        if isinstance(item, _Text) or item.role in (Role.OPEN, Role.CLOSE):
            instructions = None
            yield item
        elif item.tag == "begin":
            instructions = [item.source]
            openings.append(Markup(Role.OPEN, partial(_render_fragments, instructions)))
            yield openings[-1]
        elif item.tag == "end":
            instructions = None
            yield Markup(Role.CLOSE, item.source, opening=openings.pop() if openings else None)
        elif instructions is not None:
            instructions.append(item.source)
            instructions = None if item.tag == "separate" else instructions
        else:
            yield Markup(Role.BOUNDARY, item.source) if item.tag else item


def _render_fragments(fragments: list[Fragment], translations: Translations) -> str:
    return join_fragments(*fragments)(translations)


def _convert_runs(items: list[_Text | Markup], plain_properties: str) -> Iterator[Token]:
    for properties, group in groupby(items, lambda x: isinstance(x, _Text) and x.properties):
        tokens = [item.text if isinstance(item, _Text) else item for item in group]
        if isinstance(properties, str) and properties != plain_properties:
            opening = Markup(Role.OPEN, properties, _FORMATTING)
            tokens = [opening, *tokens, Markup(Role.CLOSE, "", _FORMATTING, opening)]
        yield from tokens


def _write_runs(
    inline: InlineText, prefix: str, plain_properties: str, translations: Translations
) -> str:
    parts, properties = [], plain_properties
    for token in inline.get_tokens(translations):
        if isinstance(token, str):
            text = f'<{prefix}t xml:space="preserve">{escape(token)}</{prefix}t>'
            parts.append(f"<{prefix}r>{properties}{text}</{prefix}r>")
        elif token.tag == _FORMATTING:
            properties = str(token.source) if token.role is Role.OPEN else plain_properties
        else:
            parts.append(render_fragment(token.source, translations))
    return "".join(parts)
