"""Choose the training step for `train.kernels`. All ranks make the same choice.

`plain` is an `EagerTrainStep` on `kernels.reference`. `fused` is a `TritonTrainStep` on a GPU, and
an `EagerTrainStep` on `kernels.cpu` on a CPU. `auto` is `fused` with a fallback to `plain`.
"""

import logging

import torch

from mt_dist.config import Config, ModelConfig
from mt_dist.data.batch_sampler import EpochPlan
from mt_dist.data.prepare import PreparedData
from mt_dist.errors import InputError
from mt_dist.training.initialization import create_model
from mt_dist.training.sampled_softmax import create_output_sampler
from mt_dist.training.step.base import StepComponents, TrainStep
from mt_dist.training.step.cuda_graphs import GraphCache
from mt_dist.training.step.eager_step import EagerTrainStep
from mt_dist.training.step.self_check import KernelError, check_triton_step, run_on_all_ranks
from mt_dist.training.step.triton_step import TritonTrainStep

logger = logging.getLogger(__name__)

GRU_SIZE_MULTIPLE = 64
HEAD_SIZES = (16, 32, 64, 128)
MIN_COMPUTE_CAPABILITY = (8, 0)  # below it, Triton's matmuls use no tensor cores


def create_train_step(
    components: StepComponents, data: PreparedData, config: Config, plan: EpochPlan
) -> TrainStep:
    """Raises OutOfMemoryError if the largest micro-batch does not fit."""
    is_plain = config.train.kernels == "plain"
    if is_plain:
        logger.info("Kernels: plain")
    elif components.context.device.type != "cuda":
        logger.info("Kernels: fused (CPU)")
    elif triton_step := _try_triton_step(components, data, config, plan):
        return triton_step
    else:
        is_plain = True

    sampler = create_output_sampler(
        components.model, data.target_counts, config.train.output_samples
    )
    eager_step = EagerTrainStep(components, "reference" if is_plain else "cpu", sampler)
    eager_step.check_peak_memory()
    return eager_step


def find_unsupported_feature(config: ModelConfig) -> str | None:
    """Why the Triton kernels do not cover a model, or None if they do."""
    width_multiple = GRU_SIZE_MULTIPLE * (2 if config.bidirectional else 1)
    if config.decoder != "parallel":
        return f"the Triton kernels do not cover model.decoder={config.decoder}"
    if config.width % width_multiple:
        return f"the Triton kernels need model.width to be a multiple of {width_multiple}"
    if config.width // config.heads not in HEAD_SIZES:
        return f"the Triton kernels need model.width / model.heads to be one of {HEAD_SIZES}"
    return None


def create_graph_cache(config: Config) -> GraphCache | None:
    """None for the batch plan of a format 1 run, which has thousands of shapes."""
    has_few_shapes = config.train.batching == "buckets" or config.train.batch_pairs
    return GraphCache() if has_few_shapes else None


def _try_triton_step(
    components: StepComponents, data: PreparedData, config: Config, plan: EpochPlan
) -> TritonTrainStep | None:
    """The step, if it works on every rank. Otherwise None, or an InputError under `fused`."""
    context = components.context
    try:
        run_on_all_ranks(lambda: _check_support(config, context.device, components.dtype), context)
        run_on_all_ranks(lambda: context.broadcast_weights(components.model), context)
        graphs = run_on_all_ranks(lambda: create_graph_cache(config), context)
        step = run_on_all_ranks(lambda: TritonTrainStep(components, graphs), context)
        relative_error = check_triton_step(step, components, plan, create_model(config, data))
    except KernelError as error:
        if config.train.kernels == "fused":
            raise InputError(
                f"train.kernels=fused, but {error}. Set train.kernels=auto or plain"
            ) from error
        logger.warning("Kernels: plain, because %s", error)
        components.model.zero_grad()
        return None
    logger.info(
        "Kernels: fused (Triton, %s; gradients within %s of the plain step's)",
        "CUDA graphs" if graphs else "no CUDA graphs",
        f"{relative_error:.2%}",
    )
    return step


def _check_support(config: Config, device: torch.device, dtype: torch.dtype) -> None:
    if reason := find_unsupported_feature(config.model):
        raise KernelError(reason)
    if dtype is torch.float32:
        raise KernelError("the Triton kernels need train.precision=bf16 or fp16")
    if torch.cuda.get_device_capability(device) < MIN_COMPUTE_CAPABILITY:
        raise KernelError("the Triton kernels need a GPU of compute capability 8.0 or higher")
