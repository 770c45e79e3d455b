"""The reader registry, for `data.train`, `data.valid` and test sets."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mt_dist.config import DataConfig
from mt_dist.config.validation import expand_path
from mt_dist.data.readers import archives, records, segments, synthetic, tmx, wmt
from mt_dist.data.readers.corpus import Corpus, ReadOptions
from mt_dist.errors import InputError, require_extra
from mt_dist.text.lines import find_language_file, get_format_suffix
from mt_dist.text.tables import MalformedRow, Row, read_csv, read_tsv

HUB_PREFIX = "hf:"
PAIR_SEPARATOR = "::"

ARCHIVE_READERS = {".zip": archives.read_zip, ".tgz": archives.read_tar, ".tar": archives.read_tar}
READERS: dict[str, Callable[[Path, ReadOptions], Iterator[Row | MalformedRow]]] = {
    ".tsv": read_tsv,
    ".txt": read_tsv,
    ".csv": read_csv,
    ".json": records.read_json,
    ".jsonl": records.read_json,
    ".parquet": records.read_parquet,
    ".tmx": tmx.read_tmx,
    ".xml": wmt.read_xml_pairs,
    **ARCHIVE_READERS,
}


def open_corpus(name: str, config: DataConfig, split: str = "train") -> Corpus:
    """A value of `data.train` or `data.valid`. `split` applies to a Hub dataset that names none."""
    options = ReadOptions(
        config.source,
        config.target,
        config.text_encoding,
        config.columns,
        split=split,
        languages_option="data.source and data.target",
        columns_option="data.columns",
    )
    return resolve_corpus(name, options)


def resolve_corpus(name: str, options: ReadOptions) -> Corpus:
    if name.startswith(HUB_PREFIX):
        with require_extra("train", f"reading {name}"):
            from mt_dist.data.readers import hub

        return hub.load_corpus(name, options)
    if name == "synthetic":
        return synthetic.generate_corpus(options)

    path = expand_path(name)
    if (reader := READERS.get(get_format_suffix(path))) and path.is_file():
        return Corpus.from_files(name, [path], partial(reader, path, options))
    files = split_file_pair(name) or _find_prefix_files(path, options)
    return Corpus.from_files(name, files, partial(segments.read_pair, files, options.encoding))


def split_file_pair(name: str) -> list[Path]:
    """The two files of `SOURCE::TARGET`, or an empty list for any other form."""
    if name.startswith(HUB_PREFIX) or PAIR_SEPARATOR not in name:
        return []
    return [expand_path(part) for part in name.split(PAIR_SEPARATOR, 1)]


def _find_prefix_files(prefix: Path, options: ReadOptions) -> list[Path]:
    try:
        source = find_language_file(prefix, options.source)
    except InputError:
        if prefix.is_file():
            raise InputError(
                f"{prefix} has no known corpus format ({', '.join(READERS)}). For a file with one "
                f"language, name the pair: SOURCE{PAIR_SEPARATOR}TARGET, or their common prefix"
            ) from None
        if get_format_suffix(prefix) in READERS:
            raise InputError(f"{prefix}: no such file") from None
        raise
    return [source, find_language_file(prefix, options.target)]
