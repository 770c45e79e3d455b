"""A GRU layer as one Triton launch per time step. Both directions share each launch.

B is the batch size, T the step count, D the direction count and H the hidden size. The equations,
with g and u, are in `kernels/cpu/gru.py`. The state is zero at padding, so the reverse direction
needs no gather.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mt_dist.kernels.context import get_compute_dtype
from mt_dist.kernels.cuda.launch import LAUNCH_OPTIONS
from mt_dist.kernels.operands import GRUWeights

FORWARD_CONFIG = {"BLOCK_B": 64, "BLOCK_H": 32, "BLOCK_K": 64, "num_warps": 4, "num_stages": 4}
BACKWARD_CONFIG = {"BLOCK_B": 64, "BLOCK_H": 32, "BLOCK_K": 64, "num_warps": 4, "num_stages": 6}


def gru(inputs: Tensor, directions: Sequence[GRUWeights], lengths: Tensor | None) -> Tensor:
    input_weight, hidden_weight, input_bias, hidden_bias = (
        torch.cat(tensors) if len(tensors) > 1 else tensors[0]
        for tensors in zip(*directions, strict=True)
    )
    if lengths is None:
        lengths = inputs.new_full((len(inputs),), inputs.shape[1], dtype=torch.int64)
    gates = torch.nn.functional.linear(inputs, input_weight, input_bias)
    hidden_weight = hidden_weight.to(get_compute_dtype(inputs)).unflatten(0, (len(directions), -1))
    return _Recurrence.apply(gates, hidden_weight, hidden_bias, lengths)


class _Recurrence(torch.autograd.Function):
    """Both passes overwrite `gates`, so the backward pass can run only once."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, bias: Tensor, lengths: Tensor) -> Tensor:
        """gates [B, T, D * 3H], weight [D, 3H, H], bias [D * 3H] in fp32 -> [B, T, D * H]"""
        outputs = gates.new_empty(*gates.shape[:2], gates.shape[2] // 3)
        saved_u_n = torch.empty_like(outputs)
        tensors = gates, weight, bias, lengths, outputs, saved_u_n
        _launch_steps(forward_step_kernel, FORWARD_CONFIG, tensors, range(gates.shape[1]))
        ctx.save_for_backward(gates, weight, lengths, outputs, saved_u_n)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        gates, weight, _, outputs, _ = ctx.saved_tensors
        grad_u = torch.empty_like(gates)
        carry = torch.empty_like(outputs[:, 0], dtype=torch.float32)
        tensors = *ctx.saved_tensors, grad_outputs.contiguous(), grad_u, carry
        _launch_steps(backward_step_kernel, BACKWARD_CONFIG, tensors, range(gates.shape[1])[::-1])
        grad_bias = grad_u.flatten(0, 1).sum(0, dtype=torch.float32)

        # dW sums du(t)ᵀ h(t - 1), which is one matmul of flattened views that are one row apart.
        # Zeroing du at each direction's first step removes the terms that span two sentences.
        grad_weight = torch.empty_like(weight)
        grads, states = grad_u.chunk(len(weight), 2), outputs.chunk(len(weight), 2)
        grads[0][:, 0].zero_()
        torch.mm(grads[0].flatten(0, 1)[1:].t(), states[0].flatten(0, 1)[:-1], out=grad_weight[0])
        if len(weight) == 2:
            grads[1][:, -1].zero_()
            reverse_grads, reverse_states = grads[1].flatten(0, 1), states[1].flatten(0, 1)
            torch.mm(reverse_grads[:-1].t(), reverse_states[1:], out=grad_weight[1])
        return gates.detach(), grad_weight, grad_bias, None


def _launch_steps(kernel: Any, config: dict, tensors: tuple[Tensor, ...], steps: range) -> None:
    gates, weight, *_ = tensors
    (batch_size, step_count, _), (direction_count, _, size) = gates.shape, weight.shape
    grid = triton.cdiv(batch_size, config["BLOCK_B"]), size // config["BLOCK_H"], direction_count
    for step in steps:
        kernel[grid](
            *tensors,
            step,
            step_count,
            batch_size,
            size,
            direction_count,
            **config,
            **LAUNCH_OPTIONS,
        )


@triton.jit
def locate_tile(step, step_count, D: tl.constexpr, BLOCK_B: tl.constexpr, BLOCK_H: tl.constexpr):
    """This program's direction, time, rows [BLOCK_B, 1], columns [1, BLOCK_H] and state index."""
    direction = tl.program_id(2)
    time = step + direction * (step_count - 1 - 2 * step)  # direction 1 runs backward
    rows = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)[:, None]
    columns = tl.program_id(1) * BLOCK_H + tl.arange(0, BLOCK_H)[None, :]
    state_index = ((rows * step_count + time) * D + direction).to(tl.int64)  # in [B, T, D]
    return direction, time, rows, columns, state_index


