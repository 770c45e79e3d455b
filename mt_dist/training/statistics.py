"""The sums behind a training line of `metrics.jsonl`. They are part of the checkpointed state."""

from typing import NamedTuple

from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage.checkpoint import TrainState
from mt_dist.training.step.base import StepTotals

FLOPS_PER_WEIGHT = 6  # a multiplication and an addition forward, and twice that backward


class FlopsPerToken(NamedTuple):
    source: int
    target: int


def count_flops_per_token(model: Seq2Seq) -> FlopsPerToken:
    """Of the matmuls with weights, with the full output layer. Attention scores add about 1%."""
    layers = model.get_linear_layers()
    source_weights, target_weights = 0, len(model.output_token_ids) * model.output_weight.shape[1]
    for name, layer in layers.items():
        if name.startswith("encoder.") or name.endswith((".key", ".value")):
            source_weights += layer.weight.numel()
        else:
            target_weights += layer.weight.numel()
    return FlopsPerToken(FLOPS_PER_WEIGHT * source_weights, FLOPS_PER_WEIGHT * target_weights)


def add_totals(state: TrainState, totals: StepTotals) -> None:
    state.window_loss += totals.nll
    state.window_tokens += int(totals.target_tokens)
    state.window_source_tokens += int(totals.source_tokens)
    state.window_padding_tokens += int(
        totals.padded_tokens - totals.source_tokens - totals.target_tokens
    )
    state.window_grad_norm += totals.grad_norm
    state.window_update_count += round(totals.update_count)
    state.epoch_loss += totals.nll
    state.epoch_tokens += int(totals.target_tokens)


def compute_and_reset_metrics(
    state: TrainState, flops_per_token: FlopsPerToken
) -> dict[str, float]:
    """The metrics since the last call, which starts a new window."""
    seconds = state.elapsed_seconds - state.window_start
    source_tokens, target_tokens = state.window_source_tokens, state.window_tokens
    padded_tokens = source_tokens + target_tokens + state.window_padding_tokens
    flops = flops_per_token.source * source_tokens + flops_per_token.target * target_tokens
    metrics = {
        "loss": state.window_loss / target_tokens,
        "tokens_per_second": target_tokens / seconds,
        "tokens": target_tokens,
        "grad_norm": state.window_grad_norm / max(1, state.window_update_count),
        "padding_fraction": state.window_padding_tokens / padded_tokens,
        "tflops_per_second": flops / seconds / 1e12,
    }
    state.window_loss = state.window_grad_norm = 0.0
    state.window_tokens = state.window_source_tokens = state.window_padding_tokens = 0
    state.window_update_count, state.window_start = 0, state.elapsed_seconds
    return metrics
