"""CUDA graphs: a capture records calls and has no effect, and a replay repeats them.

A replay uses the captured addresses and Python scalars. So a function that bakes in a per-step
value, or whose tensors were freed, gives wrong results as it does on a GPU.
"""

import torch

from simulated_cuda.tensors import get_host_alias, list_tensors

PHILOX_OFFSET_INCREMENT = 4  # a CUDA generator's offset must be a multiple of it


class SimulatedGraph:
    capturing = None  # the graph between `capture_begin` and `capture_end`
    stuck_generator_state = None  # left in capture mode by an invalidated capture

    def capture_begin(self, pool=None, capture_error_mode="global"):
        self._nodes, self._backups, self._is_invalidated = [], [], False
        self._stream = torch.cuda.current_stream()
        if self._stream == torch.cuda.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self._pool_key = self._stream.device_index, pool or torch.cuda.graph_pool_handle()
        torch._C._cuda_beginAllocateCurrentStreamToPool(*self._pool_key)
        SimulatedGraph.capturing = self

    def capture_end(self):
        """As in torch 2.11, a failure leaves the allocator and the generator in capture mode."""
        SimulatedGraph.capturing = None
        while self._backups:
            torch.Tensor.copy_(*self._backups.pop())
        if self._is_invalidated:
            generator = torch.cuda.default_generators[self._stream.device_index]
            SimulatedGraph.stuck_generator_state = generator.graphsafe_get_state()
            raise RuntimeError("CUDA error: operation failed due to a previous error in capture")
        torch._C._cuda_endAllocateToPool(*self._pool_key)

    def replay(self):
        with torch.no_grad(), torch._C._DisableAutocast():
            for call, outputs in self._nodes:
                # An in-place operator returns its operands, and has no `outputs`.
                for output, value in zip(outputs, list_tensors(call()), strict=False):
                    output.copy_(value)

    def add_node(self, call, outputs=()):
        """A replay copies the tensors that `call` returns to `outputs`."""
        if torch.cuda.current_stream() != self._stream:
            self.invalidate("work on another stream")
        self._nodes.append((call, outputs))

    def back_up(self, tensors):
        """An operator runs during the capture, for its shapes. `capture_end` undoes its writes."""
        self._backups += [(alias, alias.clone()) for alias in map(get_host_alias, tensors)]

    def invalidate(self, operation):
        self._is_invalidated = True
        raise RuntimeError(f"CUDA error: {operation} is not permitted when stream is capturing")


def advance_generator(generator):
    """Returns the new offset. A generator that shares the stuck state moves its offset too."""
    stuck = SimulatedGraph.stuck_generator_state
    stuck_offset = stuck and stuck.get_offset()
    generator.set_offset(generator.get_offset() + PHILOX_OFFSET_INCREMENT)
    if stuck and stuck.get_offset() != stuck_offset:
        raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
    return generator.get_offset()


def synchronize_device(*_):
    if SimulatedGraph.capturing:
        SimulatedGraph.capturing.invalidate("synchronize")


def replace_cuda_graphs():
    torch.cuda.CUDAGraph = SimulatedGraph
    torch.cuda.synchronize = torch.cuda.Stream.synchronize = synchronize_device
    torch.cuda.is_current_stream_capturing = lambda: SimulatedGraph.capturing is not None