@triton.jit(do_not_specialize=["step", "step_count", "batch_size"])
def forward_step_kernel(
    gates, weight, bias, lengths, outputs, saved_u_n, step, step_count, batch_size,
    H: tl.constexpr, D: tl.constexpr,
    BLOCK_B: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Reads the input projection from `gates` and overwrites it with r, z, n."""
    direction, time, rows, columns, state_index = locate_tile(step, step_count, D, BLOCK_B, BLOCK_H)
    row_mask = rows < batch_size
    previous_mask = rows < tl.where(step > 0, batch_size, 0)
    previous_index = state_index + (2 * direction - 1) * D

    gate = gates + state_index * 3 * H + columns
    g_r = tl.load(gate, row_mask)
    g_z = tl.load(gate + H, row_mask)
    g_n = tl.load(gate + 2 * H, row_mask)
    previous = tl.load(outputs + previous_index * H + columns, previous_mask, 0.0).to(tl.float32)
    is_token = time < tl.load(lengths + rows, row_mask, 0)
    bias += direction * 3 * H + columns
    bias_r, bias_z, bias_n = tl.load(bias), tl.load(bias + H), tl.load(bias + 2 * H)

    inner = tl.arange(0, BLOCK_K)
    u_r = tl.zeros((BLOCK_B, BLOCK_H), tl.float32)
    u_z = tl.zeros((BLOCK_B, BLOCK_H), tl.float32)
    u_n = tl.zeros((BLOCK_B, BLOCK_H), tl.float32)
    for start in range(0, H, BLOCK_K):
        state = tl.load(outputs + previous_index * H + start + inner[None, :], previous_mask, 0.0)
        tile = weight + (direction * 3 * H + columns) * H + start + inner[:, None]
        u_r = tl.dot(state, tl.load(tile), u_r)
        u_z = tl.dot(state, tl.load(tile + H * H), u_z)
        u_n = tl.dot(state, tl.load(tile + 2 * H * H), u_n)

    r = tl.sigmoid(g_r + u_r + bias_r)
    z = tl.sigmoid(g_z + u_z + bias_z)
    u_n += bias_n
    n = 2 * tl.sigmoid(2 * (g_n + r * u_n)) - 1  # tanh
    next_state = tl.where(is_token, n + z * (previous - n), 0.0)
    tl.store(outputs + state_index * H + columns, next_state, row_mask)
    tl.store(gate, r, row_mask)
    tl.store(gate + H, z, row_mask)
    tl.store(gate + 2 * H, n, row_mask)
    tl.store(saved_u_n + state_index * H + columns, u_n, row_mask)


@triton.jit(do_not_specialize=["step", "step_count", "batch_size"])
def backward_step_kernel(
    gates, weight, lengths, outputs, saved_u_n, grad_outputs, grad_u, carry,
    step, step_count, batch_size, H: tl.constexpr, D: tl.constexpr,
    BLOCK_B: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Reads r, z, n from `gates` and overwrites them with the input projection's gradient."""
    direction, time, rows, columns, state_index = locate_tile(step, step_count, D, BLOCK_B, BLOCK_H)
    row_mask = rows < batch_size
    # The interpreter cannot combine a mask and a scalar condition with `&`.
    next_mask = rows < tl.where(step < step_count - 1, batch_size, 0)
    previous_mask = rows < tl.where(step > 0, batch_size, 0)
    step_offset = (1 - 2 * direction) * D  # from a state to the next step's

    gate = gates + state_index * 3 * H + columns
    r = tl.load(gate, row_mask, 0.0).to(tl.float32)
    z = tl.load(gate + H, row_mask, 0.0).to(tl.float32)
    n = tl.load(gate + 2 * H, row_mask, 0.0).to(tl.float32)
    u_n = tl.load(saved_u_n + state_index * H + columns, row_mask, 0.0)
    previous = tl.load(outputs + (state_index - step_offset) * H + columns, previous_mask, 0.0)
    carry += (rows * D + direction) * H + columns
    grad_direct = tl.load(carry, next_mask, 0.0)
    grad_direct += tl.load(grad_outputs + state_index * H + columns, row_mask, 0.0)
    is_token = time < tl.load(lengths + rows, row_mask, 0)

    inner = tl.arange(0, BLOCK_K)
    next_grad_u = grad_u + (state_index + step_offset) * 3 * H + inner[None, :]
    grad = tl.zeros((BLOCK_B, BLOCK_H), tl.float32)
    for start in range(0, 3 * H, BLOCK_K):
        tile = tl.load(weight + (direction * 3 * H + start + inner[:, None]) * H + columns)
        grad = tl.dot(tl.load(next_grad_u + start, next_mask, 0.0), tile, grad)
    grad = tl.where(is_token, grad + grad_direct, 0.0)

    grad_n = grad * (1 - z) * (1 - n * n)
    grad_z = grad * (previous - n) * z * (1 - z)
    grad_r = grad_n * u_n * r * (1 - r)
    hidden = grad_u + state_index * 3 * H + columns
    tl.store(hidden, grad_r, row_mask)
    tl.store(hidden + H, grad_z, row_mask)
    tl.store(hidden + 2 * H, grad_n * r, row_mask)
    tl.store(carry, grad * z, row_mask)
    tl.store(gate, grad_r, row_mask)
    tl.store(gate + H, grad_z, row_mask)
    tl.store(gate + 2 * H, grad_n, row_mask)
