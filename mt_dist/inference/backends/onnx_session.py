"""Create an onnxruntime session on the requested execution provider, with no fallback."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import EPFail, Fail, RuntimeException

from mt_dist.errors import InputError
from mt_dist.storage import bundle

# On a CPU, these fused operators are several times slower than the operators that they replace.
SLOW_FUSIONS = ["SkipLayerNormFusion", "MatMulIntegerToFloatFusion"]
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# Both distributions install the same module, so they cannot coexist.
CUDA_HINT = 'For CUDA: pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'


def parse_device(device: str | None) -> tuple[str, dict[str, str]]:
    """`device` is cpu, cuda, cuda:N, or the name of an execution provider."""
    name, _, device_index = (device or "cpu").partition(":")
    return PROVIDERS.get(name, name), {"device_id": device_index} if device_index else {}


def create_session(path: Path, device: str | None) -> Any:
    provider, provider_options = parse_device(device)
    notes = [_preload_cuda_libraries(), CUDA_HINT] if provider == PROVIDERS["cuda"] else []
    available = onnxruntime.get_available_providers()
    if provider not in available:
        raise _build_error(f"has no {provider} here, only {', '.join(available)}", notes)

    options = onnxruntime.SessionOptions()
    # The operators are small, so threads are faster across batches than inside an operator.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # A memory pattern pays only for a shape that repeats.
    options.enable_mem_pattern = path.name == bundle.DECODER_STEP
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(
            path,
            options,
            [(provider, provider_options)],
            disabled_optimizers=SLOW_FUSIONS,
            enable_fallback=False,  # a fallback prints to stdout, among the translations
        )
    except (EPFail, Fail, RuntimeException, RuntimeError, ValueError) as error:
        if isinstance(error, Fail) and path.with_name(bundle.WEIGHTS).is_symlink():
            raise InputError(
                f"onnxruntime does not follow the symlink {path.with_name(bundle.WEIGHTS)} out of "
                f"the directory of {path.name}: copy the bundle with `cp -rL`"
            ) from error
        if provider == PROVIDERS["cpu"]:
            raise
        raise _build_error(f"could not start {provider}: {error}", notes) from error
    if session.get_providers()[0] != provider:  # its library did not load
        raise _build_error(f"could not start {provider}", notes)
    return session


def _preload_cuda_libraries() -> str:
    """Load the libraries that pip installs outside the loader's path. Returns what failed."""
    with redirect_stdout(io.StringIO()) as output:
        onnxruntime.preload_dlls()
    return output.getvalue()


def _build_error(problem: str, notes: list[str]) -> InputError:
    sentences = [" ".join(text.split()).removesuffix(".") for text in (problem, *notes) if text]
    return InputError(f"onnxruntime {'. '.join(sentences)}")
