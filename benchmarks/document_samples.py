"""Sentences wrapped as a document of each format, and read back from its translation."""

import html
import io
import json
import re
import textwrap
from itertools import batched, islice

import docx
import lxml.html
import polib
import pysubs2

from benchmarks.document_structure import COMMONMARK

SUBTITLE_COLUMNS = 42


def _wrap_text(text: str, columns: int) -> list[str]:
    return textwrap.wrap(text, columns, break_long_words=False, break_on_hyphens=False)


def _embolden_word(text: str) -> str:
    """Enclose the first word of five letters or more that is not at an end of the sentence."""
    return re.sub(r"(?<= )[^\W\d_]{5,}(?= )", r"<b>\g<0></b>", text, count=1)


def _split_into_cues(line: str) -> list[tuple[str, ...]]:
    return list(batched(_wrap_text(line, SUBTITLE_COLUMNS), 2))


def create_document(format_name: str, lines: list[str], has_emphasis: bool = False) -> bytes:
    """Each line is a wrapped paragraph, a message, or as many two-line cues as it needs.

    `has_emphasis` applies to HTML.
    """
    match format_name:
        case "html":
            texts = (html.escape(line, quote=False) for line in lines)
            texts = (_embolden_word(x) if has_emphasis else x for x in texts)
            return "".join(f"<p>{'\n'.join(_wrap_text(x, 80))}</p>\n" for x in texts).encode()
        case "markdown":
            texts = (re.sub(r"[\\*_\[\]<`~&$]", r"\\\g<0>", line) for line in lines)
            text = "\n\n".join("\n".join(_wrap_text(x, 80)) for x in texts)
            return re.sub(r"(?m)^(\d+(?=[.)])|(?=[-+#>]))", r"\1\\", text).encode()
        case "srt":
            subtitles = pysubs2.SSAFile()
            for index, cue in enumerate(cue for line in lines for cue in _split_into_cues(line)):
                subtitles.append(
                    pysubs2.SSAEvent(2000 * index, 2000 * index + 1900, r"\N".join(cue))
                )
            return subtitles.to_string("srt").encode()
        case "json":
            return json.dumps(dict(enumerate(lines)), ensure_ascii=False, indent=2).encode()
        case "po":
            entries = (polib.POEntry(msgctxt=str(i), msgid=line) for i, line in enumerate(lines))
            return "\n".join(map(str, entries)).encode()
        case "xliff":
            units = "".join(
                f'<trans-unit id="{index}"><source>{html.escape(line)}</source></trans-unit>\n'
                for index, line in enumerate(lines)
            )
            return f'<xliff version="1.2"><file><body>{units}</body></file></xliff>'.encode()
    document = docx.Document()
    document.styles.element.clear()  # its fixed cost would hide the cost of the paragraphs
    last_paragraph = document.add_paragraph()
    for line in lines:
        last_paragraph.insert_paragraph_before(line)
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def read_sentences(format_name: str, content: bytes, sources: list[str]) -> list[str]:
    """The text at the position of each source in a translated HTML, Markdown or SubRip file."""
    text = content.decode()
    if format_name == "srt":
        cues = iter(pysubs2.SSAFile.from_string(text, "srt"))
        groups = (islice(cues, len(_split_into_cues(line))) for line in sources)
        texts = [" ".join(cue.plaintext for cue in group) for group in groups]
    else:
        page = COMMONMARK.render(text) if format_name == "markdown" else text
        texts = [element.text_content() for element in lxml.html.fromstring(page).iter("p")]
    return [" ".join(text.split()) for text in texts]
