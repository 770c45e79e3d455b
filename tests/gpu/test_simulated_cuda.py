"""The simulated devices reject what CUDA rejects, and their graphs behave as CUDA's do."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import torch
from gpu_helpers import needs_simulation
from processes import call_in_process, train_on_ranks

from mt_dist import kernels

pytestmark = needs_simulation


def capture_graph(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        try:
            function()
        finally:
            with suppress(RuntimeError):  # it would replace the error of `function`
                graph.capture_end()
    return graph


def launch_triton_kernel(tensor):
    with kernels.use_implementation("cuda"):
        kernels.dropout(tensor)


def all_reduce_over_nccl(tensor):
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    torch.distributed.all_reduce(tensor)


def negate_on_default_stream(tensor):
    with torch.cuda.stream(torch.cuda.default_stream()):
        tensor.neg_()


def draw_after_failed_capture(tensor):
    with suppress(RuntimeError):
        capture_graph(tensor.cpu)
    tensor.normal_()


PLACEMENT_VIOLATIONS = {
    "cpu-operand": (lambda x: x + torch.ones(4), "same device"),
    "other-gpu-operand": (lambda x: x + x.to("cuda:1"), "same device"),
    "cpu-scalar-output": (lambda x: torch.zeros(()).add_(x.sum()), "same device"),
    "numpy": (np.asarray, "can't convert cuda:0 device type tensor"),
    "cpu-generator": (lambda x: x.normal_(generator=torch.Generator()), "'cuda' device type"),
    "triton-cpu-pointer": (lambda x: launch_triton_kernel(x.cpu()), "cannot be accessed"),
    "nccl-cpu-tensor": (lambda x: all_reduce_over_nccl(x.cpu()), "device type cpu"),
    "allocation": (lambda x: x.new_empty(1 << 40), "out of memory"),
    "stuck-generator": (draw_after_failed_capture, "outside graph capture"),
}
CAPTURE_VIOLATIONS = {
    "item": lambda x: x.sum().item(),
    "copy-to-host": torch.Tensor.cpu,
    "mask-index": lambda x: x[x > 0],
    "pageable-copy": lambda x: x.copy_(torch.ones(4), non_blocking=True),
    "device-synchronize": lambda _: torch.cuda.synchronize(),
    "stream-synchronize": lambda _: torch.cuda.current_stream().synchronize(),
    "other-stream": negate_on_default_stream,
}


def violate_placement_rule(name):
    PLACEMENT_VIOLATIONS[name][0](torch.ones(4, 4, device="cuda"))


def violate_capture_rule(name):
    function = partial(CAPTURE_VIOLATIONS[name], torch.ones(4, 4, device="cuda"))
    function()  # valid outside a capture
    capture_graph(function)


@pytest.mark.parametrize("name", PLACEMENT_VIOLATIONS)
def test_placement_violation_raises(name):
    with pytest.raises((RuntimeError, TypeError, ValueError)) as raised:
        call_in_process(violate_placement_rule, name)
    assert PLACEMENT_VIOLATIONS[name][1] in str(raised.value)


@pytest.mark.parametrize("name", CAPTURE_VIOLATIONS)
def test_capture_violation_raises(name):
    with pytest.raises(RuntimeError, match="not permitted when stream is capturing"):
        call_in_process(violate_capture_rule, name)


def replay_with_changed_inputs():
    """The total after the capture and after each of two replays."""
    total, operand = torch.zeros(2, 1, device="cuda")
    pinned, scalars = torch.ones(1, pin_memory=True), [1.0]
    graph = capture_graph(lambda: total.add_(operand.copy_(pinned, True) * 2 + scalars[0]))
    totals = [total.item()]
    for value in 10, 100:
        pinned[0] = scalars[0] = value
        graph.replay()
        totals.append(total.item())
    return totals


def test_capture_has_no_effect_and_replay_reads_memory_but_bakes_in_scalars():
    assert call_in_process(replay_with_changed_inputs) == [0, 21, 222]


def read_uninitialized_memory():
    return torch.empty(4, device="cuda").tolist()


def test_uninitialized_memory_is_nan():
    assert np.isnan(call_in_process(read_uninitialized_memory)).all()


def require_gpu_count(expected):
    assert torch.cuda.device_count() == expected


@pytest.mark.parametrize(("device", "gpu_count"), [("cpu", 0), ("cuda", 2)])
def test_only_gpu_ranks_see_the_devices(tmp_path, device, gpu_count):
    set_up = partial(require_gpu_count, gpu_count)
    output = train_on_ranks(tmp_path, "train.max_steps=1", device=device, set_up=set_up)
    assert ("Device: Simulated GPU" in output) == (device == "cuda")
