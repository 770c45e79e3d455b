"""Archives with one file for each language: Europarl's tar file, and OPUS's Moses zip files."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.errors import InputError
from mt_dist.text.lines import ARCHIVE_ERRORS, align_lines, read_blocks
from mt_dist.text.tables import Row


def read_tar(path: Path, options: ReadOptions) -> Iterator[Row]:
    # Opened twice, so that neither side has to seek back through compressed data.
    with _report_corruption(path), tarfile.open(path) as first, tarfile.open(path) as second:
        members = {member.name: member for member in first.getmembers() if member.isfile()}
        archives = iter([first, second])
        yield from _read_members(
            path, list(members), lambda name: next(archives).extractfile(members[name]), options
        )


def read_zip(path: Path, options: ReadOptions) -> Iterator[Row]:
    with _report_corruption(path), zipfile.ZipFile(path) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
        try:
            yield from _read_members(path, names, archive.open, options)
        except RuntimeError as error:  # encrypted, or an unsupported compression method
            raise InputError(f"cannot read {path}: {error}") from None


def _read_members(
    path: Path, names: list[str], open_member: Callable[[str], Any], options: ReadOptions
) -> Iterator[Row]:
    members = [_find_member(names, code, path) for code in (options.source, options.target)]
    labels = [f"{member} in {path}" for member in members]
    streams: list[Iterator[str]] = [
        chain.from_iterable(read_blocks(open_member(member), label, options.encoding))
        for member, label in zip(members, labels, strict=True)
    ]
    return align_lines(streams, labels)


def _find_member(names: list[str], language: str, path: Path) -> str:
    # macOS adds a hidden `._` metadata file for each member.
    matches = [name for name in names if PurePosixPath(name).match(f"[!.]*.{language}")]
    if len(matches) != 1:
        raise InputError(f"{path} must contain one file named *.{language}, got {len(matches)}")
    return matches[0]


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is corrupt or truncated: {reason}") from None
