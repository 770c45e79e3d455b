"""The cues of SubRip and WebVTT, which share their layout. Only the text lines are ever edited.

Subtitle libraries convert a file to their own model, which drops cue numbers, settings or comments.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from mt_dist.documents.context import Context
from mt_dist.documents.tokens import Markup, Role, TagMatcher, Token, merge_text

_TIMESTAMP = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,](\d{1,3}))?"
_TIMING = re.compile(rf"{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s.*)?")
_LINE = re.compile(r"([^\r\n]*)(?:\r{0,2}\n|\r|\Z)")
_MARKUP = re.compile(  # <i>, <c.loud>, <00:01.500>, {\an8}
    r"<(?P<slash>/?)(?P<name>[A-Za-z]++)(?:[ .][^<>]*+)?>|<\d[\d:.]*+>|\{\\[^{}]*+\}"
)


class Line(NamedTuple):
    number: int
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Cue(NamedTuple):
    start_seconds: float
    end_seconds: float
    lines: list[Line]


def read_blocks(text: str) -> Iterator[list[Line]]:
    """The groups of lines between blank lines."""
    matches = enumerate(_LINE.finditer(text), 1)
    lines = (Line(number, match.start(), match[1]) for number, match in matches)
    for is_blank, block in groupby(lines, lambda line: not line.text.strip()):
        if not is_blank:
            yield list(block)


def has_timing(block: list[Line]) -> bool:
    return any("-->" in line.text for line in block)


def read_cues(block: list[Line], context: Context) -> Iterator[Cue]:
    """A block is an optional identifier, a timing and text. Some files omit the blank line."""
    indices = [index for index, line in enumerate(block) if _TIMING.fullmatch(line.text.strip())]
    if not indices or indices[0] > 1:
        line = block[min(1 if block[0].text.strip().isdigit() else 0, len(block) - 1)]
        message = f"expected a timing such as 00:00:01,000 --> 00:00:03,500, not {line.text[:40]!r}"
        raise context.create_error(message, line.number)
    for index, next_index in zip(indices, [*indices[1:], None], strict=True):
        lines = block[index + 1 : next_index]
        if next_index and lines and lines[-1].text.strip().isdigit():
            lines.pop()
        timing = _TIMING.fullmatch(block[index].text.strip())
        assert timing is not None
        yield Cue(_to_seconds(*timing.groups()[:4]), _to_seconds(*timing.groups()[4:]), lines)


def read_tokens(text: str, unescape: Callable[[str], str]) -> list[Token]:
    """The tokens of one line. A tag whose partner is on another line is left unpaired."""
    tokens: list[Token] = []
    tags, offset = TagMatcher(), 0
    for match in _MARKUP.finditer(text):
        if match["name"]:
            read_tag = tags.close_tag if match["slash"] else tags.open_tag
            markup = read_tag(match["name"].lower(), match[0])
        else:
            markup = Markup(Role.MARK, match[0], is_positional=True)
        tokens += [unescape(text[offset : match.start()]), markup]
        offset = match.end()
    return merge_text([*tokens, unescape(text[offset:])])


def _to_seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")
