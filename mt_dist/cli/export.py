from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.config.decoding import DecodingConfig


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run, or one of its checkpoints")
    parser.add_argument("--out", required=True, metavar="BUNDLE")
    parser.add_argument("--int8", action="store_true", help="quantize to int8, with a shortlist")
    options.add_field_options(parser, DecodingConfig, threads="N")


def run_command(arguments: Namespace) -> None:
    from mt_dist.api import export_model

    result = export_model(
        arguments.run, arguments.out, int8=arguments.int8, threads=arguments.threads
    )
    print(result.check.format_summary())
    print(f"The check passed. Wrote {result.bundle_directory} ({result.size_bytes / 1e6:.1f} MB)")
