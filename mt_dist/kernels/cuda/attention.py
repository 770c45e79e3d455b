"""Multi-head attention with the diagonal bias, for any sequence length.

    score(t, s) = q_t · k_s - |s - ratio t| / (width + slope t)

The softmax is computed online, tile by tile, and the backward pass recomputes the weights from
their log-sum-exp. With p the weights and o the output, dscore = p (do · v - do · o). One backward
program owns one (sentence, head), so it needs no atomics.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from mt_dist.kernels.cuda.launch import LAUNCH_OPTIONS
from mt_dist.kernels.operands import DiagonalBias

FORWARD_CONFIG = {"BLOCK_T": 64, "BLOCK_S": 64, "num_warps": 4, "num_stages": 1}
# Tiles of 64 by 64 would spill registers in the backward pass.
BACKWARD_CONFIG = {"BLOCK_T": 32, "BLOCK_S": 32, "num_warps": 4, "num_stages": 1}


def to_kv_cache(vectors: Tensor) -> Tensor:
    return vectors  # the kernels read the projection's own layout, [B, S, heads * D]


def attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: DiagonalBias
) -> tuple[Tensor, None]:
    # Back to [B, S, heads * D]. `to_kv_cache` made no copy, so these are views.
    keys = keys.permute(0, 3, 1, 2).flatten(2).contiguous()
    values = values.transpose(1, 2).flatten(2).contiguous()
    operands = queries.contiguous(), keys, values, bias.coefficients, bias.source_lengths
    return _Attention.apply(*operands), None


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *operands: Tensor) -> Tensor:
        """queries [B, T, W], keys and values [B, S, W], coefficients [3, heads], lengths [B]"""
        queries, keys, _, coefficients, _ = operands
        (batch_size, target_steps, width), head_count = queries.shape, coefficients.shape[1]
        outputs = torch.empty_like(queries)
        logsumexps = queries.new_empty(batch_size, head_count, target_steps, dtype=torch.float32)
        ctx.sizes = target_steps, keys.shape[1], head_count, width // head_count
        grid = batch_size * head_count, triton.cdiv(target_steps, FORWARD_CONFIG["BLOCK_T"])
        forward_kernel[grid](
            *operands, outputs, logsumexps, *ctx.sizes, **FORWARD_CONFIG, **LAUNCH_OPTIONS
        )
        ctx.save_for_backward(*operands, outputs, logsumexps)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, values, coefficients, *_ = ctx.saved_tensors
        grads = [torch.empty_like(tensor) for tensor in (queries, keys, values)]
        grad_coefficients = coefficients.new_empty(len(queries), *coefficients.shape)
        tensors = *ctx.saved_tensors, grad_outputs.contiguous(), *grads, grad_coefficients
        backward_kernel[(len(queries) * coefficients.shape[1],)](
            *tensors, *ctx.sizes, **BACKWARD_CONFIG, **LAUNCH_OPTIONS
        )
        return *grads, grad_coefficients.sum(0), None


@triton.jit
def compute_scores(q, k, t, s, source_length, coefficients, HEADS: tl.constexpr):
    offset = s[None, :] - tl.load(coefficients) * t[:, None]
    inverse_width = 1 / (tl.load(coefficients + HEADS) + tl.load(coefficients + 2 * HEADS) * t)
    scores = tl.dot(q, tl.trans(k)) - tl.abs(offset) * inverse_width[:, None]
    return tl.where(s[None, :] < source_length, scores, -float("inf")), offset, inverse_width


@triton.jit
def get_tile_offsets(steps, step_count, HEADS: tl.constexpr, D: tl.constexpr):
    """[len(steps), D]: this program's sentence and head in a tensor [B, step_count, HEADS * D]."""
    sentence, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    rows = (sentence * step_count + steps[:, None]).to(tl.int64)
    return (rows * HEADS + head) * D + tl.arange(0, D)[None, :]


