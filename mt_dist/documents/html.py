"""HTML pages and fragments, over the WHATWG tokenizer of turbohtml."""

import html
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise

import turbohtml

from mt_dist.documents.context import Context, Editor, Renderer
from mt_dist.documents.html_elements import ElementStack
from mt_dist.documents.inline import InlineText
from mt_dist.documents.tokens import Markup, Role, Token

_PRESCAN_BYTES = 1024  # the part of a page that must contain its <meta charset>
_WHITESPACE = " \t\r\n\f"
_XHTML_EMPTY_RAW_TEXT = re.compile(
    r"(?<=<)(?:iframe|script|style|textarea|title)(?=[^<>]*+(?<=/)>)"
)
_TAG_START = re.compile(r"<(?:/?[A-Za-z])")

escape_text = partial(html.escape, quote=False)


def read_declared_encoding(data: bytes) -> str | None:
    # The final non-ASCII character makes UTF-8 the default, and not windows-1252.
    head = data[:_PRESCAN_BYTES].decode("ascii", "ignore") + "é"
    return turbohtml.parse(head.encode()).encoding


def parse(text: str, context: Context, elements: ElementStack | None = None) -> Renderer:
    """`elements` holds the open elements, if `text` continues an earlier fragment."""
    editor = Editor(text, context)
    run: list[Token] = []
    run_start, first_unit = 0, len(context.units)
    tokens = _read_tokens(text, elements or ElementStack(context))
    for token, end in chain(tokens, [(Markup(Role.BOUNDARY, ""), len(text))]):
        run.append(token)
        if isinstance(token, Markup) and token.role is Role.BOUNDARY:
            render = partial(InlineText(run, context, split_labels=True).render, escape_text)
            if any(isinstance(x, Markup) and not isinstance(x.source, str) for x in run):
                editor.replace(run_start, end, render)  # an attribute may change
            else:
                editor.replace_if_translated(run_start, end, render, first_unit)
            run, run_start, first_unit = [], end, len(context.units)
    return editor


def _read_tokens(text: str, elements: ElementStack) -> Iterator[tuple[Token, int]]:
    """Yield each token with its end offset."""
    masked = text.replace("\r", " ").replace("\n", " ")  # so that a column is an offset
    if "http://www.w3.org/1999/xhtml" in text[:_PRESCAN_BYTES]:
        masked = _XHTML_EMPTY_RAW_TEXT.sub(lambda match: "x" * len(match[0]), masked)
    previous_tag = None
    for token, following in pairwise(chain(turbohtml.tokenize(masked), [None])):
        assert token is not None
        end = following.col if following else len(text)
        source = text[token.col : end]
        if token.type != turbohtml.TokenType.TEXT:
            yield elements.read_markup(token, source), end
        elif role := elements.get_text_role(data := token.data or ""):
            yield Markup(role, source), end
        elif following is None and previous_tag != "title" and (tag := _TAG_START.search(source)):
            # The tokenizer drops a tag that the end of the text interrupts.
            yield data, token.col + tag.start()
            yield Markup(Role.BOUNDARY, source[tag.start() :]), end
        else:
            yield _restore_outer_whitespace(data, source), end
        previous_tag = token.tag


def _restore_outer_whitespace(data: str, source: str) -> str:
    """Undo the masking of the line breaks before and after the text."""
    if not (stripped := source.lstrip(_WHITESPACE)):
        return source
    leading, trailing = source[: -len(stripped)], stripped[len(stripped.rstrip(_WHITESPACE)) :]
    return leading + data[len(leading) : len(data) - len(trailing)] + trailing
