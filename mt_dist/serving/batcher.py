"""Merge the text units of concurrent requests into shared `Translator` calls."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from mt_dist.inference.translator import Translator
from mt_dist.serving.tasks import Task, UnitResult
from mt_dist.text.lines import batch_by_size
from mt_dist.text.units import TextUnit

# A window is the units of one call. Its size bounds how long a request delays others in its queue.
WINDOW_UNITS = 256
WINDOW_CHARACTERS = 1 << 15
MAX_WAIT_FRACTION = 0.1  # of a window's duration: the timeout for filling the next window
UNIT_OVERHEAD_CHARACTERS = 32  # a queued unit takes memory and time however short it is
MAX_SHORT_REQUEST_CHARACTERS = 1 << 13


class QueueFullError(Exception):
    """The request was not accepted, and the client may retry it."""


@dataclass(eq=False)
class _Job:
    units: list[TextUnit]
    task: Task
    future: asyncio.Future[list[UnitResult]]
    scheduled_count: int = 0
    results: list[UnitResult] = field(default_factory=list)


type _Window = list[tuple[_Job, TextUnit]]


class RequestBatcher:
    """Admits the requests of one model. Only the event loop's thread uses it, so it has no lock.

    Short and long requests have separate queues and threads. A unit is never split between
    windows, so in one queue a long paragraph would delay every other request.
    """

    def __init__(self, translator: Translator, max_queue_characters: int) -> None:
        self._max_queue_characters, self._queue_characters = max_queue_characters, 0
        self._short_queue, self._long_queue = _JobQueue(translator), _JobQueue(translator)

    async def translate(self, units: list[TextUnit], task: Task) -> list[UnitResult]:
        if not units:
            return []
        # The request's own size is not tested, or small requests would starve a large one.
        if self._queue_characters >= self._max_queue_characters:
            raise QueueFullError
        size = sum(len(unit.text) + UNIT_OVERHEAD_CHARACTERS for unit in units)
        queue = self._short_queue if size <= MAX_SHORT_REQUEST_CHARACTERS else self._long_queue
        self._queue_characters += size
        try:
            return await queue.submit_job(units, task)
        finally:
            self._queue_characters -= size


class _JobQueue:
    """A job in an idle queue starts at once. Those that arrive during a window form the next."""

    def __init__(self, translator: Translator) -> None:
        self._translator, self._executor = translator, ThreadPoolExecutor(1)
        self._jobs: deque[_Job] = deque()
        self._job_added = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    def submit_job(self, units: list[TextUnit], task: Task) -> asyncio.Future[list[UnitResult]]:
        job = _Job(units, task, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._job_added.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        return job.future

    async def _drain_queue(self) -> None:
        while window := self._take_window():
            start = time.monotonic()
            windows_by_task: defaultdict[Task, _Window] = defaultdict(list)
            for job, unit in window:
                windows_by_task[job.task].append((job, unit))
            for task_window in sorted(windows_by_task.values(), key=len):
                await self._run_window(task_window)
            expected_job_count = len(self._jobs) + len({job for job, _ in window})
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_WAIT_FRACTION * (time.monotonic() - start)):
                    await self._wait_for_jobs(expected_job_count)

    async def _wait_for_jobs(self, job_count: int) -> None:
        """Clients that have just got a response usually send another request.

        Without this wait they would alternate with the others in windows of half the size, which
        have more padding and take longer for each unit.
        """
        while len(self._jobs) < job_count and self._count_unscheduled_units() < WINDOW_UNITS:
            self._job_added = asyncio.Event()
            await self._job_added.wait()

    def _count_unscheduled_units(self) -> int:
        return sum(len(job.units) - job.scheduled_count for job in self._jobs)

    def _take_window(self) -> _Window:
        windows = batch_by_size(
            self._schedule_units(), lambda item: len(item[1].text), WINDOW_UNITS, WINDOW_CHARACTERS
        )
        return next(windows, [])

    def _schedule_units(self) -> Iterator[tuple[_Job, TextUnit]]:
        """Round-robin, so that a job does not wait for the end of a longer one."""
        while self._jobs:
            job = self._jobs.popleft()
            if job.future.done():  # failed or cancelled
                continue
            job.scheduled_count += 1
            if job.scheduled_count < len(job.units):
                self._jobs.append(job)
            yield job, job.units[job.scheduled_count - 1]

    async def _run_window(self, window: _Window) -> None:
        """All jobs of `window` have the same task."""
        jobs = list(dict.fromkeys(job for job, _ in window))
        try:
            results = await asyncio.get_running_loop().run_in_executor(
                self._executor, jobs[0].task.translate, self._translator, [x for _, x in window]
            )
        except Exception as error:
            if len(jobs) > 1:  # retry separately, so that only the request that caused it fails
                for job in jobs:
                    await self._run_window([item for item in window if item[0] is job])
            elif not jobs[0].future.done():
                jobs[0].future.set_exception(error)
            return
        for (job, _), result in zip(window, results, strict=True):
            job.results.append(result)
            if len(job.results) == len(job.units) and not job.future.done():
                job.future.set_result(job.results)
