from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.cli.streams import read_input_blocks, show_progress
from mt_dist.config.decoding import SamplingConfig
from mt_dist.config.encoding import Encoding
from mt_dist.config.validation import expand_path
from mt_dist.storage.outputs import open_output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("-i", "--input", type=expand_path, metavar="FILE", help="default: stdin")
    parser.add_argument("-o", "--output", type=expand_path, metavar="FILE", help="default: stdout")
    options.add_search_options(parser)
    parser.add_argument(
        "--nbest",
        type=int,
        metavar="N",
        help="write up to N TSV rows per line: number, score, text",
    )
    parser.add_argument("--sample", action="store_true", help="draw each token at random")
    options.add_field_options(parser, SamplingConfig, top_k="K", temperature="T", seed="N")
    options.add_text_options(parser)
    options.add_runtime_options(parser)
    options.add_encoding_option(parser)


def run_command(arguments: Namespace) -> None:
    from mt_dist.inference.translator import Translator

    translator_options = options.get_translator_options(arguments)
    if arguments.nbest is not None:
        translator_options.setdefault("beam", arguments.nbest)
    blocks = read_input_blocks(arguments.input, Encoding(arguments.encoding))
    translator = Translator(arguments.model, **translator_options)

    line_count = 0
    with (
        open_output(arguments.output, arguments.input, arguments.glossary) as output,
        show_progress(output) as add_progress,
    ):
        for lines in blocks:
            if arguments.nbest is None:
                output.writelines(f"{line}\n" for line in translator.stream(lines))
            else:
                nbest_lists = translator.nbest(lines, arguments.nbest)
                for number, ranked in enumerate(nbest_lists, line_count + 1):
                    output.writelines(f"{number}\t{score:.4f}\t{text}\n" for text, score in ranked)
            output.flush()
            line_count += len(lines)
            add_progress(len(lines))
