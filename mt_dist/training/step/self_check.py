"""The start-up check of the Triton step: whatever would fail at step 1 fails here."""

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mt_dist.data.batch_sampler import EpochPlan
from mt_dist.errors import OutOfMemoryError
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.optim.optimizer import Optimizer
from mt_dist.training.step.base import StepComponents
from mt_dist.training.step.gradient_check import MAX_RELATIVE_ERROR, GradientCheck
from mt_dist.training.step.triton_step import TritonTrainStep

logger = logging.getLogger(__name__)


class KernelError(Exception):
    """The Triton kernels cannot be used. The message completes "because"."""


def check_triton_step(
    step: TritonTrainStep, components: StepComponents, plan: EpochPlan, initial_model: Seq2Seq
) -> float:
    """Capture the graphs, compare gradients, and run a complete update. A collective.

    Returns the gradients' largest relative error, or raises the same KernelError on all ranks.
    """
    config, max_error = components.config, MAX_RELATIVE_ERROR[components.dtype]

    def check_gradients() -> float:
        check = GradientCheck(step, components, plan)  # before the graphs reserve their memory
        step.capture_graphs(plan)
        relative_error, name = check.measure_error()
        if relative_error > max_error:
            raise KernelError(
                f"the Triton kernels' gradient of {name} has a relative error of "
                f"{relative_error:.1%}, over the limit of {max_error:.1%}"
            )
        return relative_error

    def check_update() -> None:
        step.compute_gradients(plan[0], 0, config.dropout)
        step.apply_gradients(0, learning_rate=0.0)
        if not all(parameter.isfinite().all() for parameter in components.model.parameters()):
            raise KernelError("an update with the Triton kernels gave weights that are not finite")

    with _use_initial_weights(components, initial_model):
        # A rank enters the all-reduce only once all ranks are known to reach it.
        relative_error = run_on_all_ranks(check_gradients, components.context)
        run_on_all_ranks(check_update, components.context)
    step.read_totals()  # the run's statistics start at zero
    return relative_error


def run_on_all_ranks[Value](function: Callable[[], Value], context: DistributedContext) -> Value:
    """If `function` fails on any rank, all of them raise a KernelError."""
    reason = None
    try:
        result = function()
    except OutOfMemoryError:
        raise  # the plain step needs more memory
    except KernelError as error:
        reason = str(error)
    except Exception as error:  # Triton, its C compiler and CUDA share no base class
        logger.debug("The Triton kernels failed", exc_info=True)
        summary = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        reason = f"the Triton kernels failed with {summary}"
    if first_reason := next(filter(None, context.all_gather_object(reason)), None):
        raise KernelError(first_reason)
    return result


@contextmanager
def _use_initial_weights(components: StepComponents, initial_model: Seq2Seq) -> Iterator[None]:
    """Inside, the model has a new run's weights. On exit, all training state is restored.

    Gradients shrink during training and rounding errors do not, so a check on trained weights
    would reject correct kernels.
    """
    optimizer = components.optimizer
    stateful: list[Seq2Seq | Optimizer] = [components.model, optimizer.evaluation_model, optimizer]
    states = copy.deepcopy([component.state_dict() for component in stateful])
    try:
        components.model.load_state_dict(dict(initial_model.named_parameters()), strict=False)
        yield
    finally:
        for component, state in zip(stateful, states, strict=True):
            component.load_state_dict(state)
