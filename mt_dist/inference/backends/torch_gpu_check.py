"""Reject a GPU that the installed torch cannot use, before a model is moved to it."""

import warnings

import torch

from mt_dist.errors import InputError


def check_gpu_runs_kernels(device: torch.device) -> None:
    """`torch.cuda.is_available()` is also true for a GPU whose architecture the build lacks."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own, which the error replaces
            torch.ones(1, device=device).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        if "no kernel image" in reason:
            major, minor = torch.cuda.get_device_capability(device)
            reason = (
                f"it has kernels for {', '.join(torch.cuda.get_arch_list())}, and the "
                f"{torch.cuda.get_device_name(device)} is sm_{major}{minor}. Install a build of "
                "torch for that architecture"
            )
        raise _build_error(reason) from error


def check_no_gpu_is_unusable() -> None:
    """For when torch finds no GPU. NVML sees one whatever the CUDA version of the driver."""
    with warnings.catch_warnings(action="ignore"):
        if torch.cuda._device_count_nvml() <= 0:  # respects CUDA_VISIBLE_DEVICES
            return
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        raise _build_error(" ".join(str(error).split())) from error


def _build_error(reason: str) -> InputError:
    return InputError(
        f"this machine has an NVIDIA GPU that torch {torch.__version__} cannot use: {reason}\n"
        "To use the CPU instead, set CUDA_VISIBLE_DEVICES to an empty string"
    )
