"""The structure of a document, read with other parsers than those of the adapters."""

from typing import Any

import lxml.etree
import lxml.html
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

COMMONMARK = MarkdownIt("commonmark")
MARKDOWN = (
    MarkdownIt("commonmark")
    .enable(["table", "strikethrough"])
    .use(footnote_plugin, inline=False)
    .use(front_matter_plugin)
)

_TRANSLATED_ATTRIBUTES = {"alt", "lang", "placeholder", "title", "xml:lang"}
_COPIED_TAGS = {"code", "kbd", "pre", "samp", "script", "style", "tt", "var"}
_INLINE_TAGS = {
    *("#comment", "a", "abbr", "acronym", "b", "cite", "code", "del", "em", "i", "img", "kbd"),
    *("q", "samp", "span", "strong", "sub", "sup", "tt", "u", "var"),
}


def read_html_structure(page: str) -> tuple[Any, ...]:
    """The tree of elements, their attributes and their code. Inline siblings may change order."""
    parser = lxml.html.HTMLParser(encoding="utf-8")
    root = lxml.etree.fromstring(page.encode(), parser) if page else None
    return () if root is None else _describe_element(root)


def _describe_element(element: Any) -> tuple[Any, ...]:
    if not isinstance(element.tag, str):
        return "#comment", element.text
    tag = "del" if element.tag == "s" else element.tag
    attributes = [
        (name, "" if name in _TRANSLATED_ATTRIBUTES else value) for name, value in element.items()
    ]
    children = [_describe_element(child) for child in element]
    blocks = [child for child in children if child[0] not in _INLINE_TAGS]
    inline = sorted((child for child in children if child[0] in _INLINE_TAGS), key=repr)
    return tag, attributes, element.text_content() if tag in _COPIED_TAGS else "", blocks, inline
