"""The placeholders, inline tags and layout within the text of a software message."""

import re

from mt_dist.documents.tokens import Markup, Role, TagMatcher, Token

_PRINTF_TEMPLATE = (  # %s, %-5.2f, %1$s, %(name)s, %<PRIu64>
    r"%(?:\d++\$|\([^()]*+\))?[-+#0'{flags}]*+(?:\*(?:\d++\$)?|\d*+)(?:\.(?:\*(?:\d++\$)?|\d*+))?"
    r"(?:<PRI\w++>|(?:hh|ll|[hlLqjzt])?[a-zA-Z]|@)"
)
# Unless the message is known to be a printf format, "50 % des votes" has no conversion `% d`.
_CONVERSION = _PRINTF_TEMPLATE.format(flags="")
_URL = r"\b(?:https?|ftp)://(?:[.,;:!?]*+(?:[^\s<>\"'«»(){}.,;:!?]|\{\w*+\}))++"
_NAMED_PLACEHOLDER = (  # %1, {name}, {{name}}, ${name}, $name, $t(key), @:key, &amp;
    r"%\d++|'\{[^{}]*+\}'|[$%#]?\{(?:[^{}]|\{[^{}]*+\})*+\}|\$t\([^()]*+\)|\$[A-Za-z_]\w*+\$?"
    r"|@:\w++(?:\.\w++)*+|&#?\w++;"
)
_TAG = r"(?P<tag><(?P<slash>/?)(?P<name>\w[\w:-]*+)(?:\s[^<>]*+)?/?>)"
_LAYOUT = (  # terminal colors, line breaks, tabs, bars, columns and stray braces
    r"(?<! ) *+(?:(?:\x1b\[[\d;]*+m|[\0-\x1f\x7f-\x9f\u2028\u2029|]) *+)++| {2,}+|[{}]++"
)
_ICU_QUOTED_TEXT = r"'[{}#](?:[^']|'')*+'?"

_MARKUP = rf"(?P<url>{_URL})|{_CONVERSION}|{_NAMED_PLACEHOLDER}|{_TAG}|(?P<boundary>{_LAYOUT})"
GENERIC_MARKUP = re.compile(_MARKUP)
PRINTF_MARKUP = re.compile(rf"%%|{_PRINTF_TEMPLATE.format(flags=' ')}|{_MARKUP}|%[<>']?")
ICU_MARKUP = re.compile(
    rf"''|(?P<url>{_URL})|&#?\w++;|{_TAG}|(?P<boundary>{_ICU_QUOTED_TEXT}|{_LAYOUT})"
)

_NUMERIC_CONVERSION = re.compile(r"%.*[diufeEgGoxX>]")
_POSITIONAL_PLACEHOLDER = re.compile(rf"(?!%\d++\$|%\(){_CONVERSION}|% |\{{(?:[!:][^{{}}]*+)?\}}")
_PRINTF_SYNTAX = re.compile(f"%%|{_CONVERSION}")
_BLOCK_TAGS = ("br", "hr", "li", "p")


def is_printf_format(message: str) -> bool:
    """Whether `message` has a `%`, and each one outside a URL is a conversion or `%%`."""
    message = re.sub(_URL, "", message) if "%" in message else message
    return "%" in message and "%" not in _PRINTF_SYNTAX.sub("", message)


def read_tokens(text: str, pattern: re.Pattern[str], tags: TagMatcher) -> list[Token]:
    """`pattern` is one of the three public patterns of this module."""
    tokens: list[Token] = []
    offset = 0
    for match in pattern.finditer(text):
        tokens += [text[offset : match.start()], _read_markup(match, tags)]
        offset = match.end()
    return [*tokens, text[offset:]]


def resolve_unclosed_tags(tags: TagMatcher) -> None:
    """A tag with no end tag is a line break, or a word such as <file> in a usage message."""
    for opening in tags.get_unclosed_tags():
        opening.role = Role.BOUNDARY if opening.tag in _BLOCK_TAGS else Role.WORD


def _read_markup(match: re.Match[str], tags: TagMatcher) -> Token:
    source = match[0]
    if source in ("%%", "''"):
        return source[0]
    if match["boundary"]:
        return Markup(Role.BOUNDARY, source)
    is_positional = bool(_POSITIONAL_PLACEHOLDER.search(source))
    if match["tag"] and not is_positional:
        return (tags.close_tag if match["slash"] else tags.open_tag)(match["name"], source)
    if match["tag"]:  # it must stay in order with the other conversions, and so in place
        return Markup(Role.BOUNDARY, source)
    role = Role.NUMBER if _NUMERIC_CONVERSION.fullmatch(source) else Role.WORD
    return Markup(role, source, is_positional=is_positional)
