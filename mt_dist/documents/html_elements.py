"""The stack of open HTML elements, which decides the role of each tag and what is copied."""

import html
from collections import Counter
from functools import partial
from typing import NamedTuple

import turbohtml

from mt_dist.documents.context import Context, Editor, Fragment, join_fragments
from mt_dist.documents.inline import InlineText
from mt_dist.documents.languages import format_language_tag, is_same_language
from mt_dist.documents.tokens import Markup, Role

_INLINE_CODE = {"code", "kbd", "samp", "tt", "var"}
INLINE_ELEMENTS = _INLINE_CODE | {
    *("a", "abbr", "acronym", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font"),
    *("i", "img", "ins", "mark", "nobr", "q", "s", "small", "span", "strike", "strong", "sub"),
    *("sup", "time", "u", "wbr"),
}
_CODE_ELEMENTS = _INLINE_CODE | {
    *("iframe", "listing", "math", "noembed", "noframes", "plaintext", "pre", "script", "style"),
    *("svg", "textarea", "xmp"),
}
_FOREIGN_ELEMENTS = ("math", "svg")  # inline, with content that is not HTML
_VOID_ELEMENTS = {
    *("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param"),
    *("source", "track", "wbr"),
}
_ENDS_PARAGRAPH = {
    *("address", "article", "aside", "blockquote", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main"),
    *("nav", "ol", "p", "pre", "section", "table", "td", "th", "tr", "ul"),
}
_ENDS_SIBLING = {  # the elements whose omitted end tag a start tag implies
    "body": ("head",),
    "dd": ("dd", "dt"),
    "dt": ("dd", "dt"),
    "li": ("li",),
    "option": ("option",),
    "td": ("td", "th"),
    "th": ("td", "th"),
    "tr": ("td", "th", "tr"),
}
_TEXT_ATTRIBUTES = ("alt", "title", "placeholder")
_LANGUAGE_ATTRIBUTES = ("lang", "xml:lang")


class _Element(NamedTuple):
    opening: Markup
    block_tag: str = ""  # of this element, or of its nearest ancestor that is not inline
    is_code: bool = False
    is_excluded: bool = False  # by `translate="no"`, `notranslate` or another language
    is_script: bool = False  # a superscript or a subscript


class ElementStack:
    def __init__(self, context: Context, is_excluded: bool = False) -> None:
        self._context = context
        self._elements = [_Element(Markup(Role.BOUNDARY, ""), is_excluded=is_excluded)]
        self._tag_counts: Counter[str] = Counter()

    @property
    def is_copied(self) -> bool:
        return self._elements[-1].is_code or self._elements[-1].is_excluded

    def get_text_role(self, text: str) -> Role | None:
        """The role of `text` at the current position if it is copied, or else None."""
        if self.is_copied:
            return Role.WORD
        is_mark = self._elements[-1].is_script and not any(map(str.isalpha, text))
        return Role.MARK if is_mark else None

    def read_markup(self, token: turbohtml.Token, source: str) -> Markup:
        """Update the stack with a token that is not text."""
        if token.tag is None:
            return Markup(Role.MARK, source)
        if token.type == turbohtml.TokenType.START_TAG:
            return self._open_element(token.tag, token, source)
        if not self._tag_counts[token.tag]:
            return Markup(Role.BOUNDARY, source)
        opening = self._pop_elements(token.tag)
        if opening.role is Role.BOUNDARY:
            return Markup(Role.BOUNDARY, source)
        return Markup(Role.CLOSE, source, token.tag, opening)

    def _open_element(self, tag: str, token: turbohtml.Token, source: str) -> Markup:
        if tag in _ENDS_PARAGRAPH and self._elements[-1].block_tag == "p":
            self._pop_elements("p")
        while self._elements[-1].block_tag in _ENDS_SIBLING.get(tag, ()):
            self._pop_elements(self._elements[-1].block_tag)

        parent, attributes = self._elements[-1], dict(token.attrs or ())
        is_excluded = self._is_excluded(tag, attributes)
        is_foreign = any(self._tag_counts[name] for name in _FOREIGN_ELEMENTS)
        is_inline = tag in INLINE_ELEMENTS or tag in _FOREIGN_ELEMENTS or is_foreign
        fragment = source if is_excluded else self._edit_attributes(tag, attributes, source)
        if tag in _VOID_ELEMENTS or token.self_closing:
            return Markup(Role.MARK if is_inline else Role.BOUNDARY, fragment)

        opening = Markup(Role.OPEN if is_inline else Role.BOUNDARY, fragment, tag)
        element = _Element(
            opening,
            block_tag=parent.block_tag if is_inline else tag,
            is_code=parent.is_code or tag in _CODE_ELEMENTS,
            is_excluded=is_excluded,
            is_script=parent.is_script or tag in ("sub", "sup"),
        )
        self._elements.append(element)
        self._tag_counts[tag] += 1
        return opening

    def _pop_elements(self, tag: str) -> Markup:
        """Pop up to and including the innermost `tag`, and return its start tag."""
        while True:
            opening = self._elements.pop().opening
            self._tag_counts[opening.tag] -= 1
            if opening.tag == tag:
                return opening

    def _is_excluded(self, tag: str, attributes: dict[str, str]) -> bool:
        translate = attributes.get("translate", "inherit").lower()
        if translate == "no" or "notranslate" in attributes.get("class", "").split():
            return True
        if translate in ("yes", ""):
            return False
        # Templates often declare the wrong language for the whole page.
        language, languages = attributes.get("lang"), self._context.languages
        if language and languages and tag not in ("html", "body"):
            return self._elements[-1].is_excluded or not is_same_language(language, languages[0])
        return self._elements[-1].is_excluded

    def _edit_attributes(self, tag: str, attributes: dict[str, str], source: str) -> Fragment:
        languages = self._context.languages
        editable = _TEXT_ATTRIBUTES + (_LANGUAGE_ATTRIBUTES if languages else ())
        names = [name for name in editable if attributes.get(name)]
        if not names:
            return source
        editor, ranges = Editor(source, self._context), _locate_attributes(tag, source)
        for name in names:
            if languages and name in _LANGUAGE_ATTRIBUTES:
                editor.replace(*ranges[name], f'{name}="{format_language_tag(languages[1])}"')
            else:
                first_unit = len(self._context.units)
                value = partial(InlineText([attributes[name]], self._context).render, _escape_value)
                fragment = join_fragments(f'{name}="', value, '"')
                editor.replace_if_translated(*ranges[name], fragment, first_unit)
        return editor


def _locate_attributes(tag: str, source: str) -> dict[str, tuple[int, int]]:
    """The range of each `name="value"` in a start tag."""
    # The parser ignores tags such as <td> out of context, and counts CRLF as one character.
    masked = "<" + "x" * len(tag) + source[1 + len(tag) :].replace("\r", " ")
    location = turbohtml.parse_fragment(masked, source_locations=True).children[0].source_location
    assert location is not None
    return {name: (span.start_offset, span.end_offset) for name, span in location.attrs.items()}


def _escape_value(text: str) -> str:
    """A bar would end the cell of a Markdown table that contains the tag."""
    return html.escape(text, quote=False).replace('"', "&quot;").replace("|", "&#124;")
