"""The table of formats, and the steps that they share: size check, decoding and encoding."""

import codecs
import importlib
import re
from collections.abc import Callable
from pathlib import PurePath
from types import ModuleType
from typing import Any, NamedTuple

from mt_dist.config.encoding import Encoding
from mt_dist.documents.context import CONTROL_CHARACTERS, Context, Translations, get_line_number
from mt_dist.documents.limits import MAX_TEXT_BYTES
from mt_dist.errors import InputError
from mt_dist.text.units import TextUnit

_BOM = "\ufeff"
_BOM_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_VISIBLE_CHARACTER = re.compile(rf"[^\s{CONTROL_CHARACTERS}]")
_DOCX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"


class Format(NamedTuple):
    """`adapter` names a module of this package, which is imported on first use.

    It defines `parse(content, context)`, which adds units to the context and returns a function
    from their translations to the output. It may define `read_declared_encoding(data)`.
    """

    adapter: str
    suffixes: tuple[str, ...]
    media_type: str
    is_binary: bool = False
    keeps_encoding: bool = False  # has character references, so any encoding can hold any text


FORMATS = {
    "text": Format("plain", (".txt",), "text/plain"),
    "html": Format("html", (".html", ".htm", ".xhtml"), "text/html", keeps_encoding=True),
    "markdown": Format("markdown", (".md", ".markdown"), "text/markdown"),
    "srt": Format("srt", (".srt",), "application/x-subrip"),
    "vtt": Format("vtt", (".vtt",), "text/vtt"),
    "po": Format("po", (".po", ".pot"), "text/x-gettext-translation"),
    "json": Format("json_locale", (".json",), "application/json"),
    "xliff": Format("xliff", (".xlf", ".xliff"), "application/xliff+xml", keeps_encoding=True),
    "docx": Format("docx", (".docx",), _DOCX_MEDIA_TYPE, is_binary=True),
}
SUFFIXES = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}


class Document[Content: (str, bytes)]:
    """A parsed document. `units` is its text, in order."""

    def __init__(self, units: list[TextUnit], render: Callable[[Translations], Content]) -> None:
        self.units = units
        self._render: Callable[[Translations], Content] = render

    def render(self, translations: Translations) -> Content:
        """Takes one translation for each unit, and may be called more than once.

        A unit whose translation has no text keeps its source, so that no block disappears.
        """
        pairs = zip(translations, self.units, strict=True)
        return self._render([x if _has_text(x) else source for x, source in pairs])


def detect_format(file_name: str | PurePath) -> str | None:
    """The name of the format that has the suffix of `file_name`."""
    return SUFFIXES.get(PurePath(file_name).suffix.lower())


def parse_document[Content: (str, bytes)](
    content: Content,
    format_name: str,
    languages: tuple[str, str] | None,
    *,
    name: str = "document",
    encoding: str | None = None,
    max_bytes: int = MAX_TEXT_BYTES,
) -> Document[Content]:
    """Raises `DocumentError`, with `name` in its message, if `content` is malformed.

    With `languages=None`, the language that the document declares is neither checked nor changed.
    """
    if format_name not in FORMATS:
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format_name!r}")
    entry, context = FORMATS[format_name], Context(name, languages, max_bytes)
    adapter = importlib.import_module(f"mt_dist.documents.{entry.adapter}")
    render: Callable[[Translations], Any]
    if entry.is_binary:
        if isinstance(content, str):
            raise TypeError(f"a {format_name} document must be bytes, not str")
        return Document(context.units, adapter.parse(content, context))

    context.check_size(len(content), max_bytes)
    if isinstance(content, str):
        render = _parse_text(content, adapter, context)
        return Document(context.units, render)
    encoding = _choose_encoding(content, adapter, encoding)
    text = _decode_text(content, encoding, context)
    if not entry.keeps_encoding and encoding != "utf-8":
        text, encoding = text.removeprefix(_BOM), "utf-8"
    render = _parse_text(text, adapter, context)
    return Document(context.units, lambda x: render(x).encode(encoding, "xmlcharrefreplace"))


def translate_document[Content: (str, bytes)](
    content: Content,
    format_name: str,
    languages: tuple[str, str] | None,
    translate_units: Callable[[list[TextUnit]], Translations],
    *,
    name: str = "document",
    encoding: str | None = None,
) -> Content:
    document = parse_document(content, format_name, languages, name=name, encoding=encoding)
    return document.render(translate_units(document.units))


def _has_text(unit: TextUnit) -> bool:
    return any(isinstance(x, str) and _VISIBLE_CHARACTER.search(x) for x in unit.iter_parts())


def _choose_encoding(data: bytes, adapter: ModuleType, requested: str | None) -> str:
    """A byte order mark has priority, then `requested`, then the document's declaration."""
    for bom, encoding in _BOM_ENCODINGS.items():
        if data.startswith(bom) and not data.startswith(codecs.BOM_UTF32_LE):
            return encoding
    if requested is None and hasattr(adapter, "read_declared_encoding"):
        return adapter.read_declared_encoding(data) or "utf-8"
    return requested or "utf-8"


def _decode_text(data: bytes, encoding: str, context: Context) -> str:
    try:
        return data.decode(Encoding(encoding, f"the encoding of {context.name}").name)
    except UnicodeDecodeError as error:
        raise context.create_error(
            f"not {encoding} text; set --encoding to its encoding, such as windows-1252",
            get_line_number(data, error.start),
        ) from None


def _parse_text(text: str, adapter: ModuleType, context: Context) -> Callable[[Translations], str]:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = get_line_number(text, error.start)
        raise context.create_error("an unpaired UTF-16 surrogate", line) from None
    if "\0" in text:
        line = get_line_number(text, text.index("\0"))
        raise context.create_error("a NUL byte. If this is text, set --encoding", line)
    bom = _BOM if text.startswith(_BOM) else ""
    newline = "\r" if "\r" in text and "\n" not in text else "\n"  # CR, as in classic Mac OS
    render = adapter.parse(text.removeprefix(bom).replace(newline, "\n"), context)
    return lambda translations: bom + render(translations).replace("\n", newline)
