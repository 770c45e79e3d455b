"""Decoding of bytes into lines, for every command. Only LF ends a line."""

import bz2
import codecs
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from mt_dist.config.encoding import UTF8, Encoding
from mt_dist.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000
BLOCK_BYTES = 1 << 20
COMPRESSED_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}
ARCHIVE_ERRORS = (
    EOFError,
    OSError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


def strip_compression_suffix(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_OPENERS else path


def get_format_suffix(path: Path) -> str:
    """`.tsv` for `pairs.TSV.gz`."""
    return strip_compression_suffix(path).suffix.lower()


def find_language_file(prefix: Path, language: str) -> Path:
    """`prefix.language`, plain or compressed. The plain file has priority: it is the edited one."""
    for compression in ("", *COMPRESSED_OPENERS):
        path = Path(f"{prefix}.{language}{compression}")
        if path.is_file():
            return path
    raise InputError(
        f"{prefix}.{language}: no such file, plain or compressed. Parallel files are named by "
        "their prefix, without the language"
    )


def open_binary(path: Path) -> io.BufferedIOBase:
    """Open a file for reading, with decompression if its suffix requires it."""
    return reject_trailing_data(COMPRESSED_OPENERS.get(path.suffix.lower(), open)(path, "rb"))


def reject_trailing_data(stream: Any) -> io.BufferedIOBase:
    """bz2 and lzma ignore a corrupt later stream of a file, and pbzip2 writes many streams."""
    if type(stream) in (bz2.BZ2File, lzma.LZMAFile):
        stream._buffer.raw._trailing_error = ()
    return stream


def read_lines(path: Path, encoding: Encoding = UTF8) -> Iterator[str]:
    with open_binary(path) as stream:
        yield from chain.from_iterable(read_blocks(stream, str(path), encoding))


def read_text(path: Path, encoding: Encoding) -> Iterator[str]:
    """Yield a file's text in blocks that may end within a line."""
    with open_binary(path) as stream:
        yield from _decode_blocks(stream, str(path), encoding)


def read_bytes(stream: io.BufferedIOBase, name: str) -> bytes:
    """The available bytes, up to BLOCK_BYTES. Empty at the end of the stream."""
    try:
        return stream.read1(BLOCK_BYTES)
    except ARCHIVE_ERRORS as error:
        raise InputError(f"{name} is corrupt or truncated: {error}") from None


def read_blocks(stream: io.BufferedIOBase, name: str, encoding: Encoding) -> Iterator[list[str]]:
    """Yield the available complete lines: large blocks from a file, single lines from a TTY."""
    line_count, partial_line = 0, ""
    for block in _decode_blocks(stream, name, encoding):
        text = partial_line + block
        lines = text.replace("\r\n", "\n").split("\n")
        if max(map(len, lines)) > MAX_LINE_CHARACTERS:
            for number, content in enumerate(lines, line_count + 1):
                check_line_length(content, f"{name}, line {number}")
        partial_line = lines.pop()
        if lines:
            line_count += len(lines)
            yield lines
    if partial_line:
        if line_count == 0 and "\r" in partial_line.strip():
            raise InputError(f"{name} has CR line ends and no LF: save it with LF or CRLF")
        yield [partial_line]


def _decode_blocks(stream: io.BufferedIOBase, name: str, encoding: Encoding) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding.name)()
    hint = f"set {encoding.option} to its encoding, such as windows-1252 or utf-16"
    hint = hint if encoding.option else "save the file as UTF-8"
    line_count, is_start = 0, True
    while True:
        data = read_bytes(stream, name)
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            valid_bytes = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line = line_count + valid_bytes.decode(encoding.name, "replace").count("\n") + 1
            raise InputError(f"{name}, line {line}: not {encoding.name} text; {hint}") from None
        if "\0" in text:
            line = line_count + text.count("\n", 0, text.index("\0")) + 1
            raise InputError(f"{name}, line {line}: a NUL byte. If this is text, {hint}")
        yield text.removeprefix("\ufeff") if is_start else text
        if not data:
            return
        line_count, is_start = line_count + text.count("\n"), is_start and not text


def read_parallel(files: list[Path], encoding: Encoding) -> Iterator[tuple[int, str, str]]:
    streams = [read_lines(path, encoding) for path in files]
    return align_lines(streams, [str(path) for path in files])


def align_lines[Line](
    streams: Sequence[Iterator[Line]], names: list[str]
) -> Iterator[tuple[int, Line, Line]]:
    """Yield (line number, source, target) from two streams, which must have equal line counts."""
    for number, (source, target) in enumerate(zip_longest(*streams), 1):
        if source is None or target is None:
            counts = [
                number - (line is None) + sum(1 for _ in remaining)
                for line, remaining in zip((source, target), streams, strict=True)
            ]
            raise InputError(
                f"{names[0]} has {counts[0]:,} lines, but {names[1]} has {counts[1]:,}"
            )
        yield number, source, target


def check_line_length(line: str, location: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{location}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters")


def batch_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], max_count: int, max_size: int
) -> Iterator[list[Item]]:
    """Like `itertools.batched`, but a batch also ends with the item that reaches `max_size`."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += get_size(item)
        if len(batch) == max_count or size >= max_size:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
