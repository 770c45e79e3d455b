"""Compare the Triton step's gradients with those of the reference operations in fp32."""

import numpy as np
import torch
from torch import Tensor

from mt_dist import kernels
from mt_dist.data.batch_sampler import EpochPlan
from mt_dist.data.collation import collate
from mt_dist.training.criterion import compute_loss
from mt_dist.training.step.base import StepComponents
from mt_dist.training.step.triton_step import TritonTrainStep
from mt_dist.training.transfer import copy_to_device

MAX_RELATIVE_ERROR = {torch.bfloat16: 0.05, torch.float16: 0.02, torch.float32: 0.001}
BATCH_COUNT = 3
REFERENCE_CHUNK_COUNT = 8  # so that the reference needs less memory than the Triton step
LOSS_SCALE = 256.0  # keeps fp16 gradients from underflowing
# The gradient of a few scalars is a sum that can cancel to almost zero. Below this fraction of the
# total norm, a parameter's error is taken relative to that fraction.
MIN_NORM_FRACTION = 0.01


class GradientCheck:
    def __init__(self, step: TritonTrainStep, components: StepComponents, plan: EpochPlan) -> None:
        """Compute the expected gradients of one micro-batch of each of the first updates."""
        self._step, self._components = step, components
        self._cases = []
        for batch_index in range(min(BATCH_COUNT, len(plan))):
            shape = step.get_micro_batch_shape(plan[batch_index])
            pair_indices = plan[batch_index][: shape.row_count]
            loss_weight = LOSS_SCALE / int(components.dataset.target.lengths[pair_indices].sum())
            with step.convert_oom_error(shape):
                expected = self._compute_reference_gradients(pair_indices, loss_weight)
            self._cases.append((pair_indices, shape, loss_weight, expected))

    def measure_error(self) -> tuple[float, str]:
        """The largest relative error of a parameter's gradient, and that parameter's name."""
        errors, parameters = [], dict(self._components.model.named_parameters())
        for pair_indices, shape, loss_weight, expected_gradients in self._cases:
            self._step.accumulate_gradients(pair_indices, shape, loss_weight)
            min_norm = MIN_NORM_FRACTION * torch.nn.utils.get_total_norm(expected_gradients)
            for (name, parameter), expected in zip(
                parameters.items(), expected_gradients, strict=True
            ):
                assert parameter.grad is not None
                error = (parameter.grad.cpu() - expected).norm() / expected.norm().maximum(min_norm)
                errors.append((error.nan_to_num(torch.inf).item(), name))
            self._step.discard_gradients()
        return max(errors)

    def _compute_reference_gradients(
        self, pair_indices: np.ndarray, loss_weight: float
    ) -> list[Tensor]:
        """They are returned on the CPU, which leaves the GPU's memory to the graphs."""
        model, device = self._components.model, self._components.context.device
        smoothing, parameters = self._components.config.label_smoothing, list(model.parameters())
        totals = [torch.zeros_like(parameter) for parameter in parameters]
        for chunk in np.array_split(pair_indices, min(REFERENCE_CHUNK_COUNT, len(pair_indices))):
            batch = collate(self._components.dataset, chunk)
            source_ids, target_ids = (copy_to_device(ids, device) for ids in batch)
            with kernels.use_implementation("reference"):
                loss = compute_loss(model, model(source_ids, target_ids), target_ids, smoothing)
            torch._foreach_add_(
                totals, torch.autograd.grad(loss.smoothed * loss_weight, parameters)
            )
        return [total.cpu() for total in totals]
