"""gettext catalogs. Empty entries are filled and marked fuzzy, and other lines keep their bytes."""

import re
from contextlib import suppress
from functools import partial

from babel import UnknownLocaleError
from babel.messages.plurals import get_plural

from mt_dist.documents.context import (
    Context,
    Editor,
    Fragment,
    Renderer,
    Translations,
    join_fragments,
)
from mt_dist.documents.languages import format_language_tag, is_same_language
from mt_dist.documents.messages import parse_message
from mt_dist.documents.po_entries import Entry, format_field, read_entries

_PRINTF_FLAGS = {
    f"{language}-format"
    for language in (
        *("awk", "boost", "c", "elisp", "gcc-internal", "go", "java-printf", "javascript", "lua"),
        *("objc", "perl", "php", "python", "ruby", "tcl"),
    )
}
_CHARSET = re.compile(rb'^(?:msgstr )?"Content-Type:[^"\n]*?charset=([\w.:-]++)', re.M)
_PLURAL_COUNT = re.compile(r"nplurals *= *([1-9])\b")


def read_declared_encoding(data: bytes) -> str | None:
    match = _CHARSET.search(data)
    return match[1].decode() if match and match[1] != b"CHARSET" else None


def parse(text: str, context: Context) -> Renderer:
    editor, entries = Editor(text, context), read_entries(text, context)
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    header = next((entry for entry in entries if entry.is_header), None)
    entries = [entry for entry in entries if entry.sources[0]]
    header_text = _update_header(header, any(entry.is_filled for entry in entries), context)
    if header is None:
        field = format_field("msgstr", header_text, newline)
        editor.replace(0, 0, f'msgid ""{newline}{field}{newline * 2}')
    elif header_text != header.translations[0]:
        editor.replace(*header.msgstr_range, format_field("msgstr", header_text, newline))

    plural_count = int(match[1]) if (match := _PLURAL_COUNT.search(header_text)) else 2
    for entry in entries:
        if not entry.is_filled:
            _mark_fuzzy(entry, editor, newline)
            fields = _parse_entry(entry, plural_count, newline, context)
            editor.replace(*entry.msgstr_range, fields)
    return editor


def _update_header(header: Entry | None, has_translations: bool, context: Context) -> str:
    """The text of the header, with the charset, the language and its plural forms."""
    text = header.translations[0] if header else ""

    def get_field(name: str) -> str:
        match = re.search(f"^{name}:(.*)", text, re.M)
        return match[1].strip() if match else ""

    updates = {}
    if "utf-8" not in get_field("Content-Type").lower():
        updates["Content-Type"] = "text/plain; charset=UTF-8"
    if context.languages:
        language, target = get_field("Language"), context.languages[1]
        if not (language and is_same_language(language, target)):
            if header and language and has_translations:
                message = (
                    f"the catalog holds {language} translations, and the model writes {target}"
                )
                raise context.create_error(message, header.line)
            language = updates["Language"] = format_language_tag(target).replace("-", "_")
        is_stale = "Language" in updates and not has_translations
        if is_stale or not _PLURAL_COUNT.search(get_field("Plural-Forms")):
            updates["Plural-Forms"] = str(get_plural("en"))
            with suppress(UnknownLocaleError, ValueError):
                updates["Plural-Forms"] = str(get_plural(language))
    for name, value in updates.items():
        text, count = re.subn(f"^{name}:.*", f"{name}: {value}", text, flags=re.M)
        if not count:
            text = f"{text.removesuffix('\n')}\n{name}: {value}\n".lstrip("\n")
    return text


def _mark_fuzzy(entry: Entry, editor: Editor, newline: str) -> None:
    if "fuzzy" not in entry.flags:
        flag = " fuzzy," if entry.flags else f"#, fuzzy{newline}"
        editor.replace(entry.flags_offset, entry.flags_offset, flag)


def _parse_entry(entry: Entry, plural_count: int, newline: str, context: Context) -> Renderer:
    is_printf = not _PRINTF_FLAGS.isdisjoint(entry.flags)
    sources = entry.sources[-1:] if plural_count == 1 else entry.sources
    try:
        messages = [parse_message(source, context, is_printf) for source in sources]
    except SyntaxError as error:
        raise context.create_error(f"invalid ICU message: {error}", entry.line) from None

    def write_field(keyword: str, message: Renderer, translations: Translations) -> str:
        return format_field(keyword, message(translations), newline)

    if len(entry.sources) == 1:
        return partial(write_field, "msgstr", messages[0])
    fields: list[Fragment] = [partial(write_field, "msgstr[0]", messages[0])]
    for index in range(1, plural_count):
        fields += [newline, partial(write_field, f"msgstr[{index}]", messages[-1])]
    return join_fragments(*fields)
