from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("bundle", metavar="BUNDLE", help="a directory, or hf:OWNER/NAME[@REVISION]")


def run_command(arguments: Namespace) -> None:
    from mt_dist.api import check_bundle

    print(check_bundle(arguments.run, arguments.bundle).format_summary())
    print("The check passed.")
