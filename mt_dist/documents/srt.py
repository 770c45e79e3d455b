"""SubRip subtitles."""

import re

from mt_dist.documents.context import Context, Renderer
from mt_dist.documents.cues import Cue, has_timing, read_blocks, read_cues
from mt_dist.documents.subtitles import parse_cues

_MARKUP_START = re.compile(r"<(?=\S)|(?<=--)>")
_FULLWIDTH_FORMS = {"<": "＜", ">": "＞"}


def parse(text: str, context: Context) -> Renderer:
    cues: list[Cue] = []
    for block in read_blocks(text):
        if cues and not has_timing(block) and not block[0].text.strip().isdigit():
            cues[-1].lines.extend(block)  # players accept a blank line within a cue
        else:
            cues += read_cues(block, context)
    return parse_cues(text, cues, context, unescape=str, escape=_escape_text)


def _escape_text(text: str) -> str:
    """SubRip has no escapes, so a character that would start markup takes its fullwidth form."""
    return _MARKUP_START.sub(lambda match: _FULLWIDTH_FORMS[match[0]], text)
