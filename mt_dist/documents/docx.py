"""Word documents: the zip archive, and the XML parts in it that hold text."""

import io
import re
import shutil
import zipfile
from collections.abc import Callable
from copy import copy
from dataclasses import replace

from mt_dist.documents.context import Context, Editor, Renderer, Translations
from mt_dist.documents.docx_paragraphs import edit_paragraphs
from mt_dist.documents.languages import format_language_tag, is_same_language
from mt_dist.documents.limits import MAX_ARCHIVE_BYTES
from mt_dist.documents.xml_tree import Element, parse_xml
from mt_dist.text.lines import ARCHIVE_ERRORS

_MAIN_PART = re.compile(r"word/document\d*\.xml")
_TEXT_PART = re.compile(
    r"word/(?:document|header|footer|footnotes|endnotes|comments|styles)\d*\.xml"
)
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# The methods of Office Open XML. zipfile does not bound the memory that the others take.
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def parse(data: bytes, context: Context) -> Callable[[Translations], bytes]:
    context.check_size(len(data), MAX_ARCHIVE_BYTES)
    if data.startswith(_OLE_SIGNATURE):
        raise context.create_error("encrypted, or in the old .doc format: save it as plain .docx")
    try:
        parts = _read_text_parts(data, context)
    except (*ARCHIVE_ERRORS, RuntimeError, ValueError) as error:
        raise context.create_error(f"not a valid DOCX file: {error}") from None
    renderers = {
        name: _parse_part(content, replace(context, name=f"{context.name}, {name}"))
        for name, content in parts.items()
    }
    return lambda translations: _write_archive(
        data, {name: render(translations) for name, render in renderers.items()}
    )


def _read_text_parts(data: bytes, context: Context) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members, names = archive.infolist(), archive.namelist()
        text_members = [member for member in members if _TEXT_PART.fullmatch(member.filename)]
        context.check_size(sum(member.file_size for member in members), MAX_ARCHIVE_BYTES)
        context.check_size(sum(member.file_size for member in text_members), context.max_bytes)
        if not any(map(_MAIN_PART.fullmatch, names)):
            raise ValueError("it has no word/document.xml")
        if len(set(names)) < len(names):
            raise ValueError("two members have the same name")
        if any(member.compress_type not in _COMPRESSION_METHODS for member in members):
            raise ValueError("a member's compression method is not deflate")
        if corrupt_name := archive.testzip():
            raise ValueError(f"{corrupt_name} is corrupt")
        parts = {}
        for member in text_members:
            with archive.open(member) as file:
                parts[member.filename] = file.read(member.file_size)
        return parts


def _parse_part(data: bytes, context: Context) -> Renderer:
    root = parse_xml(data, context)
    if context.languages and (updated := _update_languages(root, context.languages, context)):
        del root  # its memory is freed before the second parse
        root = parse_xml(updated, context)
    editor = Editor(root.data, context)
    edit_paragraphs(root, editor, context)
    return editor


def _update_languages(root: Element, languages: tuple[str, str], context: Context) -> bytes | None:
    """The part with the target as its proofing language, or None if it does not name the source."""
    editor, (source, target) = Editor(root.data, context), languages
    elements = [
        element
        for element in root.find_descendants("lang", root.namespace)
        if is_same_language(element.attributes.get("val", ""), source)
    ]
    for element in elements:
        element.edit_attributes(editor, {f"{element.prefix}val": format_language_tag(target)})
    return editor([]).encode() if elements else None


def _write_archive(data: bytes, parts: dict[str, str]) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as target:
        for member in source.infolist():
            if member.filename in parts:
                target.writestr(copy(member), parts[member.filename])
            else:
                with source.open(member) as reader, target.open(copy(member), "w") as writer:
                    shutil.copyfileobj(reader, writer)
    return output.getvalue()
