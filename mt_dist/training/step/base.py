"""The base class of the training steps."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mt_dist.config import TrainConfig
from mt_dist.data.collation import BatchShape
from mt_dist.data.dataset import ParallelDataset
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.text.special_tokens import PAD
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.memory import report_out_of_memory
from mt_dist.training.optim.optimizer import Optimizer


@dataclass(frozen=True)
class StepComponents:
    model: Seq2Seq
    optimizer: Optimizer
    dataset: ParallelDataset
    config: TrainConfig
    context: DistributedContext
    dtype: torch.dtype


class StepTotals(NamedTuple):
    """Sums over all ranks, and over the updates that were not skipped."""

    nll: float
    source_tokens: float
    target_tokens: float
    padded_tokens: float  # of both sides, real tokens included
    grad_norm: float
    update_count: float


class TrainStep(ABC):
    """Splits a global update into `world_size * accumulation` micro-batches, and applies it."""

    def __init__(self, components: StepComponents) -> None:
        config, context = components.config, components.context
        self._model, self._optimizer = components.model, components.optimizer
        self._dataset, self._dtype = components.dataset, components.dtype
        self._config, self._context = config, context
        self._micro_batch_count = context.world_size * config.accumulation
        self._local_indices = range(context.rank, self._micro_batch_count, context.world_size)
        # This rank's StepTotals, for the current update and since `read_totals`.
        self._update_totals, self._totals = torch.zeros(
            2, len(StepTotals._fields), dtype=torch.float64, device=context.device
        )

    def compute_gradients(self, pair_indices: np.ndarray, step: int, dropout_rate: float) -> None:
        """Compute the gradients of update `step`, counted from 0. No checkpointed state changes."""
        # The loss is a mean over the tokens of all micro-batches, and the ranks average theirs.
        token_count = int(self._dataset.target.lengths[pair_indices].sum())
        loss_weight = self._context.world_size / token_count
        self._run_micro_batches(pair_indices, step, loss_weight, dropout_rate)

    def apply_gradients(self, step: int, learning_rate: float) -> None:
        """Run the optimizer. Like `compute_gradients`, it does not wait for the device."""
        self._optimizer.set_schedule(step, learning_rate)
        self._run_optimizer()

    def read_totals(self) -> StepTotals:
        """The totals since the last call. It waits for the device."""
        totals = np.sum(self._context.all_gather_object(self._totals.tolist()), axis=0)
        self._totals.zero_()
        return StepTotals(*totals.tolist())

    @abstractmethod
    def _run_micro_batches(
        self, pair_indices: np.ndarray, step: int, loss_weight: float, dropout_rate: float
    ) -> None:
        """Leave the gradient of the global update in `.grad` on every rank."""

    @abstractmethod
    def _run_optimizer(self) -> None:
        """Call `_step_optimizer`, and clear the gradients."""

    def _step_optimizer(self) -> None:
        grad_norm = self._optimizer.step()
        world_size = self._context.world_size  # every rank adds the same norm
        self._add_to_totals(grad_norm=grad_norm / world_size, update_count=1 / world_size)
        self._totals += self._update_totals.where(grad_norm.isfinite(), 0)
        self._update_totals.zero_()

    def _record_micro_batch(self, nll: Tensor, source_ids: Tensor, target_ids: Tensor) -> None:
        self._add_to_totals(
            nll=nll,
            source_tokens=(source_ids != PAD).sum(),
            target_tokens=(target_ids != PAD).sum(),
            padded_tokens=source_ids.numel() + target_ids.numel(),
        )

    def _add_to_totals(self, **values: Tensor | float) -> None:
        for name, value in values.items():
            self._update_totals[StepTotals._fields.index(name)].add_(value)

    def _autocast(self) -> torch.autocast:
        # A cached cast would be a stale weight in a CUDA graph.
        is_mixed = self._dtype is not torch.float32
        return torch.autocast(self._context.device.type, self._dtype, is_mixed, cache_enabled=False)

    def _get_dropout_seed(self, step: int, micro_batch_index: int) -> int:
        """Derived from the step, so that a checkpoint needs no generator state."""
        entropy = [self._config.seed, step, micro_batch_index]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    def convert_oom_error(self, shape: BatchShape) -> AbstractContextManager[None]:
        return report_out_of_memory(
            f"out of memory on a micro-batch of {shape.row_count:,} pairs of {shape.max_length} "
            f"tokens: raise train.accumulation, which is {self._config.accumulation}"
        )
