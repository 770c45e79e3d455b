"""Matrix multiplication through the fastest library for this CPU.

PyTorch sends bf16 to oneDNN, and fp32 to MKL. MKL is the faster one on an Intel core, because it
reads transposed operands in place, but it does not use an AMD core's AVX-512. There fp32 also goes
to oneDNN, which compiles and caches a kernel for each shape. Batches come in thousands of shapes,
so its row counts are rounded to ROW_MULTIPLE.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mt_dist.kernels.context import get_compute_dtype

HAS_NATIVE_BF16 = torch.cpu._is_avx512_bf16_supported()
ROW_MULTIPLE = 64
_MAX_UNROUNDED_ROWS = 256  # up to here, rounding wastes more than it saves
_MIN_ONEDNN_MULTIPLY_ADDS = 1 << 20  # below this, oneDNN's setup costs more than it saves
_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_IS_AMD = torch.cpu.get_capabilities().get("sse4a", False)  # no Intel CPU has this extension
_ONEDNN_DTYPES = ([torch.float32] * _IS_AMD + [torch.bfloat16] * HAS_NATIVE_BF16) * _HAS_AVX512


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    dtype = get_compute_dtype(inputs)
    rows = inputs.reshape(-1, weight.shape[1]).to(dtype)
    if not _is_onednn_faster(rows, weight):
        return functional.linear(inputs, weight, bias)
    bias = None if bias is None else bias.to(dtype)
    return _Linear.apply(rows, weight.to(dtype), bias).view(*inputs.shape[:-1], -1)


def matmul(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left [N, k] @ right [k, n] + bias [n]`, outside autograd."""
    if not _is_onednn_faster(left, right):
        return left @ right if bias is None else torch.addmm(bias, left, right)
    row_count = len(left)
    if row_count > _MAX_UNROUNDED_ROWS and row_count % ROW_MULTIPLE:
        left = torch.cat([left, left.new_zeros(-row_count % ROW_MULTIPLE, left.shape[1])])
    return _run_onednn(left, right, bias)[:row_count]


def compute_weight_gradient(grad_outputs: Tensor, inputs: Tensor) -> Tensor:
    """`grad_outputs [N, n]ᵀ @ inputs [N, m]`, outside autograd."""
    split = len(inputs) - len(inputs) % ROW_MULTIPLE
    if _MAX_UNROUNDED_ROWS < split < len(inputs):
        remainder = compute_weight_gradient(grad_outputs[split:], inputs[split:])
        return compute_weight_gradient(grad_outputs[:split], inputs[:split]).add_(remainder)
    if grad_outputs.dtype is torch.float32 and _is_onednn_faster(grad_outputs.t(), inputs):
        return _run_onednn(grad_outputs.t(), inputs, None)
    return grad_outputs.t() @ inputs


def addmm_(total: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """`total += left @ right`, outside autograd."""
    if left.dtype is torch.float32 and _is_onednn_faster(left, right):
        return total.add_(matmul(left, right))
    return total.addmm_(left, right)


def _is_onednn_faster(left: Tensor, right: Tensor) -> bool:
    is_large = left.shape[0] * right.numel() >= _MIN_ONEDNN_MULTIPLY_ADDS
    return is_large and left.dtype in _ONEDNN_DTYPES


def _run_onednn(left: Tensor, right: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.t(), bias, "none", [], "")


class _Linear(torch.autograd.Function):
    """y = x Wᵀ + b, so dx = dy W, dW = dyᵀ x, and db is dy summed over rows."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return matmul(inputs, weight.t(), bias)

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        inputs, weight = ctx.saved_tensors
        grad_bias = grad_outputs.sum(0) if ctx.needs_input_grad[2] else None
        grad_weight = compute_weight_gradient(grad_outputs, inputs)
        return matmul(grad_outputs, weight), grad_weight, grad_bias
