"""Two columns of a TSV or CSV file, as spreadsheets and scripts save it."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from mt_dist.config.encoding import Encoding
from mt_dist.errors import InputError
from mt_dist.text.lines import MAX_LINE_CHARACTERS, open_binary, read_blocks, read_lines
from mt_dist.text.normalize import normalize
from mt_dist.text.tsv_quoting import has_quoting_convention, unquote_cell

HEAD_LINES = 30  # lines to search for a header, which may follow titles and notes
_COMMENT = re.compile(r"#(?!\w[^\t,;]*[\t,;]).*")  # unlike a row for a hashtag
NumberedRow = tuple[int, list[str]]  # a row's line number, and its cells
Row = tuple[int, str, str]  # line or row number, source text, target text


class MalformedRow(NamedTuple):
    """A row without its two texts, after which reading can continue."""

    number: int
    message: str  # with the location


@dataclass(frozen=True)
class TableOptions:
    source: str  # language codes, which a header row may use as column names
    target: str
    encoding: Encoding
    columns: tuple[str, ...]  # two names or 1-based numbers, or empty for the language codes
    columns_option: str  # the flag or key that an error message tells the user to set
    is_term_list: bool = field(
        default=False, kw_only=True
    )  # it may be empty, and have comment lines and optional columns


def read_tsv(path: Path, options: TableOptions) -> Iterator[Row | MalformedRow]:
    """Quotes are literal text, unless they follow a spreadsheet's quoting convention."""
    _, lines = _peek_lines(path, options)
    with open_binary(path) as stream:
        is_quoted = has_quoting_convention(read_blocks(stream, str(path), options.encoding))
    if is_quoted:
        return _select_columns(
            _reject_merged_rows(_parse_rows(lines, "\t", path), path), path, options
        )
    rows = (
        [unquote_cell(cell, not options.is_term_list) for cell in line.split("\t")]
        for line in lines
    )
    return _select_columns(enumerate(rows, 1), path, options)


def read_csv(path: Path, options: TableOptions) -> Iterator[Row | MalformedRow]:
    head, lines = _peek_lines(path, options)
    delimiter = _detect_delimiter(head, path, options)
    return _select_columns(_parse_rows(lines, delimiter, path), path, options)


def _parse_rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[NumberedRow]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=delimiter, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: unbalanced quotes ({error})") from None


def _reject_merged_rows(rows: Iterator[NumberedRow], path: Path) -> Iterator[NumberedRow]:
    """A quote that is text can open a cell that a later row's quote closes."""
    max_column_count = 2
    for number, cells in rows:
        text = "\t".join(cells)
        if "\n" in text and text.count("\t") >= 2 * (max_column_count - 1):
            raise InputError(
                f"{path}, line {number}: ambiguous quote. It either is text, or opens a cell that "
                "contains the following rows. Remove or double it, or save the table as CSV"
            )
        max_column_count = max(max_column_count, len(cells))
        yield number, cells


def _peek_lines(path: Path, options: TableOptions) -> tuple[list[str], Iterable[str]]:
    """The first lines, and all the lines."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = (line.replace("\r", " ") for line in read_lines(path, options.encoding))
    if options.is_term_list:
        lines = ("" if _COMMENT.fullmatch(line) else line for line in lines)
    head = list(islice(lines, HEAD_LINES))
    if not (any(head) or options.is_term_list):
        raise InputError(f"{path} is empty")
    return head, chain(head, lines)


def _detect_delimiter(head: list[str], path: Path, options: TableOptions) -> str:
    """The delimiter that yields a header, or else the only one with a constant column count."""
    if options.is_term_list:  # the first that every row has; a term may contain a comma
        tables = {x: list(filter(None, csv.reader(head, delimiter=x))) for x in "\t;"}
        return next((x for x, rows in tables.items() if all(row[1:] for row in rows)), ",")
    candidates = []
    for delimiter in ",;\t|":
        rows = [cells for cells in csv.reader(head, delimiter=delimiter) if cells]
        if any(_find_header_columns(cells, options) for cells in rows):
            return delimiter
        if len({len(cells) for cells in rows}) == 1 and len(rows[0]) > 1:
            candidates.append(delimiter)
    if len(candidates) != 1:
        raise _make_no_header_error(path, options)
    return candidates[0]


def _get_column_indices(options: TableOptions) -> list[int]:
    numbered = all(column.isdecimal() and int(column) > 0 for column in options.columns)
    return [int(column) - 1 for column in options.columns] if numbered else []


def _find_header_columns(cells: list[str], options: TableOptions) -> list[int]:
    """The source and target column indices, or an empty list if `cells` is not the header."""
    languages = (options.source, options.target)
    names = languages if _get_column_indices(options) else options.columns or languages
    actual = [normalize(cell).casefold() for cell in cells]
    expected = [normalize(name).casefold() for name in names]
    return [actual.index(name) for name in expected] if set(expected) <= set(actual) else []


def _select_columns(
    rows: Iterator[NumberedRow], path: Path, options: TableOptions
) -> Iterator[Row | MalformedRow]:
    head = list(islice(rows, HEAD_LINES))
    columns = _get_column_indices(options)
    column_count = mode([len(cells) for _, cells in head if len(cells) > 1] or [0])
    # Without a header, only the column count shows that a row's cells have shifted.
    min_column_count = column_count
    for index, (_, cells) in enumerate(head):
        if header_columns := _find_header_columns(cells, options):
            columns, column_count, head = columns or header_columns, len(cells), head[index + 1 :]
            min_column_count = 0
            break
    if not columns:
        raise _make_no_header_error(path, options)

    min_column_count = max(min_column_count, max(columns) + 1)
    if options.is_term_list:
        min_column_count, column_count = max(columns) + 1, MAX_LINE_CHARACTERS
    for number, cells in chain(head, rows):
        if not any(map(str.strip, cells)):
            yield number, "", ""
        elif len(cells) < min_column_count or any(map(str.strip, cells[column_count:])):
            # A stray delimiter or line break would pair the wrong texts.
            yield MalformedRow(
                number,
                f"{path}, line {number}: expected {max(column_count, min_column_count)} columns, "
                f"got {len(cells)}",
            )
        else:
            yield number, cells[columns[0]], cells[columns[1]]


def _make_no_header_error(path: Path, options: TableOptions) -> InputError:
    return InputError(
        f"{path}: no header row names the {options.source} and {options.target} columns. Add "
        f"one, or set {options.columns_option} to their names or numbers, source first, as in 2,1"
    )
