import os
import sys
from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It needs a token with write access: set HF_TOKEN, or run `hf auth login`."
    parser.add_argument("bundle", metavar="BUNDLE")
    parser.add_argument("name", metavar="hf:OWNER/NAME[@BRANCH]")
    parser.add_argument(
        "--public",
        action="store_true",
        help="create a public repository, or write to an existing one (default: private)",
    )


def run_command(arguments: Namespace) -> None:
    if not sys.stderr.isatty():  # the Hub client would also draw its progress bars into a log
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from mt_dist import upload_bundle

    result = upload_bundle(arguments.bundle, arguments.name, public=arguments.public)
    visibility = "public" if arguments.public else "private"
    print(f"Uploaded {', '.join(result.file_names)} to {result.url} ({visibility})")
    print(f"This version is {result.model}")
