"""Corpora of records: JSON, JSON Lines, Parquet and Hub rows, flat or under `translation`."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from mt_dist.data.readers.corpus import ReadOptions
from mt_dist.errors import InputError, require_extra
from mt_dist.text.lines import (
    ARCHIVE_ERRORS,
    MAX_LINE_CHARACTERS,
    check_line_length,
    open_binary,
    read_lines,
    read_text,
)
from mt_dist.text.tables import MalformedRow, Row

ARROW_BATCH_ROWS = 64  # few, because each text may have MAX_LINE_CHARACTERS
_DECODER = json.JSONDecoder(strict=False)
_ITEM_START = re.compile(r"\s*[\[,]\s*")
_LEADING_PUNCTUATION = re.compile(r"[\s\[\],]*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(path: Path, options: ReadOptions) -> Iterator[Row | MalformedRow]:
    """One array of records, or one record per line."""
    first_block = next(filter(str.strip, read_text(path, options.encoding)), "")
    if first_block.lstrip().startswith("["):
        return convert_records(_parse_array(path, options), str(path), options)
    return _parse_lines(path, options)


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Row | MalformedRow]:
    with require_extra("train", f"reading {path}"):
        import pyarrow.parquet

    with open_binary(path) as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream, page_checksum_verification=True)
            yield from read_arrow(file.iter_batches(ARROW_BATCH_ROWS), str(path), options)
        except (pyarrow.ArrowException, UnicodeDecodeError, *ARCHIVE_ERRORS) as error:
            raise InputError(f"{path} is corrupt, or is not Parquet: {error}") from None


def read_arrow(
    batches: Iterable[Any], name: str, options: ReadOptions
) -> Iterator[Row | MalformedRow]:
    records = chain.from_iterable(batch.to_pylist() for batch in batches)
    return convert_records(records, name, options)


def convert_records(
    records: Iterable[Any], name: str, options: ReadOptions
) -> Iterator[Row | MalformedRow]:
    for number, record in enumerate(records, 1):
        yield _convert_record(record, number, f"{name}, row {number}", options)


def _parse_lines(path: Path, options: ReadOptions) -> Iterator[Row | MalformedRow]:
    for number, line in enumerate(read_lines(path, options.encoding), 1):
        location = f"{path}, line {number}"
        if not line.strip():
            yield number, "", ""
            continue
        try:
            record = _DECODER.decode(line.lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            yield MalformedRow(number, f"{location}: not JSON ({error})")
        else:
            yield _convert_record(record, number, location, options)


def _parse_array(path: Path, options: ReadOptions) -> Iterator[Any]:
    """Yield the items as their text arrives, because the array may not fit in memory."""
    text, item_count = "", 0
    for block in read_text(path, options.encoding):
        text, position = text + block, 0
        while start := _ITEM_START.match(text, position):
            try:
                item, position = _DECODER.raw_decode(text, start.end())
            except (ValueError, RecursionError):  # invalid, or continued in the next block
                break
            item_count += 1
            yield item
        # White space between items is dropped, so that it does not count towards the limit.
        text = _LEADING_PUNCTUATION.sub(lambda x: "".join(x[0].split()), text[position:], count=1)
        if len(text) > MAX_LINE_CHARACTERS:
            break
    if text not in ("]", "[]", ",]"):
        raise InputError(
            f"{path}, row {item_count + 1}: not JSON, truncated, or longer than the limit of "
            f"{MAX_LINE_CHARACTERS:,} characters"
        )


def _convert_record(
    record: Any, number: int, location: str, options: ReadOptions
) -> Row | MalformedRow:
    if isinstance(record, dict) and isinstance(record.get("translation"), dict):
        record = record["translation"]
    if not isinstance(record, dict):
        return MalformedRow(number, f"{location}: not an object with a field for each language")
    fields = {name.casefold(): value for name, value in record.items()}
    texts = []
    for name in options.columns or (options.source, options.target):
        if name.casefold() not in fields:
            return MalformedRow(
                number,
                f"{location}: no field {name!r} among {', '.join(record)}. Set "
                f"{options.languages_option}, or {options.columns_option}",
            )
        text = fields[name.casefold()]
        if not isinstance(text, str | None):
            return MalformedRow(number, f"{location}: the field {name!r} is not text")
        check_line_length(text or "", location)
        # JSON can encode a lone surrogate, which Arrow cannot store.
        texts.append(_LONE_SURROGATE.sub("", text or ""))
    return number, texts[0], texts[1]
