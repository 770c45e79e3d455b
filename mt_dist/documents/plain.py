"""Plain text: one unit for each line that has letters, as `Translator.translate` reads it."""

from functools import partial

from mt_dist.documents.context import Context, Editor, Renderer, Translations
from mt_dist.text.pipeline.plain_lines import parse_line


def parse(text: str, context: Context) -> Renderer:
    editor, offset = Editor(text, context), 0
    for line in text.split("\n"):
        if any(map(str.isalpha, line)):
            content = line.removesuffix("\r")
            index = context.add_unit(parse_line(content)[0])
            editor.replace(offset, offset + len(content), partial(_render_line, index))
        offset += len(line) + 1
    return editor


def _render_line(index: int, translations: Translations) -> str:
    return translations[index].text.replace("\n", " ")
