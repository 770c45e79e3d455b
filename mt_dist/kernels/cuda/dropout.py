"""Dropout with its rate and seed in device memory.

The mask is a function of (seed, call index, element), so the backward pass recomputes it.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from mt_dist.kernels.context import active_dropout, get_compute_dtype
from mt_dist.kernels.cuda.launch import LAUNCH_OPTIONS

ELEMENTS_PER_TILE = 2048

DropoutArguments = tuple[Any, Any, int]  # rate [1], seed [1] and the call index


class Tiling(NamedTuple):
    """The trailing arguments of a kernel over rows."""

    row_count: int
    width: int
    tile_width: int
    tile_rows: int

    @property
    def tile_count(self) -> int:
        return triton.cdiv(self.row_count, self.tile_rows)


def dropout(inputs: Tensor, scale: float = 1.0) -> Tensor:
    return _Dropout.apply(inputs, get_compute_dtype(inputs), scale, get_dropout_arguments(inputs))


def get_dropout_arguments(inputs: Tensor) -> DropoutArguments:
    """Each call gets the next index, and so another mask."""
    if state := active_dropout.get():
        return state.rate, state.seed, next(state.call_indices)
    return inputs.new_zeros(1, dtype=torch.float32), inputs.new_zeros(1, dtype=torch.int64), 0


def get_tiling(inputs: Tensor) -> Tiling:
    width = inputs.shape[-1]
    tile_width = max(4, triton.next_power_of_2(width))
    return Tiling(
        inputs.numel() // width, width, tile_width, max(1, ELEMENTS_PER_TILE // tile_width)
    )


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, dtype: torch.dtype, scale: float, arguments: DropoutArguments
    ) -> Tensor:
        ctx.backward_arguments = inputs.dtype, scale, arguments
        return _launch(inputs, dtype, scale, arguments)

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, None, None, None]:
        return _launch(grad_outputs, *ctx.backward_arguments), None, None, None


def _launch(
    inputs: Tensor, dtype: torch.dtype, scale: float, arguments: DropoutArguments
) -> Tensor:
    outputs, tiling = inputs.new_empty(inputs.shape, dtype=dtype), get_tiling(inputs)
    grid = (tiling.tile_count,)
    dropout_kernel[grid](inputs.contiguous(), outputs, scale, *arguments, *tiling, **LAUNCH_OPTIONS)
    return outputs


@triton.jit
def locate_rows(tile_index, columns, row_count, W: tl.constexpr, BLOCK_ROWS: tl.constexpr):
    """A tile's rows [BLOCK_ROWS, 1], and its offsets and bounds mask [BLOCK_ROWS, BLOCK_W]."""
    rows = tile_index * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    return rows, rows.to(tl.int64) * W + columns, (rows < row_count) & (columns < W)


@triton.jit
def compute_dropout_scale(rate, seed, call_index, rows, BLOCK_W: tl.constexpr):
    """[len(rows), BLOCK_W] of 0 or 1 / (1 - rate). One Philox call serves four elements."""
    counters = rows * (BLOCK_W // 4) + tl.arange(0, BLOCK_W // 4)[None, :]
    a, b, c, d = tl.rand4x(tl.load(seed) + call_index, counters)
    uniform = tl.interleave(tl.interleave(a, b), tl.interleave(c, d))
    rate = tl.load(rate)
    return tl.where(uniform >= rate, 1 / (1 - rate), 0.0)


@triton.jit(do_not_specialize=["call_index", "row_count"])
def dropout_kernel(
    inputs, outputs, scale, rate, seed, call_index, row_count,
    W: tl.constexpr, BLOCK_W: tl.constexpr, BLOCK_ROWS: tl.constexpr,
):  # fmt: skip
    columns = tl.arange(0, BLOCK_W)[None, :]
    rows, offsets, mask = locate_rows(tl.program_id(0), columns, row_count, W, BLOCK_ROWS)
    dropout_scale = compute_dropout_scale(rate, seed, call_index, rows, BLOCK_W)
    tl.store(outputs + offsets, tl.load(inputs + offsets, mask) * dropout_scale * scale, mask)
