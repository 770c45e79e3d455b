from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.config.decoding import DecodingConfig


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("bundle", metavar="BUNDLE", help="a directory, or hf:OWNER/NAME[@REVISION]")
    options.add_field_options(parser, DecodingConfig, threads="N")


def run_command(arguments: Namespace) -> None:
    from mt_dist.api import check_bundle

    result = check_bundle(arguments.run, arguments.bundle, threads=arguments.threads)
    print(result.format_summary())
    print("The check passed.")
