"""The producer of units for plain lines, which often hold a little HTML, Markdown or BBCode."""

import html
import re
from collections.abc import Iterator
from functools import cache

from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.span_patterns import BRACE_PLACEHOLDER, INLINE_CODE, URL
from mt_dist.text.units import Span, SpanKind, TextUnit

_NAME = r"[\w:.-]++"
_ATTRIBUTES = r"""(?:"[^"<]*+"|[^<>])*+"""
_BLOCK_NAMES = "blockquote|br|dd|div|dt|h[1-6]|hr|li|ol|option|p|table|td|th|title|tr|ul"

_HTML_BLOCK_TAG = rf"</?(?i:{_BLOCK_NAMES})(?![\w:@.-]){_ATTRIBUTES}>"  # <p>, <br/>
_ESCAPED_LINE_BREAK = r"\\[nN](?![a-z]*+[\\.]\w)"  # \n, but not in C:\new\a.txt
_HTML_TAG = rf"</?(?=[A-Za-z]){_NAME}(?:[ /=]{_ATTRIBUTES})?>"  # <a href="x">, </b>
_NUMBERED_TAG = r"</?\d++/?>"  # <1>, </1>
_BBCODE_TAG = r"\[/?(?:[bius]|code|color|quote|size|url)(?:=[^\[\]]*+)?\]"  # [b], [color=red]
_DECLARATION = rf"<[!?]{_ATTRIBUTES}>"  # <!-- comment -->, <?xml?>
_SUBTITLE_STYLE = r"\{\\[^{}]*+\}"  # {\an8}
_FOOTNOTE_REFERENCE = r"\[\^[\w-]++\]"  # [^1]
# In [text](url "title"), the opening tag is "[" and the closing tag is all that follows the text.
_LINK_END = r"""\]\((?:[^\s()]|\([^\s()]*+\))*+(?: "[^"]*+")?\)"""
_LINK_START = rf"!?\[(?=(?:[^\[\]]|\[[^\[\]]*+\])*+{_LINK_END})"
_EMPHASIS = r"(?:\*{1,3}+|~~|_{1,2}+)(?![*~_])"
_DUNDER_NAME = r"(?<!\w)__[a-z]++__"  # __init__
_ENTITY = r"&#?\w{1,32};"

_PATTERNS = {
    "block": f"{_HTML_BLOCK_TAG}|{_ESCAPED_LINE_BREAK}",
    "link_start": _LINK_START,
    "link_end": _LINK_END,
    "tag": f"{_HTML_TAG}|{_NUMBERED_TAG}|{_BBCODE_TAG}",
    "standalone": f"{_DECLARATION}|{_SUBTITLE_STYLE}|{_FOOTNOTE_REFERENCE}",
    "literal": f"{URL}|{INLINE_CODE}|{BRACE_PLACEHOLDER}|{_DUNDER_NAME}",  # holds no markup
    "emphasis_start": rf"(?<![\w*~%.]){_EMPHASIS}(?=[^\s.,;:!?)<])",
    "emphasis_end": rf"(?<=[^\s*~_]){_EMPHASIS}(?!\w)",
    "entity": _ENTITY,
}
_CANDIDATE = re.compile(r"[<\[\]{\\*~&_]")
_TAG_START = re.compile(rf"[<\[](?P<slash>/?)(?P<name>{_NAME})")
_LINK_NAME = "[]"  # equals no `_NAME`


def parse_line(line: str) -> tuple[TextUnit, MappedText]:
    """The unit, and its text with a mapping to `line`. A blank line gives an empty unit."""
    mapped = MappedText("" if line.isspace() and "\n" not in line else line)
    if not _CANDIDATE.search(line):
        return TextUnit(mapped.text), mapped
    mapped = mapped.replace(
        (*match.span(), letter)
        for match in _compile_pattern().finditer(line)
        if match.lastgroup == "entity" and (letter := _decode_letter(match))
    )
    spans = sorted(_find_markup(mapped.text), key=lambda span: span.start)
    return TextUnit(mapped.text, tuple(spans)), mapped


@cache
def _compile_pattern() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()))


def _decode_letter(entity: re.Match[str]) -> str | None:
    """The model must see a letter or an apostrophe, which is part of a word."""
    character, previous = html.unescape(entity[0]), entity.string[entity.start() - 1]
    is_apostrophe = character in ("'", "’") and previous.isalpha()
    return character if character.isalpha() or is_apostrophe else None


def _find_markup(text: str) -> Iterator[Span]:
    """The spans in any order. A tag without a partner has a `pair_id` of its own."""
    open_tags: list[tuple[str, Span]] = []
    open_emphasis: dict[str, Span] = {}
    for match in _compile_pattern().finditer(text):
        group, markup = match.lastgroup, match[0]
        span = Span(*match.span(), SpanKind.MARKUP, markup, pair_id=match.start())
        tag = _TAG_START.match(markup) if group == "tag" else None
        if group == "block":
            yield span._replace(kind=SpanKind.BLOCK, pair_id=None)
        elif group == "entity":  # one for & or < is read as a word, unlike a space or a quote
            kind = SpanKind.WORD if html.unescape(markup)[0] in "&<>" else SpanKind.MARKUP
            yield span._replace(kind=kind, pair_id=None)
        elif group == "standalone" or (tag and markup.endswith(("/>", "/]"))):
            yield span._replace(pair_id=None)
        elif group == "link_start" or (tag and not tag["slash"]):
            open_tags.append((tag["name"] if tag else _LINK_NAME, span))
            yield span
        elif group == "link_end" or tag:
            is_paired = open_tags and open_tags[-1][0] == (tag["name"] if tag else _LINK_NAME)
            yield span._replace(pair_id=open_tags.pop()[1].pair_id) if is_paired else span
        elif group != "literal" and (opening := open_emphasis.pop(markup, None)):
            yield from (opening, span._replace(pair_id=opening.pair_id))
        elif group == "emphasis_start":  # without a partner, it is text, as in *.txt
            open_emphasis[markup] = span
