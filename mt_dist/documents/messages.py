"""One message of a PO, JSON or XLIFF file. Its translation formats with the same arguments."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

from pyicumessageformat import Parser

from mt_dist.documents import placeholders
from mt_dist.documents.context import (
    Context,
    Fragment,
    Renderer,
    Translations,
    join_fragments,
    render_fragment,
)
from mt_dist.documents.inline import InlineText
from mt_dist.documents.limits import MAX_INLINE_DEPTH
from mt_dist.documents.tokens import Markup, Role, TagMatcher, Token

ICU_CHOICE = re.compile(r"(?<!\{)\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")
_DOUBLED_APOSTROPHE = re.compile(r"(?<=\w)''(?=[\w{])")  # as Java's MessageFormat requires
_ICU_QUOTING_APOSTROPHE = re.compile(r"'(?=['<]|\Z)")
_FULLWIDTH_FORMS = {ord(character): ord(character) + 0xFEE0 for character in "%{}$@<&|#"}


def parse_message(text: str, context: Context, is_printf: bool = False) -> Renderer:
    """Raises SyntaxError if an ICU plural or select argument is malformed."""
    if not is_printf and ICU_CHOICE.search(text):
        icu_tokens: list[dict[str, str]] = []
        options = {"maximum_depth": MAX_INLINE_DEPTH + 1, "require_other": False}
        Parser(options).parse(text, icu_tokens)
        return _read_icu_message(iter(icu_tokens), context)

    is_printf = is_printf or placeholders.is_printf_format(text)
    pattern = placeholders.PRINTF_MARKUP if is_printf else placeholders.GENERIC_MARKUP
    text, doubled_count = _DOUBLED_APOSTROPHE.subn("'", text)
    tokens = placeholders.read_tokens(text, pattern, tags := TagMatcher())
    placeholders.resolve_unclosed_tags(tags)
    return partial(_write_message, InlineText(tokens, context), pattern, doubled_count > 0)


def _read_icu_message(icu_tokens: Iterator[dict[str, str]], context: Context) -> Renderer:
    """Read up to the end of the message, or up to and including the `}` of a branch."""
    tokens: list[Token] = []
    tags = TagMatcher()
    for token in icu_tokens:
        if token["type"] == "text":
            tokens += placeholders.read_tokens(token["text"], placeholders.ICU_MARKUP, tags)
        elif token["type"] == "hash":
            tokens.append(Markup(Role.NUMBER, "#"))
        elif token["text"] == "{":
            tokens.append(Markup(Role.WORD, _read_icu_argument(icu_tokens, context)))
        else:
            break
    placeholders.resolve_unclosed_tags(tags)
    return partial(_write_message, InlineText(tokens, context), placeholders.ICU_MARKUP, False)


def _read_icu_argument(icu_tokens: Iterator[dict[str, str]], context: Context) -> Renderer:
    fragments: list[Fragment] = ["{"]
    for token in icu_tokens:
        fragments.append(token["text"])
        if token == {"type": "syntax", "text": "{"}:
            fragments += [_read_icu_message(icu_tokens, context), "}"]
        elif token == {"type": "syntax", "text": "}"}:
            break
    return join_fragments(*fragments)


def _write_message(
    inline: InlineText,
    pattern: re.Pattern[str],
    doubles_apostrophes: bool,
    translations: Translations,
) -> str:
    tokens = inline.get_tokens(translations)
    parts = [
        _escape_text(token, pattern, doubles_apostrophes)
        if isinstance(token, str)
        else render_fragment(token.source, translations)
        for token in tokens
    ]
    for index, (token, following) in enumerate(zip_longest(tokens, parts[1:], fillvalue="")):
        part = parts[index]
        if isinstance(token, Markup):
            match = pattern.match(part + following[:2])
            if match and match.end() > len(part) and not following.isspace():
                parts[index] += " "  # or else `$name` and `s` would become `$names`
        elif following.startswith("{") and part.endswith("'") and not doubles_apostrophes:
            parts[index] = part[:-1] + "’"  # in ICU, an ASCII apostrophe would quote the argument
    return "".join(parts)


def _escape_text(text: str, pattern: re.Pattern[str], doubles_apostrophes: bool) -> str:
    """A character that would start markup, and has no escape, takes its fullwidth form."""
    if pattern is placeholders.ICU_MARKUP:
        text = _ICU_QUOTING_APOSTROPHE.sub("’", text).replace("#", "＃")
    elif pattern is placeholders.PRINTF_MARKUP:
        text = text.replace("%", "%%")
    text = pattern.sub(lambda x: x[0] if x[0] == "%%" else x[0].translate(_FULLWIDTH_FORMS), text)
    return text.replace("'", "''") if doubles_apostrophes else text
