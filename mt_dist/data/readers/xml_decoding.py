"""Decode an XML file, and mark the characters that XML forbids.

Tools write control codes into translation memories, and a parser would reject the whole file.
"""

import codecs
import io
import re
from collections.abc import Iterator

from mt_dist.errors import InputError
from mt_dist.text.lines import read_bytes

FORBIDDEN_CHARACTER_MARK = "\ufdd0"  # a noncharacter, which XML allows and no text contains
HEAD_BYTES = 200
_ENCODINGS_BY_PREFIX = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0\0\0": "utf-32-le",
    b"\0\0\0<": "utf-32-be",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
}
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")
_FORBIDDEN_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CHARACTER_REFERENCE = re.compile(r"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
_MAX_REFERENCE_LENGTH = 12


def decode_xml(stream: io.BufferedIOBase, name: str) -> Iterator[str]:
    """Yield blocks of text, in which FORBIDDEN_CHARACTER_MARK replaces each forbidden character."""
    data = b""
    while len(data) < HEAD_BYTES and (block := read_bytes(stream, name)):
        data += block
    encoding = _detect_encoding(data, name)
    decoder, pending, line_count = codecs.getincrementaldecoder(encoding)(), "", 0
    while data:
        next_data = read_bytes(stream, name)
        try:
            text = pending + decoder.decode(data, final=not next_data)
        except UnicodeDecodeError as error:
            line = line_count + error.object[: error.start].decode(encoding, "replace").count("\n")
            raise InputError(
                f"{name}, line {line + 1}: not {encoding} text. Name the file's encoding in its "
                "XML declaration"
            ) from None
        # A character reference may continue in the next block.
        end = text.rfind("&", -_MAX_REFERENCE_LENGTH) if next_data else -1
        text, pending = (text[:end], text[end:]) if end >= 0 else (text, "")
        data, line_count = next_data, line_count + text.count("\n")
        text = _FORBIDDEN_CHARACTER.sub(FORBIDDEN_CHARACTER_MARK, text)
        yield _CHARACTER_REFERENCE.sub(_mark_forbidden_reference, text)


def _detect_encoding(head: bytes, name: str) -> str:
    for prefix, encoding in _ENCODINGS_BY_PREFIX.items():
        if head.startswith(prefix):
            return encoding
    encoding = match[1].decode() if (match := _DECLARED_ENCODING.match(head)) else "utf-8"
    try:
        is_consistent = b"<?xml".decode(encoding, "replace") == "<?xml"
    except (LookupError, UnicodeError):
        raise InputError(f"{name} declares the unknown encoding {encoding}") from None
    return encoding if is_consistent else "utf-8"  # converted, with the declaration left as it was


def _mark_forbidden_reference(reference: re.Match[str]) -> str:
    code_point = int(reference[1], 16) if reference[1] else int(reference[2])
    is_forbidden = code_point > 0x10FFFF or _FORBIDDEN_CHARACTER.match(chr(code_point))
    return FORBIDDEN_CHARACTER_MARK if is_forbidden else reference[0]
