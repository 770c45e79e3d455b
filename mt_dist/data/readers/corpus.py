"""The format-independent interface of a corpus."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mt_dist.errors import InputError
from mt_dist.storage.files import compute_cache_key, compute_file_digest
from mt_dist.text.tables import MalformedRow, Row, TableOptions


@dataclass(frozen=True)
class ReadOptions(TableOptions):
    split: str  # of a Hub dataset whose name has none
    languages_option: str  # the flags or keys that an error message tells the user to set


@dataclass(frozen=True)
class Corpus:
    name: str
    files: list[Path]
    parse_rows: Callable[[], Iterator[Row | MalformedRow]]
    compute_digest: Callable[[], str]  # of the content, for the cache key

    @classmethod
    def from_files(
        cls,
        name: str,
        files: Sequence[Path],
        parse_rows: Callable[[], Iterator[Row | MalformedRow]],
    ) -> Self:
        def compute_digest() -> str:  # the suffixes select the reader
            with ThreadPoolExecutor() as executor:
                digests = list(executor.map(compute_file_digest, files))
            return compute_cache_key([path.suffixes[-2:] for path in files], digests)

        return cls(name, list(files), parse_rows, compute_digest)

    def read_rows(self) -> Iterator[Row]:
        """For validation and test sets, whose score a dropped row would change."""
        for row in self.parse_rows():
            if isinstance(row, MalformedRow):
                raise InputError(row.message)
            yield row
