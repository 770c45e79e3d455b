"""JSON locales. Each string value is a message, and keys and other values keep their bytes."""

import json
import re
from functools import partial

from mt_dist.documents.context import Context, Editor, Renderer, Translations, get_line_number
from mt_dist.documents.limits import MAX_DEPTH
from mt_dist.documents.messages import parse_message

_STRUCTURAL_CHARACTER = re.compile(r'["\[\]{}]')
_KEY_END = re.compile(r"[ \t\r\n]*+:")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(text: str, context: Context) -> Renderer:
    decoder = json.JSONDecoder(parse_int=str)  # `int` has a limit on digits
    try:
        decoder.decode(text)
    except json.JSONDecodeError as error:
        raise context.create_error(f"invalid JSON: {error.msg}", error.lineno) from None
    except RecursionError:
        pass  # the loop reaches MAX_DEPTH within the valid part of the text

    editor, offset, depth = Editor(text, context), 0, 0
    while match := _STRUCTURAL_CHARACTER.search(text, offset):
        start, offset = match.span()
        if match[0] != '"':
            depth += 1 if match[0] in "[{" else -1
            if depth > MAX_DEPTH:
                message = f"nested deeper than the limit of {MAX_DEPTH} levels"
                raise context.create_error(message, get_line_number(text, start))
            continue
        value, offset = decoder.raw_decode(text, start)
        if _KEY_END.match(text, offset):
            continue
        first_unit = len(context.units)
        try:
            render = parse_message(_SURROGATE.sub("\ufffd", value), context)
        except SyntaxError as error:
            line = get_line_number(text, start)
            raise context.create_error(f"invalid ICU message: {error}", line) from None
        editor.replace_if_translated(start, offset, partial(_write_string, render), first_unit)
    return editor


def _write_string(render: Renderer, translations: Translations) -> str:
    return json.dumps(render(translations), ensure_ascii=False)
