"""Resolve `train.precision`."""

import torch

from mt_dist.environment import read_rank_environment
from mt_dist.errors import InputError
from mt_dist.kernels.cpu.matmul import HAS_NATIVE_BF16

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_precision(requested: str, is_gpu: bool) -> str:
    if requested != "auto":
        return requested
    # An unconfigured launcher also reports "no", so "no" does not count as a choice.
    launcher_precision = (read_rank_environment().mixed_precision or "no").lower()
    if launcher_precision in DTYPES:
        return launcher_precision
    if launcher_precision != "no":
        raise InputError(f"the launcher requests {launcher_precision}: set train.precision instead")
    if is_gpu:
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if HAS_NATIVE_BF16 else "fp32"
