"""Archives with a file for each language, as Europarl and OPUS publish, or with one TMX file."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.data.readers.tmx import parse_tmx
from mt_dist.errors import InputError
from mt_dist.text.languages import find_language
from mt_dist.text.lines import (
    ARCHIVE_ERRORS,
    BLOCK_BYTES,
    align_lines,
    read_blocks,
    reject_trailing_data,
)
from mt_dist.text.tables import MalformedRow, Row


def read_tar(path: Path, options: ReadOptions) -> Iterator[Row | MalformedRow]:
    # Opened twice, so that neither side has to seek back through compressed data.
    with _report_corruption(path), tarfile.open(path) as first, tarfile.open(path) as second:
        stream = reject_trailing_data(first.fileobj)
        members = {member.name: member for member in first.getmembers() if member.isfile()}
        # tarfile stops at the end-of-archive marker, and the compression's checksum follows it.
        while stream.read(BLOCK_BYTES):
            pass
        archives = iter([first, second])
        yield from _read_members(
            path, list(members), lambda name: next(archives).extractfile(members[name]), options
        )


def read_zip(path: Path, options: ReadOptions) -> Iterator[Row | MalformedRow]:
    try:
        with _report_corruption(path), zipfile.ZipFile(path) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            yield from _read_members(path, names, archive.open, options)
    except RuntimeError as error:  # encrypted, or an unsupported version or compression method
        raise InputError(f"cannot read {path}: {error}") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"cannot read {path}: the member name {error.object!r} is marked as UTF-8, and is not. "
            "Unpack the archive, and name its files"
        ) from None


def _read_members(
    path: Path, names: list[str], open_member: Callable[[str], Any], options: ReadOptions
) -> Iterator[Row | MalformedRow]:
    # macOS adds a hidden `._` metadata file for each member.
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    languages = options.source, options.target
    matches = [_find_members(names, language, path) for language in languages]
    tmx_names = [name for name in names if name.lower().endswith(".tmx")]
    if len(tmx_names) == 1 and not all(matches):
        return parse_tmx(open_member(tmx_names[0]), f"{tmx_names[0]} in {path}", options)
    for language, members in zip(languages, matches, strict=True):
        if len(members) != 1:
            raise InputError(
                f"{path} must contain one file named *.{language}, got {len(members)}, or else "
                f"one named *.tmx, got {len(tmx_names)}"
            )
    if matches[0] == matches[1]:
        raise InputError(f"{path}: {' and '.join(languages)} both match only {matches[0][0]}")
    labels = [f"{member} in {path}" for (member,) in matches]
    streams: list[Iterator[str]] = [
        chain.from_iterable(read_blocks(open_member(member), label, options.encoding))
        for (member,), label in zip(matches, labels, strict=True)
    ]
    return align_lines(streams, labels)


def _find_members(names: list[str], language: str, path: Path) -> list[str]:
    """The names that end in `language`, or else in a compatible code, as `zh_CN` is to `zh`."""
    if members := [name for name in names if name.endswith(f".{language}")]:
        return members
    suffixes = [PurePosixPath(name).suffix[1:] for name in names]
    suffix = find_language(language, filter(None, suffixes), str(path))
    return [name for name in names if suffix and name.endswith(f".{suffix}")]


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is corrupt or truncated: {reason}") from None
