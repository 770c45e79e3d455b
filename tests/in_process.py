"""Run the CLI in the test's process, which saves the seconds that importing torch takes."""

import runpy
import sys
from unittest import mock

from mt_dist.cli.main import main


def run_main(*arguments, script=None):
    """Run `mt-dist`, or the file `script`, and return its exit status. Read `capsys` for output."""
    argv = ["mt-dist", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), mock.patch("signal.signal"):
        try:
            runpy.run_path(str(script), run_name="__main__") if script else main()
        except SystemExit as error:
            return error.code
    return 0


def run_main_expecting_error(capsys, *arguments):
    """The stderr of a command that must exit with status 2 and at most two lines of message."""
    capsys.readouterr()
    assert run_main(*arguments) == 2
    stderr = capsys.readouterr().err
    assert len(stderr.splitlines()) <= 2, stderr
    return stderr
