"""Faults of GPUs, execution providers and allocators, and the user's thread limit."""

import platform
import sys

import onnxruntime
import pytest
import torch
from helpers import BUNDLE, RUN, run_command, train_in_process

from mt_dist import InputError, Translator, check_bundle, environment
from mt_dist.config import load_config
from mt_dist.training.hardware import set_up_hardware

# Prints the page faults of 20 allocations of 64 MB, under a glibc with the limit of version 2.34.
ALLOCATION_LOOP = """
import ctypes, resource, types
from mt_dist.training import heap

ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE: each page is one fault
mallopt = heap._GLIBC.mallopt
heap._GLIBC = types.SimpleNamespace(
    mallopt=lambda key, value: 0 if key == -3 and value > 32 << 20 else mallopt(key, value)
)
heap.retain_freed_memory()
start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(20):
    b"x" * (64 << 20)
print((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start) * resource.getpagesize())
"""


@pytest.fixture(autouse=True)
def restore_thread_count():
    thread_count = torch.get_num_threads()
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def v100(monkeypatch):
    """A GPU that torch lists, and on which every kernel launch fails."""

    def create_ones(*size, device=None, create=torch.ones, **options):
        if device is not None and torch.device(device).type == "cuda":
            raise torch.AcceleratorError(
                "CUDA error: no kernel image is available for execution on the device\nSearch for"
            )
        return create(*size, device=device, **options)

    monkeypatch.delenv("ACCELERATE_USE_CPU", raising=False)
    monkeypatch.setattr(torch, "ones", create_ones)
    for name, result in {
        "is_available": True,
        "device_count": 1,
        "set_device": None,
        "get_device_name": "Tesla V100",
        "get_device_capability": (7, 0),
        "get_arch_list": ["sm_75", "sm_80"],
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, result=result: result)


@pytest.mark.usefixtures("v100")
def test_gpu_that_torch_has_no_kernels_for_is_rejected(tmp_path):
    message = "kernels for sm_75, sm_80, and the Tesla V100 is sm_70.*\n.*CUDA_VISIBLE_DEVICES"
    with pytest.raises(InputError, match=message):
        train_in_process(tmp_path)
    with pytest.raises(InputError, match=message):
        Translator(RUN)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_reused_under_old_glibc():
    faulted_bytes = int(run_command([sys.executable, "-c", ALLOCATION_LOOP])[0])
    assert faulted_bytes < 2 * (64 << 20)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, 8),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        *(({"OMP_NUM_THREADS": value}, 8) for value in ("64", "", "0", "all")),
        ({"OMP_NUM_THREADS": "1", "ACCELERATE_MIXED_PRECISION": "no"}, 8),
        ({"OMP_NUM_THREADS": "1", "TORCHELASTIC_RUN_ID": "none", "LOCAL_WORLD_SIZE": "2"}, 4),
        ({"OMP_NUM_THREADS": "3", "ACCELERATE_MIXED_PRECISION": "no", "LOCAL_WORLD_SIZE": "2"}, 3),
    ],
    ids=str,
)
def test_thread_limit_holds_unless_a_launcher_set_it(tmp_path, monkeypatch, variables, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(environment, "CGROUP_QUOTA", tmp_path / "missing")
    for name in "OMP_NUM_THREADS", *environment.LAUNCHER_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    for name, value in (variables | {"ACCELERATE_USE_CPU": "true"}).items():
        monkeypatch.setenv(name, value)
    set_up_hardware(load_config("demo").train)
    assert torch.get_num_threads() == expected


def test_invalid_thread_count_of_export_check_is_rejected():
    with pytest.raises(InputError, match="threads must be an integer from 1"):
        check_bundle(RUN, BUNDLE, threads=0)


@pytest.fixture
def list_cuda_provider(monkeypatch):
    """As onnxruntime-gpu does, whether or not the provider can start."""
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)


@pytest.mark.usefixtures("list_cuda_provider")
@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(onnxruntime.get_device() != "CPU", reason="needs the CPU build")
def test_missing_cuda_library_is_named_and_not_printed(monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcublas.so"))
    with pytest.raises(InputError, match=r"could not start .*libcublas.*gpu\[cuda,cudnn\]"):
        Translator(BUNDLE, device="cuda")
    assert capsys.readouterr().out == ""


@pytest.mark.usefixtures("list_cuda_provider")
def test_provider_error_is_reported_without_fallback(monkeypatch, capsys):
    def fail_to_start(*_):
        raise RuntimeError("CUDA failure 101:\ninvalid device ordinal")

    monkeypatch.setattr(onnxruntime.InferenceSession, "_create_inference_session", fail_to_start)
    with pytest.raises(InputError, match="Provider: CUDA failure 101: invalid device ordinal"):
        Translator(BUNDLE, device="cuda:7")
    assert capsys.readouterr().out == ""
