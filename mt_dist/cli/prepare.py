import sys
from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.config import parse_overrides


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config_options(parser)
    add = parser.add_argument
    add("--output", metavar="PREFIX", help="write the retained pairs to PREFIX.<language>")
    add("--rejected", metavar="FILE", help="write the other pairs with their reasons, as TSV")


def run_command(arguments: Namespace) -> None:
    from mt_dist.api import prepare_data
    from mt_dist.console import log_to_console

    if is_stdout_free := arguments.rejected != "-":
        log_to_console()  # the progress of a large corpus
    result = prepare_data(
        arguments.config,
        parse_overrides(arguments.overrides),
        output_prefix=arguments.output,
        rejected_path=arguments.rejected,
    )
    print(result.report, file=sys.stdout if is_stdout_free else sys.stderr)
