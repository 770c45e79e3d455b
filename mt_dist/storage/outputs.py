"""Text output to a path that the user names: a file, a pipe, a device or stdout."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from mt_dist.config.validation import expand_path
from mt_dist.errors import InputError, set_error_filename
from mt_dist.storage.files import atomic_path, is_mt_dist_metadata
from mt_dist.text.lines import COMPRESSED_OPENERS

MAX_INHERITED_DESCRIPTOR = 255
_STDIN_DESCRIPTOR = 0


def check_output_path(output: Path | None, *inputs: Path | None) -> None:
    """Reject an output that is a directory, stdin, one of the `inputs`, or a file of a model."""
    if output is None or str(output) == "-":
        return
    if (output := expand_path(output)).is_dir():
        raise InputError(f"{output} is a directory, and the output must be a file")
    if not output.is_file():
        return
    input_paths = [expand_path(path) for path in inputs if path]
    if _find_inherited_descriptor(output) == _STDIN_DESCRIPTOR or any(
        path.exists() and output.samefile(path) for path in input_paths
    ):
        raise InputError(f"{output} is also an input, and would be lost: write to another file")
    if _is_model_file(output) or _is_model_file(output.resolve()):
        raise InputError(f"{output} is part of a model, and would be lost: write to another file")


@contextmanager
def open_output(path: Path | None, *inputs: Path | None) -> Iterator[TextIO]:
    """None and `-` are stdout. A file is written atomically, and compressed by its suffix."""
    check_output_path(path, *inputs)
    if path is None or str(path) == "-":
        with set_error_filename("standard output"):
            yield sys.stdout
        return

    path = expand_path(path)
    descriptor = _find_inherited_descriptor(path) if path.is_file() else None
    if descriptor is not None or (path.exists() and not path.is_file()):
        # A pipe, a device, or a file that the shell has opened, as in `-o /dev/stdout >> log`.
        destination = path if descriptor is None else os.dup(descriptor)
        with (
            set_error_filename(path),
            open(destination, "a", encoding="utf-8", newline="\n") as file,  # noqa: PTH123
        ):
            yield file
    else:
        opener = COMPRESSED_OPENERS.get(path.suffix.lower(), open)
        with (
            atomic_path(path) as temporary_path,
            opener(temporary_path, "wt", encoding="utf-8", newline="\n") as file,
        ):
            yield file


def _find_inherited_descriptor(path: Path) -> int | None:
    """The descriptor under which the parent process passed this file, if it did."""
    status = path.stat()
    for descriptor in range(MAX_INHERITED_DESCRIPTOR + 1):
        with suppress(OSError):  # not open
            if os.path.samestat(os.fstat(descriptor), status) and os.get_inheritable(descriptor):
                return descriptor
    return None


def _is_model_file(path: Path) -> bool:
    from mt_dist.storage import bundle, checkpoint, run  # here, so that `--help` loads no numpy

    metadata_names = bundle.MANIFEST, run.METADATA, checkpoint.METADATA
    patterns = *metadata_names, *run.FILE_PATTERNS, "*.onnx", bundle.WEIGHTS
    return any(map(path.match, patterns)) and any(
        is_mt_dist_metadata(path.with_name(name)) for name in metadata_names
    )
