"""The errors that the CLI reports without a traceback, each with its exit status."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Invalid input or config. The message names the cause. Exit status 2."""


class FormatVersionError(InputError):
    """A file has a newer format version. Unlike a corrupt file, it must not be skipped."""


class DivergenceError(InputError):
    """The gradients or the weights are no longer finite."""


class OutOfMemoryError(InputError):
    """A micro-batch does not fit in memory."""


class StorageError(InputError):
    """A checkpoint cannot be written, or a file system is not shared or has no locks."""


class RankTimeoutError(InputError):
    """A rank did not respond within `train.timeout_minutes`."""


class CheckFailedError(Exception):
    """A requested check failed. Exit status 1."""


class TrainingInterrupted(Exception):
    """Training saved a checkpoint and stopped on a signal. Exit status 128 + `signal_number`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) if isinstance(error, InputError | OSError) else repr(error)


@contextmanager
def set_error_filename(name: object) -> Iterator[None]:
    """Add `name` to an OSError that has no file name, such as that of a write to a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(name)
        raise


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into an InputError that names its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{feature} needs {error.name}: install the {extra} extra, with "
            f'pip install ".[{extra}]"'
        ) from error
