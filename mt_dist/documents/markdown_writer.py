"""Writes the translated content of a Markdown block with the fewest escapes that are correct.

Whether `*` or `[` is syntax depends on its neighbors, which a translation changes. Text with every
punctuation character escaped, and with HTML tags for emphasis, has only one reading. A simpler
spelling is used if the parser renders it to the same HTML.
"""

import re
import string
from collections.abc import Callable
from functools import partial
from itertools import product

import pyromark
from pyromark import Options
from pyromark.event import BrokenLink

from mt_dist.documents.context import Translations, render_fragment
from mt_dist.documents.inline import InlineText
from mt_dist.documents.tokens import Markup, Role, Token, merge_text

EMPHASIS_TAGS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
INLINE_OPTIONS = (
    Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_MATH
    | Options.ENABLE_HEADING_ATTRIBUTES
)

_PROSE = re.compile(r"(?:[^\W_]|[ ,.;?'\"’%/()-])*+")
# What could start a block, given the markers before the line and the lines around it.
_BLOCK_START = re.compile(r"\A(?:\d+(?=[.)](?: |\Z))|(?=[-+*_=#>~|:`]|\[.\]|\[!))")
_CONTAINER_MARKERS = re.compile(r"\n[> \t]*+")  # of block quotes and lists, after a line break
_LINE_BREAK = re.compile(r"[\r\n]")

escape_syntax = partial(re.compile(r"[\\*_\[\]<`~&$|]").sub, r"\\\g<0>")
_escape_punctuation = partial(re.compile(f"[{re.escape(string.punctuation)}]").sub, r"\\\g<0>")


class InlineWriter:
    def __init__(self, document: str) -> None:
        definitions = pyromark.reference_definitions(document, options=INLINE_OPTIONS)
        self._references = set(map(_normalize_reference, definitions))
        # With the old syntax, a footnote reference needs no definition in the parsed text.
        self._parser = pyromark.Markdown(
            options=INLINE_OPTIONS | Options.ENABLE_OLD_FOOTNOTES,
            broken_link_callback=self._resolve_reference,
        )

    def write_block(
        self, inline: InlineText, block: str, previous_line: str, translations: Translations
    ) -> str:
        """`block` names the element that contains the text, such as `Heading`."""
        tokens = _move_whitespace(inline.get_tokens(translations))
        write = partial(_write_tokens, tokens, translations)
        text = write(str, False)
        if not _PROSE.fullmatch(text):
            expected = self._render_html(write(_escape_punctuation, True), block)
            escapes: list[Callable[[str], str]] = [str, escape_syntax, _escape_punctuation]
            if any(_needs_escapes(x, block) for x in tokens if isinstance(x, str)):
                escapes.remove(str)
            html_choices = [True] if _has_intraword_strikethrough(tokens) else [False, True]
            for uses_html, escape in product(html_choices, escapes):
                if self._render_html(text := write(escape, uses_html), block) == expected:
                    break
        # After a link definition, a quoted line would be its title.
        is_title = self._references and previous_line.strip("> \t\r") and text[:1] in "\"'("
        return f"\\{text}" if is_title else text

    def _render_html(self, text: str, block: str) -> list[str]:
        text = _CONTAINER_MARKERS.sub("\n", text)
        sources = [f"# {text}", f"{text}\n==="] if block == "Heading" else [text]
        return list(map(self._parser.html, sources))

    def _resolve_reference(self, link: BrokenLink) -> tuple[str, str] | None:
        reference = _normalize_reference(link["reference"])
        return (reference, "") if reference in self._references else None


def _needs_escapes(text: str, block: str) -> bool:
    """What parsing the block alone would miss: a bar, and a bracket on which parsers disagree."""
    is_ambiguous = "[^" in text or text.count("[") != text.count("]")
    return is_ambiguous or (block == "TableCell" and "|" in text)


def _has_intraword_strikethrough(tokens: list[Token]) -> bool:
    """Parsers disagree on a `~~` that touches a word outside of it."""
    for index, token in enumerate(tokens):
        if isinstance(token, Markup) and token.tag == "Strikethrough":
            is_opening = token.role is Role.OPEN
            outside = tokens[index - 1 : index] if is_opening else tokens[index + 1 : index + 2]
            if outside and isinstance(text := outside[0], str) and text[-is_opening].isalnum():
                return True
    return False


def _normalize_reference(reference: str) -> str:
    return " ".join(reference.split()).casefold()


def _is_emphasis(token: Token, role: Role) -> bool:
    return isinstance(token, Markup) and token.role is role and token.tag in EMPHASIS_TAGS


def _move_whitespace(tokens: list[Token]) -> list[Token]:
    """Move whitespace out of the ends of emphasis, where it would disable the delimiters."""
    result: list[Token] = []
    for token in tokens:
        if isinstance(token, str):
            token = _LINE_BREAK.sub(" ", token)
            index = len(result)
            while token[0].isspace() and index and _is_emphasis(result[index - 1], Role.OPEN):
                index -= 1
            if index < len(result):
                result.insert(index, " ")
                token = token.lstrip()
            result += [token] if token else []
        elif _is_emphasis(token, Role.CLOSE) and isinstance(text := result[-1], str):
            stripped = text.rstrip()
            result[-1:] = filter(None, [stripped, token, text[len(stripped) :]])
        else:
            result.append(token)
    return merge_text(result)


def _write_tokens(
    tokens: list[Token], translations: Translations, escape: Callable[[str], str], uses_html: bool
) -> str:
    parts, is_line_start = [""], True
    for index, token in enumerate(tokens):
        if isinstance(token, str):
            text = token.lstrip(" \t") if is_line_start else token
            text = escape(text.rstrip(" \t") if index == len(tokens) - 1 else text)
            if is_line_start and escape is not _escape_punctuation:
                text = _BLOCK_START.sub(r"\g<0>\\", text)
            is_line_start = is_line_start and not text
        else:
            text = render_fragment(token.source, translations)
            if uses_html and token.tag in EMPHASIS_TAGS:
                text = f"<{'/' * (token.role is Role.CLOSE)}{EMPHASIS_TAGS[token.tag]}>"
            elif text[:1] in ("`", "$") and parts[-1].endswith(text[0]):
                text = " " + text  # two delimiters that touch would be one
            is_line_start = token.tag == "br" and token.role is Role.BOUNDARY
        parts.append(text)
    return "".join(parts)
