"""A pool of worker processes that share a list of calls with the calling thread."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from mt_dist.errors import format_error
from mt_dist.inference.worker_process import RemoteError, WorkerProcess

logger = logging.getLogger(__name__)


class WorkerPool[Target]:
    """Thread-safe. Workers start on demand, and each calls `create_target`, which is pickled.

    The pool closes if a worker fails, and in a forked process. `call_all` still works then.
    """

    def __init__(self, create_target: Callable[[], Target], max_worker_count: int) -> None:
        self.is_closed = False
        self._create_target, self._max_worker_count = create_target, max_worker_count
        self._workers: list[WorkerProcess] = []
        self._calls: SimpleQueue[tuple[Callable[[Target], Any], Future[Any]] | None] = SimpleQueue()
        self._lock = threading.RLock()  # a finalizer may call `close` in a thread that holds it
        _POOLS.add(self)

    def call_all[Result](
        self, functions: Sequence[Callable[[Target], Result]], local_target: Target
    ) -> list[Result]:
        """The result of each function, in order.

        The calling thread runs every function that no worker has taken, on `local_target`. So it
        never waits for a worker to start, or to finish another thread's call.
        """
        calls = [(function, Future[Result]()) for function in functions]
        results = {}
        try:
            self._submit_calls(calls[1:])
            for index, (function, future) in enumerate(calls):
                if future.cancel():
                    results[index] = function(local_target)
        finally:
            for _, future in calls:
                future.cancel()
        for index, (function, future) in enumerate(calls):
            if index not in results:
                # Repeated here, a failed call either succeeds or raises with its own traceback.
                results[index] = function(local_target) if future.exception() else future.result()
        return [results[index] for index in range(len(calls))]

    def close(self, error: Exception | None = None) -> None:
        """Kill the workers. `error` is the cause, if one of them failed."""
        with self._lock:
            if self.is_closed:
                return
            self.is_closed = True
        if error:
            logger.warning(f"A worker process failed, so none is used: {format_error(error)}")
        for worker in self._workers:
            worker.kill()
            self._calls.put(None)

    def detach_after_fork(self) -> None:
        self.is_closed, self._lock = True, threading.RLock()
        for worker in self._workers:
            worker.detach_after_fork()

    def _submit_calls(self, calls: list[tuple[Callable[[Target], Any], Future[Any]]]) -> None:
        with self._lock:
            if self.is_closed:
                return
            for call in calls:
                self._calls.put(call)
            try:
                while len(self._workers) < min(len(calls), self._max_worker_count):
                    self._workers.append(worker := WorkerProcess())
                    threading.Thread(target=self._feed_worker, args=[worker], daemon=True).start()
            except OSError as error:  # such as a limit on processes
                self.close(error)

    def _feed_worker(self, worker: WorkerProcess) -> None:
        try:
            worker.call(self._create_target)
            for function, future in iter(self._calls.get, None):
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(worker.call(function))
                    except Exception as error:
                        future.set_exception(error)
                        if not isinstance(error, RemoteError):
                            raise
        except Exception as error:
            self.close(error)
        finally:
            worker.close_pipes()


_POOLS: weakref.WeakSet[WorkerPool[Any]] = weakref.WeakSet()


def _detach_pools() -> None:
    for pool in _POOLS:
        pool.detach_after_fork()


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(after_in_child=_detach_pools)