@triton.jit(do_not_specialize=["target_steps", "source_steps"])
def forward_kernel(
    queries, keys, values, coefficients, source_lengths, outputs, logsumexps,
    target_steps, source_steps, HEADS: tl.constexpr, D: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_S: tl.constexpr,
):  # fmt: skip
    source_length = tl.load(source_lengths + tl.program_id(0) // HEADS).to(tl.int32)
    coefficients += tl.program_id(0) % HEADS
    t = tl.program_id(1) * BLOCK_T + tl.arange(0, BLOCK_T)
    t_offsets, t_mask = get_tile_offsets(t, target_steps, HEADS, D), t < target_steps
    q = tl.load(queries + t_offsets, t_mask[:, None], 0.0)

    maximum = tl.full((BLOCK_T,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_T,), tl.float32)
    context = tl.zeros((BLOCK_T, D), tl.float32)
    for start in range(0, source_length, BLOCK_S):
        s = start + tl.arange(0, BLOCK_S)
        s_offsets = get_tile_offsets(s, source_steps, HEADS, D)
        k = tl.load(keys + s_offsets, s[:, None] < source_length, 0.0)
        v = tl.load(values + s_offsets, s[:, None] < source_length, 0.0)
        scores, _, _ = compute_scores(q, k, t, s, source_length, coefficients, HEADS)
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        weights, rescale = tl.exp(scores - new_maximum[:, None]), tl.exp(maximum - new_maximum)
        total, maximum = total * rescale + tl.sum(weights, 1), new_maximum
        context = tl.dot(weights.to(v.dtype), v, context * rescale[:, None])
    tl.store(outputs + t_offsets, context / total[:, None], t_mask[:, None])
    tl.store(logsumexps + tl.program_id(0) * target_steps + t, maximum + tl.log(total), t_mask)


@triton.jit(do_not_specialize=["target_steps", "source_steps"])
def backward_kernel(
    queries, keys, values, coefficients, source_lengths, outputs, logsumexps, grad_outputs,
    grad_queries, grad_keys, grad_values, grad_coefficients,
    target_steps, source_steps, HEADS: tl.constexpr, D: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_S: tl.constexpr,
):  # fmt: skip
    sentence, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    source_length = tl.load(source_lengths + sentence).to(tl.int32)
    coefficients += head
    logsumexps += tl.program_id(0) * target_steps
    grad_ratio, grad_width, grad_slope = 0.0, 0.0, 0.0
    for source_start in range(0, source_steps, BLOCK_S):
        s = source_start + tl.arange(0, BLOCK_S)
        s_offsets = get_tile_offsets(s, source_steps, HEADS, D)
        k = tl.load(keys + s_offsets, s[:, None] < source_length, 0.0)
        v = tl.load(values + s_offsets, s[:, None] < source_length, 0.0)
        grad_k = tl.zeros((BLOCK_S, D), tl.float32)
        grad_v = tl.zeros((BLOCK_S, D), tl.float32)
        for target_start in range(0, target_steps, BLOCK_T):
            t = target_start + tl.arange(0, BLOCK_T)
            t_offsets = get_tile_offsets(t, target_steps, HEADS, D)
            t_mask = t[:, None] < target_steps
            q = tl.load(queries + t_offsets, t_mask, 0.0)
            grad_output = tl.load(grad_outputs + t_offsets, t_mask, 0.0)
            delta = tl.sum(
                grad_output.to(tl.float32) * tl.load(outputs + t_offsets, t_mask, 0.0), 1
            )
            logsumexp = tl.load(logsumexps + t, t < target_steps, 0.0)
            scores, offset, inverse_width = compute_scores(
                q, k, t, s, source_length, coefficients, HEADS
            )
            weights = tl.exp(scores - logsumexp[:, None])
            grad_scores = weights * (tl.dot(grad_output, tl.trans(v)) - delta[:, None])

            grad_v = tl.dot(tl.trans(weights.to(v.dtype)), grad_output, grad_v)
            grad_dots = grad_scores.to(k.dtype)
            grad_k = tl.dot(tl.trans(grad_dots), q, grad_k)
            written_mask = t[:, None] < tl.where(source_start > 0, target_steps, 0)
            grad_q = tl.dot(grad_dots, k) + tl.load(grad_queries + t_offsets, written_mask, 0.0)
            tl.store(grad_queries + t_offsets, grad_q, t_mask)

            # The gradient of |offset| is 0 at 0, which a fused multiply-add misses by rounding.
            signed = tl.where(offset > 0, grad_scores, -grad_scores)
            signed = tl.where(tl.abs(offset) < 1e-4, 0.0, signed)
            grad_ratio += tl.sum(tl.sum(signed, 1) * t * inverse_width)
            grad_step_widths = tl.sum(signed * offset, 1) * inverse_width * inverse_width
            grad_width += tl.sum(grad_step_widths)
            grad_slope += tl.sum(grad_step_widths * t)
        tl.store(grad_keys + s_offsets, grad_k, s[:, None] < source_steps)
        tl.store(grad_values + s_offsets, grad_v, s[:, None] < source_steps)
        tl.debug_barrier()  # the next iteration reads this one's grad_queries
    grad_coefficients += sentence * 3 * HEADS + head
    tl.store(grad_coefficients, grad_ratio)
    tl.store(grad_coefficients + HEADS, grad_width)
    tl.store(grad_coefficients + 2 * HEADS, grad_slope)
