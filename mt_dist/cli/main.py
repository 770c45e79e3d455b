"""Dispatch to a command, and turn errors into a message and an exit status."""

import argparse
import importlib
import io
import os
import signal
import sys
import time
from typing import NoReturn, cast

from mt_dist.environment import read_rank_environment, set_torch_environment
from mt_dist.errors import (
    CheckFailedError,
    InputError,
    TrainingInterrupted,
    format_error,
    set_error_filename,
)
from mt_dist.version import __version__

COMMANDS = {
    "prepare": "read, clean and tokenize a corpus, and print its statistics",
    "train": "train a model in one process, or resume a run",
    "export": "export a run as a verified ONNX bundle",
    "check": "repeat the export check of a bundle against its run",
    "upload": "publish a bundle on the Hugging Face Hub",
    "translate": "translate lines, a document or a directory of documents",
    "serve": "serve models over HTTP, with the API of LibreTranslate",
    "evaluate": "score models on test sets",
    "score": "compute the log-probability of sentence pairs",
    "plot": "plot attention weights or training curves",
    "cache": "list or clear cached data, models and translations",
}


def main(command: str | None = None) -> None:
    """Run `command` on `sys.argv`. Without `command`, the first argument names it."""
    set_torch_environment()
    argv = sys.argv[1:]
    if command is None:
        command, argv = _parse_command(argv[:1]), argv[1:]
    module = importlib.import_module(f"mt_dist.cli.{command}")
    parser = argparse.ArgumentParser(f"mt-dist {command}", description=COMMANDS[command])
    module.add_arguments(parser)
    arguments = parser.parse_intermixed_args(argv)

    sys.stderr = sys.stderr or io.StringIO()  # None if its descriptor is closed
    if sys.stdout is None:
        _exit_with_message("error: standard output is closed", 2)
    # Buffered even under `python -u`, so that a failed `print` is raised by `_flush_stdout`.
    stdout = cast(io.TextIOWrapper, sys.stdout)
    stdout.reconfigure(encoding="utf-8", errors="replace", newline="\n", write_through=False)
    # Raises SystemExit, so that `finally` blocks remove partial files.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    try:
        try:
            module.run_command(arguments)
        finally:
            _flush_stdout()
    except BrokenPipeError:
        pass  # the reader has what it needs, as with `| head`
    except CheckFailedError as error:
        _exit_with_message(f"check failed: {error}", 1)
    except (InputError, OSError) as error:
        _exit_with_message(f"error: {format_error(error)}", 2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except TrainingInterrupted as interruption:
        sys.exit(128 + interruption.signal_number)


def _parse_command(argv: list[str]) -> str:
    parser = argparse.ArgumentParser(
        "mt-dist",
        description="Train GRU translation models, and export them to BLEU-checked ONNX.",
        epilog="commands:\n" + "\n".join(f"  {name:11}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mt-dist {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    return parser.parse_args(argv).command


def _flush_stdout() -> None:
    try:
        with set_error_filename("standard output"):
            sys.stdout.flush()
    except OSError as error:
        # Otherwise the interpreter's final flush raises the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise


def _exit_with_message(message: str, exit_status: int) -> NoReturn:
    if read_rank_environment().local_rank != 0:
        # Wait 5 s so that only local rank 0 prints an error that all ranks raise. The launcher
        # terminates the other ranks when it exits.
        time.sleep(5)
    print(f"mt-dist: {message}", file=sys.stderr)
    sys.exit(exit_status)
