"""Capture functions as CUDA graphs, and replay them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress

import torch


class GraphCache:
    """Captures a function as a CUDA graph on its first call, and replays that graph.

    All graphs share one memory pool. They may replay in any order only because a function leaves
    no result in the pool: it must write its results to tensors that existed before its capture.
    """

    def __init__(self) -> None:
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._is_warming_up = False

    @contextmanager
    def warm_up(self) -> Iterator[None]:
        """Inside, functions run eagerly, which compiles kernels and allocates cuBLAS's workspace.

        No kernel is specialized for a batch shape, so one shape warms up all others.
        """
        self._is_warming_up = True
        with self._use_capture_stream():
            yield
        self._is_warming_up = False
        torch.cuda.empty_cache()  # the graphs' pool cannot reuse the cached blocks

    def run(self, key: Hashable, function: Callable[[], None]) -> None:
        if self._is_warming_up:
            return function()
        if key not in self._graphs:
            self._graphs[key] = self._capture(function)
        self._graphs[key].replay()

    def _capture(self, function: Callable[[], None]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which synchronizes and empties the cache on every capture.
        with self._use_capture_stream():
            # `thread_local` lets NCCL's watchdog thread query its events meanwhile.
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                function()
                graph.capture_end()
            except BaseException:
                self._abort_capture(graph)
                raise
        return graph

    def _abort_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        """Leave the device usable for the plain step.

        In torch 2.11, `capture_end` of an invalid capture raises before it has taken the allocator
        and the generator out of capture mode (pytorch#171263).
        """
        device_index = self._stream.device_index
        with suppress(RuntimeError):  # it would replace the error that names the cause
            graph.capture_end()
        with suppress(RuntimeError):  # unless `capture_end` got that far
            torch._C._cuda_endAllocateToPool(device_index, self._pool)
        generator = torch.cuda.default_generators[device_index]
        generator.graphsafe_set_state(generator.clone_state())

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)
