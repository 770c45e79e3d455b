"""Joins the subtitle lines of a sentence, and divides its translation among them."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import regex

from mt_dist.documents.context import Context, Editor, Renderer, Translations
from mt_dist.documents.cues import Cue, Line, read_tokens
from mt_dist.documents.inline import InlineText, render_tokens
from mt_dist.documents.line_breaking import divide_tokens
from mt_dist.documents.tokens import (
    Markup,
    Role,
    Token,
    build_tree,
    get_text,
    has_words,
    is_boundary,
    merge_text,
)

MAX_PAUSE_SECONDS = 2.0  # between two cues of one sentence
MAX_JOINED_LINES = 24  # bounds the error of the division in subtitles without punctuation

_DIALOGUE_MARKER = regex.compile(r"\s*+(?:(?:\p{Pd}(?!\d)|>>|[♪♫])\s*+)?")
# Not after an initial or a title, such as "M.". A reverse search stops at the last character.
_SENTENCE_END = regex.compile(
    r"(?r)(?:(?<!\b\p{Lu}{1,2})\.|[!?…♪♫。！？؟।\])])[\s\p{Pe}\p{Pf}\"']*"
)
_TIMESTAMP_COLON = regex.compile(r"(?<=\d:\d\d?):(?=\d\d?[.,]\d)")


class _SubtitleLine(NamedTuple):
    """`prefix` and `suffix` stay on their line: outer tags, and a dialogue dash."""

    line: Line
    cue_index: int
    prefix: list[Token]
    content: list[Token]
    suffix: list[Token]

    @property
    def is_joinable(self) -> bool:
        """False if it has markup that must stay in its cue, such as a timestamp."""
        has_fixed_markup = any(isinstance(x, Markup) and x.is_positional for x in self.content)
        return not has_fixed_markup and not any(map(is_boundary, build_tree(self.content)))

    @property
    def starts_turn(self) -> bool:
        has_voice = any(isinstance(x, Markup) and x.tag == "v" for x in self.prefix)
        return has_voice or bool(get_text(self.prefix).strip())


def parse_cues(
    text: str,
    cues: list[Cue],
    context: Context,
    unescape: Callable[[str], str],
    escape: Callable[[str], str],
) -> Renderer:
    editor = Editor(text, context)
    lines = (
        _split_line(line, cue_index, read_tokens(line.text, unescape))
        for cue_index, cue in enumerate(cues)
        for line in cue.lines
    )
    for sentence in _join_sentences(lines, cues):
        first_unit = len(context.units)
        tokens = [token for line in sentence for token in (" ", *line.content)]
        render = partial(_write_lines, text, sentence, InlineText(tokens[1:], context), escape)
        start, end = sentence[0].line.start, sentence[-1].line.end
        editor.replace_if_translated(start, end, render, first_unit)
    return editor


def _split_line(line: Line, cue_index: int, tokens: list[Token]) -> _SubtitleLine:
    text_indices = [
        index
        for index, token in enumerate(tokens)
        if isinstance(token, str) and not _DIALOGUE_MARKER.fullmatch(token)
    ]
    if not text_indices:
        return _SubtitleLine(line, cue_index, [], tokens, [])
    start, end = text_indices[0], text_indices[-1] + 1
    # A pair with only one end outside the text is an inline element.
    indices = {token: index for index, token in enumerate(tokens) if isinstance(token, Markup)}
    for token, index in indices.items():
        if token.opening and (indices[token.opening] < text_indices[0]) != (
            index > text_indices[-1]
        ):
            start, end = min(start, indices[token.opening]), max(end, index + 1)
    prefix, content, suffix = tokens[:start], tokens[start:end], tokens[end:]
    if isinstance(first := content[0], str):
        prefix.append(marker := _DIALOGUE_MARKER.match(first)[0])
        content[0] = first.removeprefix(marker)
    return _SubtitleLine(line, cue_index, prefix, content, suffix)


def _join_sentences(
    lines: Iterator[_SubtitleLine], cues: list[Cue]
) -> Iterator[list[_SubtitleLine]]:
    sentence: list[_SubtitleLine] = []
    for line in lines:
        is_full = len(sentence) == MAX_JOINED_LINES
        if sentence and (is_full or not _continues_sentence(sentence[-1], line, cues)):
            yield sentence
            sentence = []
        sentence.append(line)
    if sentence:
        yield sentence


def _continues_sentence(previous: _SubtitleLine, line: _SubtitleLine, cues: list[Cue]) -> bool:
    previous_text, text = get_text(previous.content), get_text(line.content)
    if _SENTENCE_END.match(previous_text) and not text[:1].islower():
        return False
    pause = cues[line.cue_index].start_seconds - cues[previous.cue_index].end_seconds
    is_simultaneous = pause < 0 and line.cue_index != previous.cue_index and not text[:1].islower()
    if pause > MAX_PAUSE_SECONDS or is_simultaneous or line.starts_turn:
        return False
    return all(has_words(x.content) and x.is_joinable for x in (previous, line))


def _neutralize_syntax(tokens: list[Token]) -> list[Token]:
    """Players read `{\\` as a style, and some read any line with two timestamps as a timing."""
    has_timing = len(_TIMESTAMP_COLON.findall(get_text(tokens))) > 1
    return [
        (_TIMESTAMP_COLON.sub("：", x) if has_timing else x).replace("{\\", "｛\\")
        if isinstance(x, str)
        else x
        for x in tokens
    ]


def _write_lines(
    source: str,
    lines: list[_SubtitleLine],
    inline: InlineText,
    escape: Callable[[str], str],
    translations: Translations,
) -> str:
    """If the translation has too few words, each cue shows all of it, or a cue has fewer lines."""

    def get_length(group: list[_SubtitleLine]) -> int:
        return sum(len(get_text(line.content)) for line in group)

    tokens = _neutralize_syntax(inline.get_tokens(translations))
    cues = [list(group) for _, group in groupby(lines, lambda line: line.cue_index)]
    cue_contents = divide_tokens(tokens, list(map(get_length, cues))) or [tokens] * len(cues)
    output: list[Token] = []
    offset = lines[0].line.start
    for cue, cue_content in zip(cues, cue_contents, strict=True):
        contents = divide_tokens(cue_content, [get_length([line]) for line in cue]) or [cue_content]
        for index, line in enumerate(cue):
            if index < len(contents):
                output.append(Markup(Role.BOUNDARY, source[offset : line.line.start]))
            output += [*line.prefix, *(contents[index] if index < len(contents) else [])]
            output += line.suffix
            offset = line.line.end
    return render_tokens(merge_text(output), escape, translations)
