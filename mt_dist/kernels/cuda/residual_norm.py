"""`layer_norm(residual + dropout(inputs))` in one pass each way.

With x̂ the normalized sum, σ its standard deviation and g = dy * weight:

    d(sum) = (g - mean(g) - x̂ mean(g x̂)) / σ      dweight = Σ dy x̂      dbias = Σ dy
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mt_dist.kernels.cuda.dropout import (
    DropoutArguments,
    compute_dropout_scale,
    get_dropout_arguments,
    get_tiling,
    locate_rows,
)
from mt_dist.kernels.cuda.launch import LAUNCH_OPTIONS

BACKWARD_TILES_PER_PROGRAM = 8  # each program writes one partial sum of dweight and dbias


def residual_norm(residual: Tensor, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    operands = residual.contiguous(), inputs.contiguous(), weight, bias
    return _ResidualNorm.apply(get_dropout_arguments(inputs), *operands)


class _ResidualNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dropout: DropoutArguments, *operands: Tensor) -> Tensor:
        residual, inputs, weight, _ = operands
        outputs, tiling = torch.empty_like(inputs), get_tiling(inputs)
        forward_kernel[(tiling.tile_count,)](
            *operands, outputs, *dropout, *tiling, **LAUNCH_OPTIONS
        )
        ctx.save_for_backward(residual, inputs, weight)
        ctx.dropout = dropout
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        residual, inputs, weight = ctx.saved_tensors
        tiling = get_tiling(inputs)
        program_count = triton.cdiv(tiling.tile_count, BACKWARD_TILES_PER_PROGRAM)
        grads = torch.empty_like(residual), torch.empty_like(inputs)
        grad_affine = weight.new_empty(program_count, 2, len(weight))
        tensors = residual, inputs, weight, grad_outputs.contiguous(), *grads, grad_affine
        backward_kernel[(program_count,)](
            *tensors, *ctx.dropout, *tiling, BACKWARD_TILES_PER_PROGRAM, **LAUNCH_OPTIONS
        )
        return None, *grads, *grad_affine.sum(0)


@triton.jit
def normalize_rows(residual, inputs, dropout_scale, offsets, mask, W: tl.constexpr):
    """Returns x̂ and 1 / σ."""
    values = tl.load(residual + offsets, mask, 0.0).to(tl.float32)
    values += tl.load(inputs + offsets, mask, 0.0) * dropout_scale
    centered = tl.where(mask, values - tl.sum(values, 1)[:, None] / W, 0.0)
    inverse_std = tl.rsqrt(tl.sum(centered * centered, 1)[:, None] / W + 1e-5)
    return centered * inverse_std, inverse_std


@triton.jit(do_not_specialize=["call_index", "row_count"])
def forward_kernel(
    residual, inputs, weight, bias, outputs, rate, seed, call_index, row_count,
    W: tl.constexpr, BLOCK_W: tl.constexpr, BLOCK_ROWS: tl.constexpr,
):  # fmt: skip
    columns = tl.arange(0, BLOCK_W)[None, :]
    rows, offsets, mask = locate_rows(tl.program_id(0), columns, row_count, W, BLOCK_ROWS)
    dropout_scale = compute_dropout_scale(rate, seed, call_index, rows, BLOCK_W)
    normalized, _ = normalize_rows(residual, inputs, dropout_scale, offsets, mask, W)
    scaled = normalized * tl.load(weight + columns, columns < W)
    tl.store(outputs + offsets, scaled + tl.load(bias + columns, columns < W), mask)


@triton.jit(do_not_specialize=["call_index", "row_count"])
def backward_kernel(
    residual, inputs, weight, grad_outputs, grad_residual, grad_inputs, grad_affine,
    rate, seed, call_index, row_count,
    W: tl.constexpr, BLOCK_W: tl.constexpr, BLOCK_ROWS: tl.constexpr, TILES: tl.constexpr,
):  # fmt: skip
    columns = tl.arange(0, BLOCK_W)[None, :]
    gain = tl.load(weight + columns, columns < W, 0.0)
    grad_weight = tl.zeros((BLOCK_ROWS, BLOCK_W), tl.float32)
    grad_bias = tl.zeros((BLOCK_ROWS, BLOCK_W), tl.float32)
    for tile in range(TILES):
        tile_index = tl.program_id(0) * TILES + tile
        rows, offsets, mask = locate_rows(tile_index, columns, row_count, W, BLOCK_ROWS)
        dropout_scale = compute_dropout_scale(rate, seed, call_index, rows, BLOCK_W)
        normalized, inverse_std = normalize_rows(residual, inputs, dropout_scale, offsets, mask, W)
        grad = tl.load(grad_outputs + offsets, mask, 0.0).to(tl.float32)
        grad_weight += grad * normalized
        grad_bias += grad
        grad *= gain
        grad -= (tl.sum(grad, 1)[:, None] + normalized * tl.sum(grad * normalized, 1)[:, None]) / W
        grad *= inverse_std
        tl.store(grad_residual + offsets, grad, mask)
        tl.store(grad_inputs + offsets, grad * dropout_scale, mask)
    grad_affine += tl.program_id(0) * 2 * W + columns
    tl.store(grad_affine, tl.sum(grad_weight, 0)[None, :], columns < W)
    tl.store(grad_affine + W, tl.sum(grad_bias, 0)[None, :], columns < W)
