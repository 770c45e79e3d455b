"""Choose the training step for `train.kernels`. All ranks make the same choice.

`plain` is an `EagerTrainStep` on `kernels.reference`. `fused` is a `TritonTrainStep` on a GPU, and
an `EagerTrainStep` on `kernels.cpu` on a CPU. `auto` is `fused` with a fallback to `plain`.
"""

import copy
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mt_dist.config import Config, ModelConfig
from mt_dist.data.batch_sampler import EpochPlan
from mt_dist.data.prepare import PreparedData
from mt_dist.errors import InputError, OutOfMemoryError
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.training.initialization import create_model
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.sampled_softmax import create_output_sampler
from mt_dist.training.step.base import StepComponents, TrainStep
from mt_dist.training.step.cuda_graphs import GraphCache
from mt_dist.training.step.eager_step import EagerTrainStep
from mt_dist.training.step.gradient_check import MAX_RELATIVE_ERROR, GradientCheck
from mt_dist.training.step.triton_step import TritonTrainStep

logger = logging.getLogger(__name__)

GRU_SIZE_MULTIPLE = 64
HEAD_SIZES = (16, 32, 64, 128)
MIN_COMPUTE_CAPABILITY = (8, 0)  # below it, Triton's matmuls use no tensor cores


class KernelError(Exception):
    """The Triton kernels cannot be used. The message completes "because"."""


def create_train_step(
    components: StepComponents, data: PreparedData, config: Config, plan: EpochPlan
) -> TrainStep:
    """Raises OutOfMemoryError if the largest micro-batch does not fit."""
    is_plain = config.train.kernels == "plain"
    if is_plain:
        logger.info("Kernels: plain")
    elif not is_triton_device(config, components.context.device):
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


def is_triton_device(config: Config, device: torch.device) -> bool:
    """A GPU, or a CPU on which both Triton's interpreter and the fused kernels are requested."""
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    return device.type == "cuda" or (is_interpreted and config.train.kernels == "fused")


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


def create_graph_cache(config: Config, device: torch.device) -> GraphCache | None:
    """None for the plan of `train.batching=pools`, which has thousands of shapes."""
    has_few_shapes = config.train.batching == "buckets" or config.train.batch_pairs
    return GraphCache() if device.type == "cuda" and has_few_shapes else None


def _try_triton_step(
    components: StepComponents, data: PreparedData, config: Config, plan: EpochPlan
) -> TritonTrainStep | None:
    """The step, if it works on every rank. Otherwise None, or an InputError under `fused`."""
    local_failure = None
    try:
        step, description = _build_and_check_triton_step(components, data, config, plan)
    except KernelError as error:
        local_failure = str(error)
    failure = next(filter(None, components.context.all_gather_object(local_failure)), None)
    if failure is None:
        logger.info("Kernels: fused (%s)", description)
        step.connect_ranks()
        return step
    if config.train.kernels == "fused":
        raise InputError(f"train.kernels=fused, but {failure}. Set train.kernels=auto or plain")
    logger.warning("Kernels: plain, because %s", failure)
    components.model.zero_grad()
    return None


def _build_and_check_triton_step(
    components: StepComponents, data: PreparedData, config: Config, plan: EpochPlan
) -> tuple[TritonTrainStep, str]:
    """The step on this rank and its description. Raises KernelError."""
    device, dtype = components.context.device, components.dtype
    if reason := find_unsupported_feature(config.model):
        raise KernelError(reason)
    if device.type == "cuda" and dtype is torch.float32:
        raise KernelError("the Triton kernels need train.precision=bf16 or fp16")
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < MIN_COMPUTE_CAPABILITY:
        raise KernelError("the Triton kernels need a GPU of compute capability 8.0 or higher")

    with _use_initial_weights(components, data, config):
        try:
            graphs = create_graph_cache(config, device)
            step = TritonTrainStep(components, graphs)
            check = GradientCheck(step, components, plan)  # before the graphs reserve their memory
            step.capture_graphs(plan)
            relative_error, name = check.measure_error()
        except OutOfMemoryError:
            raise  # the plain step needs more memory
        except Exception as error:  # Triton, its C compiler and CUDA share no base class
            logger.debug("The Triton kernels failed", exc_info=True)
            summary = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            raise KernelError(f"the Triton kernels failed with {summary}") from error
    if relative_error > MAX_RELATIVE_ERROR[dtype]:
        raise KernelError(
            f"the Triton kernels' gradient of {name} has a relative error of "
            f"{relative_error:.1%}, over the limit of {MAX_RELATIVE_ERROR[dtype]:.1%}"
        )
    mode = "CUDA graphs" if graphs else "no CUDA graphs"
    return step, f"Triton, {mode}; gradients within {relative_error:.2%} of the plain step's"


@contextmanager
def _use_initial_weights(
    components: StepComponents, data: PreparedData, config: Config
) -> Iterator[None]:
    """Inside, the model has a new run's weights. On exit, all training state is restored.

    Gradients shrink during training and rounding errors do not, so a check on trained weights
    would reject correct kernels.
    """
    optimizer = components.optimizer
    stateful: list[Seq2Seq | Optimizer] = [components.model, optimizer.evaluation_model, optimizer]
    states = copy.deepcopy([component.state_dict() for component in stateful])
    try:
        initial_weights = dict(create_model(config, data).named_parameters())
        components.model.load_state_dict(initial_weights, strict=False)
        yield
    finally:
        for component, state in zip(stateful, states, strict=True):
            component.load_state_dict(state)
