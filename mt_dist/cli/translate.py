import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mt_dist.cli import options
from mt_dist.cli.streams import is_standard_stream, read_input_blocks, show_progress
from mt_dist.config.decoding import SamplingConfig
from mt_dist.config.encoding import UTF8, Encoding
from mt_dist.config.validation import expand_path
from mt_dist.documents import FORMATS, detect_format
from mt_dist.errors import InputError
from mt_dist.storage.outputs import open_output
from mt_dist.text.lines import strip_compression_suffix

if TYPE_CHECKING:
    from mt_dist.inference.translator import Translator

_LINE_OPTIONS = ("nbest", "details", "raw")  # they have no meaning within a document


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    for name, stream in ("input", "stdin"), ("output", "stdout"):
        parser.add_argument(
            f"-{name[0]}",
            f"--{name}",
            type=expand_path,
            metavar="PATH",
            help=f"a file or a directory (default: {stream})",
        )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        metavar="FORMAT",
        help=f"{', '.join(FORMATS)} (default: by the input's suffix, or else text)",
    )
    options.add_search_options(parser)
    output_options = parser.add_mutually_exclusive_group()
    output_options.add_argument(
        "--nbest",
        type=int,
        metavar="N",
        help="write up to N TSV rows per line: number, score, text",
    )
    output_options.add_argument(
        "--details",
        action="store_true",
        default=None,
        help="write one JSON object per line: text, alignment, confidences and warnings",
    )
    parser.add_argument("--sample", action="store_true", help="draw each token at random")
    options.add_field_options(parser, SamplingConfig, top_k="K", temperature="T", seed="N")
    options.add_text_options(parser)
    options.add_runtime_options(parser)
    options.add_encoding_option(parser)
    parser.set_defaults(encoding=None)  # a document may declare its own


def run_command(arguments: Namespace) -> None:
    encoding = UTF8 if arguments.encoding is None else Encoding(arguments.encoding)
    is_directory = not is_standard_stream(arguments.input) and arguments.input.is_dir()
    suffix_format = arguments.input and detect_format(strip_compression_suffix(arguments.input))
    format_name = arguments.format or suffix_format or "text"
    if format_name == "text" and not is_directory:
        _translate_lines(arguments, encoding)
        return

    from mt_dist.cli.translate_documents import translate_directory, translate_file

    for name in _LINE_OPTIONS:
        if vars(arguments)[name] is not None:
            raise InputError(f"--{name} needs plain text: give one file, and --format text")
    if is_directory:
        translate_directory(arguments, _create_translator(arguments))
    else:
        translate_file(arguments, format_name, _create_translator(arguments))


def _create_translator(arguments: Namespace) -> "Translator":
    from mt_dist.inference.translator import Translator

    translator_options = options.get_translator_options(arguments)
    if arguments.nbest is not None:
        translator_options.setdefault("beam", arguments.nbest)
    return Translator(arguments.model, **translator_options)


def _translate_lines(arguments: Namespace, encoding: Encoding) -> None:
    translator, line_count = _create_translator(arguments), 0
    with (
        open_output(arguments.output, arguments.input, arguments.glossary) as output,
        show_progress(output) as add_progress,
    ):
        for lines in read_input_blocks(arguments.input, encoding):
            rows = _format_rows(lines, line_count + 1, translator, arguments)
            output.writelines(f"{row}\n" for row in rows)
            output.flush()
            line_count += len(lines)
            add_progress(len(lines))


def _format_rows(
    lines: list[str], first_number: int, translator: "Translator", arguments: Namespace
) -> Iterator[str]:
    if arguments.details:
        for result in translator.translate_detailed(lines):
            yield json.dumps(result.to_dict(), ensure_ascii=False)
    elif arguments.nbest is not None:
        for number, ranked in enumerate(translator.nbest(lines, arguments.nbest), first_number):
            yield from (f"{number}\t{score:.4f}\t{text}" for text, score in ranked)
    else:
        yield from translator.stream(lines)
