"""Atomic writes, JSON files and checksums."""

import glob
import hashlib
import json
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import msgspec

from mt_dist.errors import FormatVersionError, InputError, set_error_filename

# In a stored format, a name must not lead out of its directory.
FileName = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
MAX_SCANNED_ENTRIES = 10_000  # for abandoned writes, so that filling a directory stays linear
_LOCK_SUFFIX = "_lock"


@contextmanager
def atomic_path(path: Path, replace_directory: bool = True) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, and rename it to `path` on success.

    What it replaces keeps its permissions. Without `replace_directory`, a non-empty directory at
    `path` stays, and the rename raises OSError. What a killed write to `path` left is removed.
    """
    with set_error_filename(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_writes(path)
        with _reserve_temporary_path(path) as temporary_path:
            if path.is_file():  # the new content is private from its first byte, if the old was
                temporary_path.touch(stat.S_IMODE(path.stat().st_mode) | 0o600)
            yield temporary_path
            for written_path in [*temporary_path.rglob("*"), temporary_path]:
                _fsync_path(written_path)
            if path.exists():
                shutil.copymode(path, temporary_path)
            if replace_directory and temporary_path.is_dir() and path.is_dir():
                # A rename cannot replace a non-empty directory.
                with _reserve_temporary_path(path) as old_directory:
                    path.rename(old_directory)
                    temporary_path.rename(path)
            else:
                temporary_path.replace(path)
            _fsync_path(path.parent)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def find_partial_files(directory: Path, name: str | None = None) -> list[Path]:
    """The temporary paths of unfinished writes to `name`, or to any file in `directory`."""
    return list(directory.glob(f".{glob.escape(name) if name else '*'}.*.partial"))


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    text = json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False)
    write_atomically(path, text + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is corrupt: {error}") from error


def read_versioned_json[Schema: msgspec.Struct](
    path: Path, schema: type[Schema], max_version: int
) -> Schema:
    """Read the metadata of a run, a checkpoint or a bundle. The schema's tag is its `format`."""
    document, format_name = read_json(path), schema.__struct_config__.tag
    if not isinstance(document, dict) or document.get("format") != format_name:
        raise InputError(f"{path} does not describe an {format_name}")
    # Checked before the schema, which a newer version may have changed.
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is corrupt: version must be a positive integer, not {version!r}")
    if version > max_version:
        raise FormatVersionError(
            f"{path} has format version {version}, and this mt-dist reads "
            f"versions up to {max_version}: upgrade mt-dist"
        )
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is corrupt: {error}") from error


def is_mt_dist_metadata(path: Path) -> bool:
    """Whether `path` describes a run, a checkpoint or a bundle. Other tools use the same names."""
    try:
        document = read_json(path)
    except (InputError, OSError):
        return False
    return isinstance(document, dict) and str(document.get("format")).startswith("mt-dist ")


def require_keys(field_name: str, actual: Collection[str], expected: Iterable[str]) -> None:
    """For `__post_init__` of a schema, where msgspec turns ValueError into a validation error."""
    if missing := sorted(key for key in expected if key not in actual):
        raise ValueError(f"`{field_name}` has no entry for {missing[0]}")


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_checksums(directory: Path) -> dict[str, str]:
    return {path.name: compute_file_digest(path) for path in sorted(directory.iterdir())}


def verify_checksums(directory: Path, expected: dict[str, str]) -> None:
    for name, digest in expected.items():
        if not (directory / name).is_file():
            raise InputError(f"{directory / name} is missing")
        if compute_file_digest(directory / name) != digest:
            raise InputError(f"{directory / name} is corrupt: its checksum has changed")


def compute_cache_key(*inputs: Any) -> str:
    """A 20-character digest of JSON-serializable values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def _reserve_temporary_path(path: Path) -> Iterator[Path]:
    """A path that is removed on exit. Its lock tells other processes that it is in use."""
    temporary_path, lock_path = _get_temporary_paths(path, secrets.token_hex(4))
    with ExitStack() as stack:
        stack.callback(remove_path, lock_path)
        with suppress(OSError):  # a write needs no lock, and reports its own errors
            stack.enter_context(_hold_flock(lock_path))
        stack.callback(remove_path, temporary_path)
        yield temporary_path


def _remove_abandoned_writes(path: Path) -> None:
    """Remove each temporary path of `path` whose lock no process holds."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.([0-9a-f]{{8}})({_LOCK_SUFFIX})?\.partial")
    with suppress(PermissionError), os.scandir(path.parent) as entries:
        matches = [pattern.fullmatch(x.name) for x in islice(entries, MAX_SCANNED_ENTRIES)]
        for token in {match[1] for match in matches if match}:
            temporary_path, lock_path = _get_temporary_paths(path, token)
            with suppress(OSError), _hold_flock(lock_path):
                remove_path(temporary_path)
                remove_path(lock_path)


@contextmanager
def _hold_flock(path: Path) -> Iterator[None]:
    """Raises OSError if the lock is held or unsupported.

    Not `storage.locks`, because importing filelock would slow down the start of `translate -o`.
    """
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    import fcntl

    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _get_temporary_paths(path: Path, token: str) -> tuple[Path, Path]:
    """The temporary path and its lock file. `find_partial_files` matches both."""
    prefix = f".{path.name}.{token}"
    return path.with_name(f"{prefix}.partial"), path.with_name(f"{prefix}{_LOCK_SUFFIX}.partial")


def _fsync_path(path: Path) -> None:
    # Windows cannot open a directory, and syncs a file only through a writable descriptor.
    if path.is_dir() and sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
