"""WebVTT subtitles. The header, comments, styles, regions and cue settings are copied."""

import html
import re
from functools import partial

from mt_dist.documents.context import Context, Renderer
from mt_dist.documents.cues import Cue, has_timing, read_blocks, read_cues
from mt_dist.documents.subtitles import parse_cues

_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")


def parse(text: str, context: Context) -> Renderer:
    if not re.match(r"WEBVTT(?!\S)", text):
        raise context.create_error("a WebVTT file must start with WEBVTT", 1)
    cues: list[Cue] = []
    for block in read_blocks(text):
        is_metadata = block[0].text.split()[0] in ("WEBVTT", "NOTE", "STYLE", "REGION")
        if has_timing(block) or not is_metadata:
            cues += read_cues(block, context)
    unescape = partial(_CHARACTER_REFERENCE.sub, lambda match: html.unescape(match[0]))
    return parse_cues(text, cues, context, unescape, escape=partial(html.escape, quote=False))
