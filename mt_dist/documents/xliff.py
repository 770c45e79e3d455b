"""XLIFF 1.2 and 2. A unit with no translation gets a target that is marked for review."""

import re
from collections.abc import Iterator
from functools import partial
from xml.sax.saxutils import escape

from mt_dist.documents.context import Context, Editor, Renderer, join_fragments
from mt_dist.documents.inline import InlineText
from mt_dist.documents.languages import format_language_tag, is_same_language
from mt_dist.documents.messages import ICU_CHOICE, parse_message
from mt_dist.documents.tokens import Markup, Role, TagMatcher, Token
from mt_dist.documents.xml_tree import (
    Element,
    parse_xml,
    read_declared_encoding,
    set_attributes,
)

__all__ = ["parse", "read_declared_encoding"]

_UNTRANSLATED_STATES = ("new", "needs-translation")  # in version 1, where a target may be a copy
_REVIEW_STATE_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_REVIEW_STATE_2 = {"state": "translated", "subState": "mt-dist:needs-review"}
_CONTAINERS = ("xliff", "file", "body", "group", "unit")
# The codes that are the two ends of one element, and the attributes that link them.
_START_CODES = ("bpt", "bx", "sc", "sm")
_END_CODES = ("ept", "ex", "ec", "em")
_LINK_ATTRIBUTES = ("startRef", "rid", "id")
_ICU_SYNTAX = re.compile(  # `{n, plural, one {`, `} other {`, `}}` and `{name}`
    r"((?:\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,[^{}]*+\{)"
    r"|\}\s*+(?:=\d++|[a-z]++)\s*+\{|\}\s*+\}|\{\w++\})"
)


def parse(text: str, context: Context) -> Renderer:
    root = parse_xml(text.encode(), context)
    if root.name != "xliff":
        raise context.create_error(f"the root element is <{root.name}>, not <xliff>", root.line)
    editor = Editor(root.data, context)
    if root.attributes.get("version", "1").startswith("1"):
        for file in root.find_descendants("file", root.namespace):
            _check_languages(file, ("source-language", "target-language"), editor, context)
    else:
        _check_languages(root, ("srcLang", "trgLang"), editor, context)
    for segment in _find_segments(root, is_translatable=True):
        _add_target(segment, editor, context)
    return editor


def _check_languages(
    element: Element, names: tuple[str, str], editor: Editor, context: Context
) -> None:
    """Reject other languages than the model's, and declare the target if it is missing."""
    if context.languages is None:
        return
    for name, expected in zip(names, context.languages, strict=True):
        if (actual := element.attributes.get(name)) and not is_same_language(actual, expected):
            message = f"{name} is {actual}, but the model is {'-'.join(context.languages)}"
            raise context.create_error(message, element.line)
    if not element.attributes.get(names[1]):
        element.edit_attributes(editor, {names[1]: format_language_tag(context.languages[1])})


def _find_segments(element: Element, is_translatable: bool) -> Iterator[Element]:
    """The translatable <trans-unit> elements of version 1, or <segment> elements of version 2."""
    if "translate" in element.attributes:
        is_translatable = element.attributes["translate"] != "no"
    if element.name in _CONTAINERS:
        for child in element.get_elements():
            if child.namespace == element.namespace:
                yield from _find_segments(child, is_translatable)
    elif element.name in ("trans-unit", "segment") and is_translatable:
        yield element


def _add_target(segment: Element, editor: Editor, context: Context) -> None:
    source = segment.find_child("seg-source") or segment.find_child("source")
    if source is None:
        raise context.create_error(f"<{segment.name}> has no <source>", segment.line)
    target = segment.find_child("target")
    if segment.attributes.get("approved") == "yes" or not source.children:
        return
    is_filled = target and target.get_text().strip()
    if target and is_filled and target.attributes.get("state") not in _UNTRANSLATED_STATES:
        return

    name = f"{source.prefix}target"
    start_tag = target.start_tag if target else f"<{name}>"
    if target and not target.end_tag:
        start_tag = start_tag.removesuffix("/>") + ">"
    if segment.name == "segment":
        segment.edit_attributes(editor, _REVIEW_STATE_2)
    else:
        start_tag = set_attributes(start_tag, _REVIEW_STATE_1)
    if source.attributes.get("space") == "preserve":
        start_tag = set_attributes(start_tag, {"xml:space": "preserve"})
    end_tag = target.end_tag if target and target.end_tag else f"</{name}>"
    fragment = join_fragments(start_tag, _parse_source(source, context), end_tag)
    if target:
        editor.replace(target.start, target.end, fragment)
    else:
        preceding = segment.data[segment.content_start : source.start].decode()
        indentation = preceding[len(preceding.rstrip()) :]
        editor.replace(source.end, source.end, join_fragments(indentation, fragment))


def _parse_source(source: Element, context: Context) -> Renderer:
    if source.get_elements():
        tokens = _read_tokens(source, TagMatcher())
        if ICU_CHOICE.search(source.get_text()):
            tokens = _split_icu_syntax(tokens)
        return partial(InlineText(tokens, context).render, _escape_text)
    try:
        render = parse_message(source.get_text(), context)
    except SyntaxError as error:
        raise context.create_error(f"invalid ICU message: {error}", source.line) from None
    return lambda translations: _escape_text(render(translations))


def _read_tokens(element: Element, codes: TagMatcher) -> Iterator[Token]:
    for previous, child in zip(["", *element.children], element.children, strict=False):
        if isinstance(child, str):
            yield child
            continue
        attributes = child.attributes
        link = next((attributes[name] for name in _LINK_ATTRIBUTES if name in attributes), "")
        is_protected = attributes.get("mtype") == "protected" or attributes.get("translate") == "no"
        if child.name in ("g", "mrk", "pc") and child.end_tag and not is_protected:
            is_segment = attributes.get("mtype") == "seg"
            opening = Markup(Role.BOUNDARY if is_segment else Role.OPEN, child.start_tag)
            yield opening
            yield from _read_tokens(child, codes)
            yield Markup(Role.CLOSE, child.end_tag, opening=opening)
        elif child.name in _START_CODES:
            yield codes.open_tag(link, child.source)
        elif child.name in _END_CODES:
            yield codes.close_tag(link, child.source)
        else:
            yield Markup(_get_code_role(child, previous), child.source)


def _split_icu_syntax(tokens: Iterator[Token]) -> Iterator[Token]:
    """Inline codes interrupt an ICU argument, so its syntax is kept in order as boundaries."""
    for token in tokens:
        for index, part in enumerate(
            _ICU_SYNTAX.split(token) if isinstance(token, str) else [token]
        ):
            yield Markup(Role.BOUNDARY, _escape_text(str(part))) if index % 2 else part


def _get_code_role(code: Element, previous: Element | str) -> Role:
    """A standalone code stands for a word, unless it is a break or is attached to the text."""
    attributes = code.attributes
    is_break = attributes.get("ctype") in ("lb", "pb") or attributes.get("subType") == "xlf:lb"
    if is_break or code.name in ("it", "cp"):
        return Role.BOUNDARY
    is_attached = isinstance(previous, str) and re.fullmatch(r"[\w.,;!?]", previous[-1:])
    return Role.MARK if is_attached else Role.WORD


def _escape_text(text: str) -> str:
    return escape(text, {"\r": "&#13;"})
