"""A command's input stream and progress display."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO, cast

from mt_dist.config.encoding import Encoding
from mt_dist.config.validation import expand_path
from mt_dist.errors import InputError
from mt_dist.text.lines import BLOCK_BYTES, open_binary, read_blocks, read_bytes


def is_standard_stream(path: Path | None) -> bool:
    """None and `-` are stdin or stdout."""
    return path is None or str(path) == "-"


def get_input_name(path: Path | None) -> str:
    return "standard input" if is_standard_stream(path) else str(path)


def read_input_blocks(path: Path | None, encoding: Encoding) -> Iterator[list[str]]:
    with _open_input(path) as stream:
        _enlarge_pipe(stream)
        yield from read_blocks(stream, get_input_name(path), encoding)


def read_input_bytes(path: Path | None, max_bytes: int) -> bytes:
    content = io.BytesIO()
    with _open_input(path) as stream:
        while block := read_bytes(stream, name := get_input_name(path)):
            if content.tell() + len(block) > max_bytes:
                raise InputError(f"{name}: larger than the limit of {max_bytes:,} bytes")
            content.write(block)
    return content.getvalue()


@contextmanager
def show_progress(
    output: TextIO | None, unit: str = "lines", total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that adds to a count on the terminal, unless `output` is one too."""
    if not sys.stderr.isatty() or (output and output.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", delay=0 if total else 1, leave=False) as progress_bar:
        yield progress_bar.update


@contextmanager
def _open_input(path: Path | None) -> Iterator[io.BufferedIOBase]:
    if path and not is_standard_stream(path):
        with open_binary(expand_path(path)) as stream:
            yield stream
    elif sys.stdin is None:
        raise InputError("standard input is closed")
    else:
        yield cast(io.BufferedIOBase, sys.stdin.buffer)


def _enlarge_pipe(stream: io.BufferedIOBase) -> None:
    """A block is at most the content of the pipe, and the default 64 KiB cannot fill many cores."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # not a pipe, or over the user's limit
            fcntl.fcntl(stream.fileno(), fcntl.F_SETPIPE_SZ, BLOCK_BYTES)
