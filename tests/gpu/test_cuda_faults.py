"""Faults planted in the GPU step: the start-up check finds them, and the fallback works."""

import os
from functools import partial

import pytest
import torch
from gpu_helpers import assert_runs_match, needs_gpu, needs_two_gpus
from helpers import read_metrics, write_corpus
from processes import train_on_ranks

from mt_dist import InputError, OutOfMemoryError, kernels
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.step.triton_step import TritonTrainStep

pytestmark = needs_gpu

DROPOUT = "train.dropout=0.2", "train.dropout_epochs=0"  # the plain step then needs the generator


def plant_in_forward_pass(fault):
    """`fault` transforms the outputs of dropout under the Triton kernels."""
    dropout = kernels.dropout

    def run_faulty_dropout(*args):
        is_triton = kernels.context.active_implementation.get() == "cuda"
        return fault(dropout(*args)) if is_triton else dropout(*args)

    kernels.dropout = run_faulty_dropout


def add_cpu_tensor(outputs):
    return outputs + torch.zeros(outputs.shape[-1])


def read_on_host(outputs):
    outputs.sum().item()
    return outputs


def scale_gradient(outputs):
    return outputs + 0.5 * (outputs - outputs.detach())


def fail_to_compile_on_last_rank(outputs):
    if int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1:
        raise RuntimeError("Failed to find C compiler")
    return outputs


def plant_host_read_in_optimizer():
    step = Optimizer.step
    Optimizer.step = lambda self: read_on_host(step(self))


def plant_cpu_tensor_in_all_reduce():
    """Among the device's tensors only: the host's messages go over gloo."""
    all_reduce = torch.distributed.all_reduce
    torch.distributed.all_reduce = lambda tensor, *args: all_reduce(tensor.cpu(), *args)


def plant_error_in_construction():
    def raise_error(*_):
        raise RuntimeError("CUDA error: operation not supported")

    TritonTrainStep.__init__ = raise_error


FAULTS = {
    "construction": (plant_error_in_construction, "operation not supported"),
    "cpu-tensor": (partial(plant_in_forward_pass, add_cpu_tensor), "on the same device"),
    "host-read": (partial(plant_in_forward_pass, read_on_host), "captur"),
    "wrong-gradient": (
        partial(plant_in_forward_pass, scale_gradient),
        "embedding.table.weight has a relative error of",
    ),
    "compiler": (
        partial(plant_in_forward_pass, fail_to_compile_on_last_rank),
        "failed with RuntimeError: Failed to find C compiler",
    ),
    "optimizer": (plant_host_read_in_optimizer, "captur"),
    "all-reduce": (plant_cpu_tensor_in_all_reduce, "device type cpu"),
}


@pytest.mark.parametrize("name", ["cpu-tensor", "host-read"])
def test_fault_is_an_error_before_step_1_under_fused(tmp_path, overrides, name):
    set_up, reason = FAULTS[name]
    with pytest.raises(InputError, match=f"^train.kernels=fused, but .*{reason}"):
        train_on_ranks(tmp_path, *overrides, "train.kernels=fused", device="cuda", set_up=set_up)
    assert not read_metrics(tmp_path)


@pytest.mark.parametrize(
    ("name", "world_size"),
    [*((name, 1) for name in FAULTS), pytest.param("compiler", 2, marks=needs_two_gpus)],
)
def test_fault_falls_back_under_auto_and_leaves_resumed_state_unchanged(
    tmp_path, overrides, get_run, name, world_size
):
    set_up, reason = FAULTS[name]
    train = partial(train_on_ranks, tmp_path, *overrides, *DROPOUT, device="cuda")
    train("train.kernels=plain", "train.max_steps=2", world_size=world_size)
    output = train(world_size=world_size, set_up=set_up)
    assert reason in output.partition("Kernels: plain, because")[2], output
    expected, _ = get_run(*DROPOUT, "train.kernels=plain", world_size=world_size)
    assert_runs_match(tmp_path, expected, tolerance=0)


def exhaust_memory_on_long_sources():
    run_forward_backward = TritonTrainStep._run_forward_backward

    def run_with_allocation(self, source_ids, target_ids):
        source_ids.new_empty(1 << 40 if source_ids.shape[1] > 4 else 0)
        run_forward_backward(self, source_ids, target_ids)

    TritonTrainStep._run_forward_backward = run_with_allocation


def test_out_of_memory_on_shape_of_later_epoch_names_shape_and_key(tmp_path, overrides):
    main = write_corpus(tmp_path / "main", ["a b", "c d"], ["e f", "g h"])
    # Each epoch takes one of these two pairs.
    extra = write_corpus(tmp_path / "extra", ["a b c d a", "a c"], ["e f g", "e g"])
    arguments = f"data.train={main},{extra}", "data.weights=2,1", f"data.valid={main}"
    with pytest.raises(OutOfMemoryError, match=r"pairs of 8 tokens: raise train\.accumulation"):
        train_on_ranks(
            tmp_path / "run",
            *overrides,
            *arguments,
            device="cuda",
            set_up=exhaust_memory_on_long_sources,
        )
    assert {record["epoch"] for record in read_metrics(tmp_path / "run")} == {1}
