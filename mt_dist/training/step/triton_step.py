"""The training step on the Triton kernels, in static shapes that replay as CUDA graphs.

There is one graph for the forward and backward pass of each micro-batch shape, and one for the
optimizer. Whatever changes between updates is written to device memory before a replay.
"""

import math
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mt_dist import kernels
from mt_dist.data.batch_sampler import EpochPlan
from mt_dist.data.collation import BatchShape, collate, get_bucket_shape, get_exact_shape
from mt_dist.training.criterion import compute_loss
from mt_dist.training.step.base import StepComponents, TrainStep
from mt_dist.training.step.cuda_graphs import GraphCache
from mt_dist.training.transfer import copy_to_device

GRADIENT_ALIGNMENT = 64  # elements; the multi-tensor kernels need aligned views
CALL_INDEX_BITS = 16  # the kernels add a dropout call's index to the seed


class TritonTrainStep(TrainStep):
    def __init__(self, components: StepComponents, graphs: GraphCache | None) -> None:
        """Without `graphs`, each micro-batch runs eagerly in the update's exact shape."""
        super().__init__(components)
        self._graphs = graphs
        parameters = list(self._model.parameters())
        sizes = [math.ceil(p.numel() / GRADIENT_ALIGNMENT) * GRADIENT_ALIGNMENT for p in parameters]
        self._flat_gradients = parameters[0].new_zeros(sum(sizes))
        self._gradients = []
        for parameter, view in zip(parameters, self._flat_gradients.split(sizes), strict=True):
            parameter.grad = view[: parameter.numel()].view_as(parameter)
            self._gradients.append(parameter.grad)

        self._static_inputs: dict[BatchShape, list[Tensor]] = {}
        self._loss_weight, self._dropout_rate = (parameters[0].new_zeros(()) for _ in range(2))
        self._dropout_seed = parameters[0].new_zeros((), dtype=torch.int64)

    def capture_graphs(self, plan: EpochPlan) -> None:
        """Capture the plan's shapes, so that an out-of-memory error is raised before step 1.

        It runs the optimizer on zero gradients, so the caller must restore the optimizer's state.
        """
        shapes = {self.get_micro_batch_shape(plan[index]) for index in range(len(plan))}
        # The largest come first, so that the others reuse their blocks of the memory pool.
        ordered = sorted(shapes, key=lambda x: (x.row_count * x.target_length, x), reverse=True)
        with self._graphs.warm_up() if self._graphs else nullcontext():
            self._run_empty_batches(ordered[:1])
        if self._graphs:
            self._run_empty_batches(ordered)

    def get_micro_batch_shape(self, pair_indices: np.ndarray) -> BatchShape:
        """`pair_indices` are those of a global update."""
        if self._graphs:
            shape = get_bucket_shape(self._dataset, pair_indices, self._config)
        else:
            shape = get_exact_shape(self._dataset, pair_indices)
        return shape._replace(row_count=math.ceil(shape.row_count / self._micro_batch_count))

    def accumulate_gradients(
        self,
        pair_indices: np.ndarray,
        shape: BatchShape,
        loss_weight: float | Tensor,
        dropout_rate: float = 0.0,
        dropout_seed: int = 0,
    ) -> None:
        """Add the gradient of one micro-batch to `.grad`, on this rank only."""
        batch = collate(self._dataset, pair_indices, shape)
        inputs = [copy_to_device(ids, self._context.device) for ids in batch]
        if shape in self._static_inputs:
            torch._foreach_copy_(self._static_inputs[shape], inputs)
            inputs = self._static_inputs[shape]
        elif self._graphs:
            self._static_inputs[shape] = inputs
        self._loss_weight.fill_(loss_weight)
        self._dropout_rate.fill_(dropout_rate)
        self._dropout_seed.fill_(dropout_seed << CALL_INDEX_BITS)
        with self.convert_oom_error(shape):  # with `data.weights`, any epoch can bring a new shape
            self._run_as_graph(shape, partial(self._run_forward_backward, *inputs))

    def discard_gradients(self) -> None:
        self._flat_gradients.zero_()
        self._update_totals.zero_()

    def _run_micro_batches(
        self, pair_indices: np.ndarray, step: int, loss_weight: float, dropout_rate: float
    ) -> None:
        shape = self.get_micro_batch_shape(pair_indices)
        micro_batches = np.array_split(pair_indices, self._micro_batch_count)
        scaled_weight = self._optimizer.scale_loss(torch.full_like(self._loss_weight, loss_weight))
        for index in self._local_indices:
            seed = self._get_dropout_seed(step, index)
            self.accumulate_gradients(
                micro_batches[index], shape, scaled_weight, dropout_rate, seed
            )
        self._context.all_reduce_mean(self._flat_gradients)

    def _run_optimizer(self) -> None:
        def step_and_clear_gradients() -> None:
            self._step_optimizer()
            self._flat_gradients.zero_()

        self._run_as_graph("optimizer", step_and_clear_gradients)

    def _run_empty_batches(self, shapes: list[BatchShape]) -> None:
        for shape in shapes:
            self.accumulate_gradients(np.zeros(0, int), shape, loss_weight=0.0)
        self._run_optimizer()

    def _run_as_graph(self, key: Hashable, function: Callable[[], None]) -> None:
        if self._graphs:
            self._graphs.run(key, function)
        else:
            function()

    def _run_forward_backward(self, source_ids: Tensor, target_ids: Tensor) -> None:
        model = self._model
        with (
            self._autocast(),
            kernels.use_implementation("cuda"),
            kernels.enable_dropout(self._dropout_rate, self._dropout_seed),
        ):
            features = model(source_ids, target_ids)
            loss = compute_loss(model, features, target_ids, self._config.label_smoothing)
        gradients = torch.autograd.grad(loss.smoothed, list(model.parameters()), self._loss_weight)
        torch._foreach_add_(self._gradients, [gradient.contiguous() for gradient in gradients])
        self._record_micro_batch(loss.nll, source_ids, target_ids)
