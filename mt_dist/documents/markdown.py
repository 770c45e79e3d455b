"""CommonMark with GitHub's extensions and front matter, over the events of pyromark."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import pyromark
import turbohtml
from pyromark import Options

from mt_dist.documents import html
from mt_dist.documents.context import Context, Editor, Renderer, join_fragments
from mt_dist.documents.html_elements import INLINE_ELEMENTS, ElementStack
from mt_dist.documents.inline import InlineText
from mt_dist.documents.markdown_writer import (
    EMPHASIS_TAGS,
    INLINE_OPTIONS,
    InlineWriter,
    escape_syntax,
)
from mt_dist.documents.tokens import Markup, Role, Token

_OPTIONS = INLINE_OPTIONS | Options.ENABLE_TABLES | Options.ENABLE_TASKLISTS | Options.ENABLE_GFM
# The parser accepts these blocks anywhere, so they apply only at the start of the document.
_FRONT_MATTER_OPTIONS = (
    Options.ENABLE_YAML_STYLE_METADATA_BLOCKS | Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
)
_ATOM_ROLES = {
    "Code": Role.WORD,
    "InlineMath": Role.WORD,
    "DisplayMath": Role.BOUNDARY,
    "FootnoteReference": Role.MARK,
}
_INLINE_EVENTS = {
    *("Text", "InlineHtml", "SoftBreak", "HardBreak", "Link", "Image"),
    *_ATOM_ROLES,
    *EMPHASIS_TAGS,
}
# The lines of static site generators that CommonMark takes for text: ":::tip", "!!! note".
_DIRECTIVE = re.compile(rb":::|(?:!!!|\?\?\?\+?) \w|\{%.*%\}\s*$|\{\{[<%].*[>%]\}\}\s*$", re.M)


class _Event(NamedTuple):
    name: str  # of the event, or of the element that starts or ends
    edge: str | None  # "Start" or "End" of an element
    value: Any
    start: int
    end: int


def parse(text: str, context: Context) -> Renderer:
    text = re.sub(r"\r(?!\n)", "\n", text)  # the parser misses some of these line ends
    data = text.encode()
    body_start = _find_front_matter_end(text)
    body = data[body_start:].decode()
    editor = Editor(data, context)
    reader = _Reader(data[body_start:], context, InlineWriter(body))
    editor.replace(body_start, len(data), reader.editor)
    block = ""
    for is_content, group in groupby(_read_events(body, _OPTIONS), _is_content):
        events = list(group)
        if not is_content:
            block = events[-1].name if events[-1].edge == "Start" else "Item"
        elif block == "HtmlBlock":
            reader.read_html_block([event for event in events if event.name == "Html"])
        elif block != "CodeBlock":
            reader.read_inline_content(events, block)
    return editor


def _find_front_matter_end(text: str) -> int:
    if not text.startswith(("---", "+++")):
        return 0
    first = next(_read_events(text, _FRONT_MATTER_OPTIONS))
    return first.end if first.name == "MetadataBlock" else 0


def _read_events(text: str, options: Options) -> Iterator[_Event]:
    def split_variant(variant: Any) -> tuple[str, Any]:
        return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))

    for event, offsets in pyromark.events_with_range(text, options=options):
        edge, (name, value) = None, split_variant(event)
        if name in ("Start", "End"):
            edge, (name, value) = name, split_variant(value)
        yield _Event(name, edge, value, offsets["start"], offsets["end"])


def _is_content(event: _Event) -> bool:
    return event.name in _INLINE_EVENTS or event.name == "Html"


class _Reader:
    def __init__(self, data: bytes, context: Context, writer: InlineWriter) -> None:
        self.editor = Editor(data, context)
        self._data, self._context, self._writer = data, context, writer
        self._elements = ElementStack(context)  # an HTML element may span several blocks

    def read_html_block(self, events: list[_Event]) -> None:
        lines = events[:1]
        for event in events[1:]:
            if self._data[lines[-1].end : event.start] == b"\r":  # a CRLF line has two events
                lines[-1] = lines[-1]._replace(end=event.end)
            else:
                lines.append(event)
        context, first_unit = self._context, len(self._context.units)
        texts = [self._get_source(line.start, line.end) for line in lines]
        # The markers of the enclosing block quotes and list items.
        prefix = self._get_source(lines[0].end, lines[1].start) if len(lines) > 1 else ""
        # An inline tag starts an HTML block only while it is alone on its line.
        tags = [token.tag for token in turbohtml.tokenize(texts[0].strip())]
        split_index = 1 if len(tags) == 1 and tags[0] in INLINE_ELEMENTS else 0
        parts = "".join(texts[:split_index]), "".join(texts[split_index:])
        render = join_fragments(*(html.parse(part, context, self._elements) for part in parts))
        self.editor.replace_if_translated(
            lines[0].start,
            lines[-1].end,
            lambda translations: re.sub(r"\n(?!\Z)", "\n" + prefix, render(translations)),
            first_unit,
        )

    def read_inline_content(self, events: list[_Event], block: str) -> None:
        first_unit = len(self._context.units)
        content = _InlineReader(self._data, self._context, self._elements.is_copied)
        inline = InlineText(content.read_tokens(events), self._context, split_labels=True)
        start = events[0].start
        if events[0].name == "Text" and self._data[start - 1 : start] == b"\\":
            start -= 1  # an event's range excludes the backslash of an escape
        previous_line = self._get_previous_line(start) if block in ("Heading", "Paragraph") else ""
        render = partial(self._writer.write_block, inline, block, previous_line)
        self.editor.replace_if_translated(start, content.offset, render, first_unit)

    def _get_previous_line(self, offset: int) -> str:
        end = max(0, self._data.rfind(b"\n", 0, offset))
        return self._get_source(self._data.rfind(b"\n", 0, end) + 1, end)

    def _get_source(self, start: int, end: int) -> str:
        return self._data[start:end].decode()


class _InlineReader:
    """Converts the events of one block to tokens. `offset` is the end of the last event read."""

    def __init__(self, data: bytes, context: Context, is_excluded: bool) -> None:
        self.offset = 0
        self._data, self._context = data, context
        self._elements = ElementStack(context, is_excluded)
        self._stack: list[tuple[_Event, Markup, int]] = []  # with the opening's index in `_tokens`
        self._tokens: list[Token] = []

    def read_tokens(self, events: list[_Event]) -> list[Token]:
        is_directive = self._is_directive(events[0])
        for index, event in enumerate(events):
            if event.edge == "Start":
                self._open_element(event)
            elif event.edge == "End":
                self._close_element(event)
            elif event.name in ("SoftBreak", "HardBreak"):
                following = events[index + 1]
                was_directive, is_directive = is_directive, self._is_directive(following)
                self._add_break(event, following, was_directive or is_directive)
            else:
                self._tokens.append(self._read_leaf(event, is_directive))
                self.offset = event.end
        return self._tokens

    def _is_directive(self, event: _Event) -> bool:
        return event.edge != "End" and bool(_DIRECTIVE.match(self._data, event.start))

    def _read_leaf(self, event: _Event, is_directive: bool) -> Token:
        source = self._data[event.start : event.end].decode()
        if event.name == "Text":
            role = Role.WORD if is_directive else self._elements.get_text_role(event.value)
            if role is None:
                return event.value
            is_escaped = event.start > self.offset and self._data[event.start - 1] == ord("\\")
            return Markup(role, "\\" * is_escaped + source)
        if event.name in _ATOM_ROLES:
            return Markup(_ATOM_ROLES[event.name], source)
        # At the start of a line, a comment would begin an HTML block, so it must not move.
        token = next(turbohtml.tokenize(source), None)
        if token is None or token.tag is None or "\n" in source:
            return Markup(Role.BOUNDARY, source)
        return self._elements.read_markup(token, source)

    def _add_break(self, event: _Event, following: _Event, is_kept: bool) -> None:
        """A break that is kept includes the markers that start the next line."""
        is_link_end = following.edge == "End"
        self.offset = self._data.index(b"]", event.end) if is_link_end else following.start
        source = self._data[event.start : self.offset].decode()
        if source.endswith("\\"):
            source, self.offset = source[:-1], self.offset - 1
        is_kept = is_kept or event.name == "HardBreak"
        self._tokens.append(Markup(Role.BOUNDARY, source, "br") if is_kept else " ")

    def _open_element(self, event: _Event) -> None:
        first_two = self._data[event.start : event.start + 2]
        is_double = event.name in ("Strong", "Image") or first_two == b"~~"
        self.offset = event.start + 1 + is_double
        source = self._data[event.start : self.offset].decode()
        opening = Markup(Role.OPEN, source, event.name if event.name in EMPHASIS_TAGS else "a")
        self._stack.append((event, opening, len(self._tokens)))
        self._tokens.append(opening)

    def _close_element(self, event: _Event) -> None:
        start_event, opening, index = self._stack.pop()
        if event.name in EMPHASIS_TAGS:
            self.offset = event.end
            self._tokens.append(Markup(Role.CLOSE, opening.source, opening.tag, opening))
            return
        link_type = start_event.value["link_type"]
        if link_type in ("Autolink", "Email"):
            self.offset = event.end
            self._tokens[index:] = [Markup(Role.WORD, self._data[event.start : event.end].decode())]
            return

        label_end = self._data.index(b"]", self.offset)
        source = self._data[label_end : event.end].decode()
        if link_type in ("Shortcut", "Collapsed"):  # the text is the reference: [text][reference]
            source = f"][{self._data[event.start + len(str(opening.source)) : label_end].decode()}]"
        self.offset = event.end + (len("[]") if link_type == "Collapsed" else 0)
        content = self._tokens[index + 1 :] if event.name == "Image" else []
        if event.name == "Link":
            self._tokens.append(Markup(Role.CLOSE, source, opening.tag, opening))
        elif all(isinstance(token, str) for token in content):
            description = partial(InlineText(content, self._context).render, escape_syntax)
            self._tokens[index:] = [Markup(Role.MARK, join_fragments("![", description, source))]
        else:
            raw = self._data[event.start : label_end].decode()
            self._tokens[index:] = [Markup(Role.MARK, raw + source)]
