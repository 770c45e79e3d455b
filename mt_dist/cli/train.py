from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.config import parse_overrides


def add_arguments(parser: ArgumentParser) -> None:
    options.add_config_options(parser)
    parser.add_argument(
        "--run-dir", metavar="DIR", help="default: runs/<config name>, or runs/fine-tuned"
    )


def run_command(arguments: Namespace) -> None:
    from mt_dist.api import train_model
    from mt_dist.console import log_to_console

    log_to_console()
    overrides = parse_overrides(arguments.overrides)
    train_model(arguments.config, overrides, run_directory=arguments.run_dir)
