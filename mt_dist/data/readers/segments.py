"""Files with one side of a corpus: plain lines, or WMT's SGML or XML."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mt_dist.config.encoding import Encoding
from mt_dist.data.readers import wmt
from mt_dist.data.readers.wmt import IdentifiedLine, Role
from mt_dist.errors import InputError
from mt_dist.text.lines import align_lines, get_format_suffix, read_lines, read_parallel
from mt_dist.text.tables import Row

MARKUP_SUFFIXES = (".sgm", ".sgml", ".xml", ".tmx")


def read_segments(path: Path, encoding: Encoding, role: Role) -> Iterator[IdentifiedLine]:
    """`role` selects the side of an XML file that has several."""
    suffix = get_format_suffix(path)
    if suffix == ".xml":
        return wmt.read_xml_segments(path, role)
    if suffix == ".tmx":
        raise InputError(f"{path} has both languages: name it alone, as the corpus or --test-set")
    if suffix in MARKUP_SUFFIXES:
        return wmt.read_sgml_segments(path, encoding)
    return (IdentifiedLine("", line) for line in read_lines(path, encoding))


def read_pair(files: list[Path], encoding: Encoding) -> Iterator[Row]:
    if not any(get_format_suffix(path) in MARKUP_SUFFIXES for path in files):
        return read_parallel(files, encoding)  # the same rows, with less overhead
    streams = [read_segments(files[0], encoding, "src"), read_segments(files[1], encoding, "ref")]
    return align_segments(streams, [str(path) for path in files])


def align_segments(streams: Sequence[Iterator[IdentifiedLine]], names: list[str]) -> Iterator[Row]:
    """Like `align_lines`. Where both sides have identifiers, they must be equal."""
    for number, first, second in align_lines(streams, names):
        if first.identifier and second.identifier and first.identifier != second.identifier:
            raise InputError(
                f"segment {number} is {first.identifier} in {names[0]}, but {second.identifier} "
                f"in {names[1]}"
            )
        yield number, first.text, second.text
