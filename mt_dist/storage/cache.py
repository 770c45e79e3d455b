"""The cache: directories that are named by a digest of their inputs and written atomically."""

import errno
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mt_dist.errors import InputError
from mt_dist.storage.files import (
    atomic_path,
    compute_cache_key,
    find_partial_files,
    read_json,
    remove_path,
    write_json,
)
from mt_dist.storage.locks import hold_lock

# Part of every key. Increment it when the output of reading, cleaning or tokenizing changes.
PREPARATION_VERSION = 5
EVALUATIONS = "evaluations"
METADATA = "entry.json"
_EVALUATION_NAME = re.compile(r"[a-z]+-[0-9a-f]{20}\.(txt|json)")
_ENTRY_KINDS = "model|noise|plan|text|tokenizer|tokens"
_ENTRY_NAME = re.compile(rf"\.?((?:{_ENTRY_KINDS})-[0-9a-f]{{20}})(\.\w+\.partial)?")


@dataclass(frozen=True)
class CacheEntry:
    directory: Path

    def read_metadata(self) -> dict[str, Any]:
        return read_json(self.directory / METADATA)

    def is_complete(self) -> bool:
        """Whether every file has its recorded size. A cleanup job may have removed some."""
        try:
            sizes = self.read_metadata().get("file_sizes", {})
            return all((self.directory / name).stat().st_size == sizes[name] for name in sizes)
        except (InputError, FileNotFoundError):
            return False

    def get_description(self) -> str:
        return self.read_metadata()["about"] if self.is_complete() else "(corrupt)"


class EntrySummary(NamedTuple):
    name: str
    size_bytes: int
    description: str


def get_or_create_entry(
    cache_directory: Path, kind: str, key_inputs: Any, create: Callable[[Path], dict[str, Any]]
) -> CacheEntry:
    """On a cache miss, `create` fills a directory and returns the entry's metadata.

    The metadata's `about` key is the description that `mt-dist cache list` shows.
    """
    directory = _get_entry_directory(cache_directory, kind, key_inputs)
    entry = CacheEntry(directory)
    if not entry.is_complete():
        with _lock_entry(cache_directory, directory.name):
            _remove_partial_entries(directory)
            if directory.exists() and not entry.is_complete():
                _remove_entry(directory)
            if not directory.exists():  # another process may have created it during the wait
                _write_entry(directory, create)
    return entry


def discard_entry(cache_directory: Path, kind: str, key_inputs: Any) -> None:
    directory = _get_entry_directory(cache_directory, kind, key_inputs)
    if directory.exists():
        _clear_entry(directory)


def list_entries(cache_directory: Path) -> list[EntrySummary]:
    entries = [
        EntrySummary(path.name, _sum_sizes(path.iterdir()), CacheEntry(path).get_description())
        for path in sorted(cache_directory.glob("[!.]*"))
        if _ENTRY_NAME.fullmatch(path.name)
    ]
    if paths := _list_evaluation_files(cache_directory):
        entries.append(EntrySummary(EVALUATIONS, _sum_sizes(paths), "translations and scores"))
    return entries


def clear_cache(cache_directory: Path) -> None:
    """Remove all entries, including partial ones. Unrelated files stay."""
    matches = (_ENTRY_NAME.fullmatch(path.name) for path in cache_directory.glob("*"))
    for name in {match[1] for match in matches if match}:
        _clear_entry(cache_directory / name)
    for path in _list_evaluation_files(cache_directory):
        remove_path(path)


def _get_entry_directory(cache_directory: Path, kind: str, key_inputs: Any) -> Path:
    return cache_directory / f"{kind}-{compute_cache_key(PREPARATION_VERSION, key_inputs)}"


def _clear_entry(directory: Path) -> None:
    with _lock_entry(directory.parent, directory.name):
        _remove_partial_entries(directory)
        if directory.exists():
            _remove_entry(directory)


def _write_entry(directory: Path, create: Callable[[Path], dict[str, Any]]) -> None:
    try:
        with atomic_path(directory, replace_directory=False) as temporary_directory:
            temporary_directory.mkdir()
            metadata = create(temporary_directory)
            sizes = {path.name: path.stat().st_size for path in temporary_directory.iterdir()}
            write_json(temporary_directory / METADATA, metadata | {"file_sizes": sizes})
    except OSError as error:
        # An NFS client caches "does not exist", and so can miss another node's entry. That node
        # has mapped the files, so its entry stays. The server rejects the rename.
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def _remove_entry(directory: Path) -> None:
    # Renamed first, so that a kill cannot leave a partial entry under a valid name.
    remove_path(directory.rename(directory.with_name(f".{directory.name}.cleared.partial")))


def _remove_partial_entries(directory: Path) -> None:
    for path in find_partial_files(directory.parent, directory.name):
        remove_path(path)


def _list_evaluation_files(cache_directory: Path) -> list[Path]:
    """Translations come first, because they must not outlive their JSON file."""
    paths = cache_directory.glob(f"{EVALUATIONS}/*")
    cached_paths = [path for path in paths if _EVALUATION_NAME.fullmatch(path.name)]
    return sorted(cached_paths, key=lambda path: path.suffix != ".txt")


def _sum_sizes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def _lock_entry(cache_directory: Path, name: str) -> AbstractContextManager[None]:
    (cache_directory / "locks").mkdir(parents=True, exist_ok=True)
    return hold_lock(cache_directory / "locks" / name)
