"""The training step with dynamic shapes, on the CPU kernels or the reference operations."""

import math
from contextlib import nullcontext

import numpy as np

from mt_dist import kernels
from mt_dist.data.batch_sampler import split_into_micro_batches
from mt_dist.data.collation import BatchShape, collate
from mt_dist.text.special_tokens import UNK
from mt_dist.training.criterion import compute_loss
from mt_dist.training.heap import HeapTrimmer
from mt_dist.training.sampled_softmax import OutputSample, OutputSampler
from mt_dist.training.step.base import StepComponents, TrainStep
from mt_dist.training.transfer import copy_to_device


class EagerTrainStep(TrainStep):
    def __init__(
        self,
        components: StepComponents,
        implementation: kernels.Implementation,
        sampler: OutputSampler | None,
    ) -> None:
        super().__init__(components)
        self._implementation, self._sampler = implementation, sampler
        self._ddp_model = self._context.wrap_in_ddp(self._model)
        self._heap_trimmer = HeapTrimmer()

    def check_peak_memory(self) -> None:
        """Run the largest micro-batch, so that an out-of-memory error is raised before step 1."""
        dataset, config = self._dataset, self._config
        lengths = [int(side.lengths.max()) for side in (dataset.source, dataset.target)]
        pair_count = config.batch_pairs or max(1, config.batch_tokens // max(lengths))
        row_count = math.ceil(min(pair_count, dataset.epoch_pair_count) / self._micro_batch_count)
        with self.convert_oom_error(BatchShape(row_count, *lengths)):
            source_ids, target_ids = (np.full((row_count, length), UNK) for length in lengths)
            self._run_forward_backward((source_ids, target_ids), 0.0, config.dropout, sample=None)
        self._model.zero_grad()
        self._update_totals.zero_()

    def _run_micro_batches(
        self, pair_indices: np.ndarray, step: int, loss_weight: float, dropout_rate: float
    ) -> None:
        lengths = self._dataset.source.lengths, self._dataset.target.lengths
        micro_batches = split_into_micro_batches(pair_indices, *lengths, self._micro_batch_count)
        sample = self._draw_output_sample(pair_indices, step)
        for index in self._local_indices:
            self._context.seed_generator(self._get_dropout_seed(step, index))
            batch = collate(self._dataset, micro_batches[index])
            sync_gradients = index == self._local_indices[-1]
            with nullcontext() if sync_gradients else self._context.no_sync(self._ddp_model):
                self._run_forward_backward(batch, loss_weight, dropout_rate, sample)

    def _run_optimizer(self) -> None:
        self._step_optimizer()
        self._model.zero_grad()
        self._heap_trimmer.trim_if_fragmented()

    def _draw_output_sample(self, pair_indices: np.ndarray, step: int) -> OutputSample | None:
        """One sample serves all micro-batches, so that their number does not change the result."""
        if self._sampler is None:
            return None
        rng = np.random.default_rng([self._config.seed, step])
        return self._sampler.draw_sample(collate(self._dataset, pair_indices)[1], rng)

    def _run_forward_backward(
        self,
        batch: tuple[np.ndarray, np.ndarray],
        loss_weight: float,
        dropout_rate: float,
        sample: OutputSample | None,
    ) -> None:
        source_ids, target_ids = (copy_to_device(ids, self._context.device) for ids in batch)
        with (
            self._autocast(),
            kernels.use_implementation(self._implementation),
            kernels.enable_dropout(dropout_rate),
        ):
            features = self._ddp_model(source_ids, target_ids)
            smoothing = self._config.label_smoothing
            loss = compute_loss(self._model, features, target_ids, smoothing, sample)
        self._optimizer.scale_loss(loss.smoothed * loss_weight).backward()
        self._record_micro_batch(loss.nll, source_ids, target_ids)
