"""`mt-dist translate` in this process, which avoids the start-up time of a subprocess."""

import io
from argparse import ArgumentParser
from contextlib import redirect_stdout

from helpers import BUNDLE

from mt_dist.cli import translate


def run_translate(*arguments, model=BUNDLE):
    """Returns stdout. An error is raised, and not printed."""
    translate.add_arguments(parser := ArgumentParser())
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as stdout:
        translate.run_command(parser.parse_args(map(str, [model, *arguments])))
    return stdout.buffer.getvalue().decode()
