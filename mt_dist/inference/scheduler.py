"""Spread a window over the cores: with threads for a small job, and processes for a large one.

Threads start at once, but text processing and search hold the GIL. Worker processes do that work
too, but each must first import the package and open the bundle.
"""

import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mt_dist.inference.backends.base import Backend
from mt_dist.inference.batching import WINDOW_LINES, split_into_windows
from mt_dist.inference.window_translator import TranslationSettings, WindowTranslator
from mt_dist.inference.worker_pool import WorkerPool

# Times the beam size, over all calls: seconds of work, which repay the start of the workers.
MIN_PROCESS_CHARACTERS = 1 << 18
MAX_THREAD_SPEEDUP = 6  # the GIL is held for about a sixth of the time
MIN_CHUNK_CHARACTERS = 1 << 13
ITEM_OVERHEAD_CHARACTERS = 8

# It must be picklable, and the result of an item must not depend on the other items.
type WindowMethod[Item, Result] = Callable[[WindowTranslator, list[Item]], list[Result]]


class WindowScheduler:
    """A call uses `settings.thread_count` cores: the calling thread, and threads or workers."""

    def __init__(self, backend: Backend, settings: TranslationSettings) -> None:
        self.threaded_translator = WindowTranslator(backend, settings)
        self._settings, self._character_count = settings, 0
        self._create_serial_translator = partial(
            WindowTranslator, backend, replace(settings, thread_count=1)
        )
        self._pool = WorkerPool(self._create_serial_translator, settings.thread_count - 1)
        weakref.finalize(self, self._pool.close)
        # The executable of a frozen application would start the application again.
        has_interpreter = sys.executable and not hasattr(sys, "frozen")
        if not (settings.thread_count > 1 and backend.supports_processes and has_interpreter):
            self._pool.close()

    def map_items[Item, Result](
        self,
        method: WindowMethod[Item, Result],
        items: Iterable[Item],
        count_characters: Callable[[Item], int],
        window_size: int = WINDOW_LINES,
    ) -> Iterator[Result]:
        """The result of each item, in order. It reads at most `window_size` items ahead."""
        for window in split_into_windows(items, count_characters, window_size):
            sizes = [count_characters(item) + ITEM_OVERHEAD_CHARACTERS for item in window]
            self._character_count += sum(sizes) * self._settings.beam
            if self._should_use_processes(sizes):
                yield from self._map_chunks(method, window, sizes)
            else:
                yield from method(self.threaded_translator, window)

    def _map_chunks[Item, Result](
        self, method: WindowMethod[Item, Result], items: list[Item], sizes: list[int]
    ) -> list[Result]:
        chunks = plan_chunks(sizes, self._settings.thread_count)
        functions = [partial(_call_method, method, [items[x] for x in chunk]) for chunk in chunks]
        chunk_results = self._pool.call_all(functions, self._serial_translator)
        results = {
            index: result
            for chunk, values in zip(chunks, chunk_results, strict=True)
            for index, result in zip(chunk, values, strict=True)
        }
        return [results[index] for index in range(len(items))]

    @cached_property
    def _serial_translator(self) -> WindowTranslator:
        return self._create_serial_translator()

    def _should_use_processes(self, sizes: list[int]) -> bool:
        if self._pool.is_closed or self._character_count < MIN_PROCESS_CHARACTERS:
            return False
        # Only threads can share the sentences of one item.
        return sum(sizes) >= max(sizes) * min(self._settings.thread_count, MAX_THREAD_SPEEDUP)


def plan_chunks(sizes: list[int], worker_count: int) -> list[list[int]]:
    """Chunks of indices, with items of like size, largest first.

    Each round gives the workers equal parts of two thirds of the remainder. Large chunks fill their
    batches, and the small last ones let the workers finish together.
    """
    order = np.argsort(np.negative(sizes), kind="stable")
    ordered_sizes = np.take(sizes, order)
    remainders = [float(sum(sizes))]
    while remainders[-1] / 3 >= worker_count * MIN_CHUNK_CHARACTERS:
        remainders.append(remainders[-1] / 3)
    chunk_sizes = np.repeat(-np.diff([*remainders, 0]) / worker_count, worker_count)
    midpoints = ordered_sizes.cumsum() - ordered_sizes / 2
    chunks = np.split(order, midpoints.searchsorted(chunk_sizes.cumsum()[:-1]))
    return [chunk.tolist() for chunk in chunks if len(chunk)]


def _call_method[Item, Result](
    method: WindowMethod[Item, Result],
    items: list[Item],
    translator: WindowTranslator,
) -> list[Result]:
    return method(translator, items)
