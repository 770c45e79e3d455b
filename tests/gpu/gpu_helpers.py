"""For tests that run on the real GPUs, or without any on the simulated ones."""

import os

import pytest
import simulated_cuda
import torch
from helpers import ROOT, read_metrics
from safetensors.torch import load_file

HAS_REAL_GPU = torch.cuda.is_available()  # pytest's own process is never simulated
IS_SIMULATED = not HAS_REAL_GPU and simulated_cuda.is_supported()
GPU_COUNT = 2 if IS_SIMULATED else torch.cuda.device_count()
FUSED_SUMMARY = "Kernels: fused (Triton, CUDA graphs"

_SIMULATION_PATH = os.pathsep.join(
    str(ROOT / directory) for directory in ("tests/simulated_cuda/site", "tests", ".")
)
GPU_ENVIRONMENT = {"PYTHONPATH": _SIMULATION_PATH} if IS_SIMULATED else {}  # for a command

needs_gpu = pytest.mark.skipif(not GPU_COUNT, reason="needs a GPU, or cc and torch's CUDA build")
needs_two_gpus = pytest.mark.skipif(GPU_COUNT < 2, reason="needs two GPUs")
needs_real_gpu = pytest.mark.skipif(not HAS_REAL_GPU, reason="needs a real GPU")
needs_simulation = pytest.mark.skipif(not IS_SIMULATED, reason="needs the simulated GPUs")


def assert_runs_match(actual_run, expected_run, tolerance):
    """Compares the metrics and the last checkpoint. A `tolerance` of 0 requires equality."""
    runs = actual_run, expected_run
    for key in "loss", "tokens", "grad_norm", "valid_loss":
        actual, expected = ({x["step"]: x[key] for x in read_metrics(run, key)} for run in runs)
        # A resumed run has also validated where it stopped.
        assert {step: actual[step] for step in expected} == pytest.approx(expected, tolerance, 0)
    for name in "weights", "optimizer":
        actual, expected = (
            load_file(max(run.glob(f"checkpoints/*/{name}.safetensors"))) for run in runs
        )
        for key in expected.keys() - {"loss_scale"}:  # only fp16 changes it
            # Mixed precision can flip a small element's update, so norms are compared.
            error, norm = (
                (x.float().norm().item()) for x in (actual[key] - expected[key], expected[key])
            )
            assert error <= 10 * tolerance * max(norm, 0.1), key
