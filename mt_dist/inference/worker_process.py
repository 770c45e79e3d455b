"""A child process that calls pickled functions on its own instance of one object.

Unlike a `multiprocessing` worker, it does not import the parent's `__main__`, and it exits as soon
as its parent does: the operating system then closes its standard input.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, cast

from mt_dist.errors import format_error


class RemoteError(Exception):
    """A function raised an exception in the worker, which is still usable."""


class WorkerProcess:
    """One thread sends the requests. The first is the factory of the object."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],  # -P: import only from the parent's sys.path
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # Ctrl-C is for the parent to handle
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._responses = cast(IO[bytes], self._process.stdout)

    def call(self, function: Callable[..., Any]) -> Any:
        _write_message(self._requests, pickle.dumps(function))
        result, error_message = pickle.load(self._responses)
        if error_message is not None:
            raise RemoteError(error_message)
        return result

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close_pipes(self) -> None:
        for pipe in self._requests, self._responses:
            with suppress(OSError):  # of flushing to a dead process
                pipe.close()

    def detach_after_fork(self) -> None:
        """A forked copy of the request pipe would keep the worker alive after its parent."""
        if not self._requests.closed:
            # Not `close`, which takes a lock that another thread may have held at the fork.
            _redirect_to_null(self._requests.fileno())


def _redirect_to_null(descriptor: int) -> None:
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, descriptor)
    os.close(null_descriptor)


def _write_message(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _read_requests(requests: SimpleQueue[bytes]) -> None:
    """In a thread of its own, so that the end of the input also interrupts a running function."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve_requests() -> None:
    responses = os.fdopen(os.dup(1), "wb")
    _redirect_to_null(1)  # a library's output would corrupt a response
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_read_requests, args=[requests]).start()
    target = None
    while True:
        result, error_message = None, None
        try:
            function = pickle.loads(requests.get())
            if target is None:
                target = function()
            else:
                result = function(target)
        except Exception as error:
            error_message = format_error(error)
        _write_message(responses, (result, error_message))


if __name__ == "__main__":
    try:
        _serve_requests()
    finally:
        os._exit(1)  # the parent reports it, and the reading thread would block a normal exit
