"""End a run whose gradients or weights are not finite, or whose loss has exploded."""

import math

import torch

from mt_dist.errors import DivergenceError
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.step.base import StepTotals

MAX_DIVERGENT_UPDATES = 10  # in a row: skipped, or with a loss over the limit
MAX_LOSS_RATIO = 2  # to the larger of the first loss and the loss of a uniform distribution


class DivergenceDetector:
    def __init__(self, model: Seq2Seq, optimizer: Optimizer) -> None:
        self._model, self._optimizer = model, optimizer
        self._first_loss: float | None = None
        self._high_loss_update_count = 0
        self._finite_step: int | None = None  # the last step whose weights were checked

    @property
    def needs_first_loss(self) -> bool:
        return self._first_loss is None

    def check_totals(self, totals: StepTotals, step: int) -> None:
        if self._optimizer.max_consecutive_skipped_steps.item() >= MAX_DIVERGENT_UPDATES:
            raise _build_error(f"{MAX_DIVERGENT_UPDATES} updates in a row were not finite", step)
        if not totals.target_tokens:
            return
        loss = totals.nll / totals.target_tokens
        self._first_loss = self._first_loss or loss
        uniform_loss = math.log(len(self._model.output_token_ids))
        if loss <= MAX_LOSS_RATIO * max(self._first_loss, uniform_loss):
            self._high_loss_update_count = 0
            return
        self._high_loss_update_count += round(totals.update_count)
        if self._high_loss_update_count >= MAX_DIVERGENT_UPDATES:
            raise _build_error(f"the loss rose from {self._first_loss:.1f} to {loss:.1f}", step)

    def check_weights(self, step: int) -> None:
        if step == self._finite_step:
            return
        if not torch.stack([p.isfinite().all() for p in self._model.parameters()]).all():
            raise _build_error("the weights were not finite", step)
        self._finite_step = step


def _build_error(symptom: str, step: int) -> DivergenceError:
    return DivergenceError(
        f"training diverged: {symptom} by step {step}, so nothing more was saved. Start a new run "
        "with a lower train.learning_rate, or try train.precision=fp32"
    )
