"""`mt-dist translate` for a document, or for a directory of documents."""

import sys
from argparse import Namespace
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from mt_dist.cli.streams import get_input_name, is_standard_stream, read_input_bytes, show_progress
from mt_dist.documents import FORMATS, Document, detect_format, parse_document
from mt_dist.documents.limits import MAX_ARCHIVE_BYTES, MAX_TEXT_BYTES
from mt_dist.errors import InputError
from mt_dist.storage.mirror import Mirror
from mt_dist.storage.outputs import open_output
from mt_dist.text.lines import batch_by_size
from mt_dist.text.units import TextUnit

if TYPE_CHECKING:
    from mt_dist.inference.translator import Translator

_UNITS_PER_UPDATE = 4096  # of the progress bar; enough for full batches of similar lengths
_BYTES_PER_GROUP = 1 << 20  # small files are translated together, which also fills the batches


def translate_file(arguments: Namespace, format_name: str, translator: "Translator") -> None:
    document = _read_document(arguments.input, format_name, arguments, translator)
    with open_output(arguments.output, arguments.input, arguments.glossary) as output:
        if FORMATS[format_name].is_binary and output.isatty():
            raise InputError(f"a {format_name} file is binary: name the output with -o")
        with show_progress(output, "paragraphs", len(document.units)) as add_progress:
            translations = _translate_units(document.units, translator, add_progress)
        output.buffer.write(document.render(translations))


def translate_directory(arguments: Namespace, translator: "Translator") -> None:
    """Every document is parsed before the first write, so a malformed one leaves no output."""
    root: Path = arguments.input
    if is_standard_stream(arguments.output):
        raise InputError(f"{root} is a directory: name the output directory with -o")
    mirror = Mirror(root, arguments.output, arguments.glossary)
    formats = {
        path: format_name
        for path in mirror.files
        if (format_name := detect_format(path)) and not any(x[0] == "." for x in path.parts)
    }
    if not formats:
        raise InputError(f"{root} has no file with the suffix of a known format")
    if arguments.format:
        if len(names := sorted(set(formats.values()))) > 1:
            raise InputError(
                f"--format {arguments.format} would apply to files of several formats in {root} "
                f"({', '.join(names)}): omit it, so that each file's suffix selects its format"
            )
        formats = dict.fromkeys(formats, arguments.format)

    def read_document(path: Path) -> Document[bytes]:
        return _read_document(root / path, formats[path], arguments, translator)

    unit_count = sum(len(read_document(path).units) for path in formats)
    mirror.create_layout()
    groups = batch_by_size(formats, lambda x: (root / x).stat().st_size, 1024, _BYTES_PER_GROUP)
    with show_progress(None, "paragraphs", unit_count) as add_progress:
        for paths in groups:
            documents = list(map(read_document, paths))
            units = list(chain.from_iterable(document.units for document in documents))
            translations = iter(_translate_units(units, translator, add_progress))
            for path, document in zip(paths, documents, strict=True):
                content = document.render(list(islice(translations, len(document.units))))
                mirror.write_file(path, content)
    for path in mirror.files:
        if path not in formats:
            mirror.write_file(path)
    copied_count = len(mirror.files) - len(formats)
    print(f"Files translated: {len(formats):,}, copied: {copied_count:,}", file=sys.stderr)


def _read_document(
    path: Path | None, format_name: str, arguments: Namespace, translator: "Translator"
) -> Document[bytes]:
    limit = MAX_ARCHIVE_BYTES if FORMATS[format_name].is_binary else MAX_TEXT_BYTES
    return parse_document(
        read_input_bytes(path, limit),
        format_name,
        translator.backend.languages,
        name=get_input_name(path),
        encoding=arguments.encoding,
    )


def _translate_units(
    units: list[TextUnit], translator: "Translator", add_progress: Callable[[int], object]
) -> list[TextUnit]:
    translations: list[TextUnit] = []
    for start in range(0, len(units), _UNITS_PER_UPDATE):
        translations += translator.translate_units(units[start : start + _UNITS_PER_UPDATE])
        add_progress(len(translations) - start)
    return translations
