"""The weights and the state that a job starts from: new, a parent's, or a checkpoint's."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from mt_dist.model.decoder import NamedTensors
from mt_dist.model.weights import load_model, read_tensors
from mt_dist.storage import checkpoint
from mt_dist.storage.checkpoint import TrainState
from mt_dist.storage.run import Run
from mt_dist.storage.tensor_names import split_version_1_momentum
from mt_dist.training.best_weights import publish_weights, repair_best_weights
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.origin import RunOrigin

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StartState:
    weights: NamedTensors | None = None  # None for a newly initialized model
    optimizer_state: NamedTensors | None = None  # None for a new optimizer
    train_state: TrainState = field(default_factory=TrainState)

    @property
    def unvalidated_parent_weights(self) -> NamedTensors | None:
        """Weights that precede the first update are a parent's."""
        state = self.train_state
        return self.weights if state.step == 0 and state.parent_bleu is None else None


def load_start_state(origin: RunOrigin, context: DistributedContext) -> StartState:
    if origin.stored_run:
        return _load_checkpoint(origin.stored_run, context)
    return StartState(origin.parent.weights if origin.parent else None)


def _load_checkpoint(run: Run, context: DistributedContext) -> StartState:
    # By name, because the nodes may mount the run directory at different paths.
    name = context.run_on_main(lambda: _recover_run_directory(run.directory).name)
    directory = run.directory / checkpoint.CHECKPOINTS / name
    model = load_model(run.config.model, run.tokenizers, directory / checkpoint.WEIGHTS)
    shapes = {f"{key}.weight": x.weight.shape for key, x in model.get_linear_layers().items()}
    optimizer_state = read_tensors(directory / checkpoint.OPTIMIZER)
    train_state = checkpoint.read_train_state(directory)
    logger.info("Resuming from step %d", train_state.step)
    return StartState(
        model.state_dict(), split_version_1_momentum(optimizer_state, shapes), train_state
    )


def _recover_run_directory(run_directory: Path) -> Path:
    """Make the weights files agree with the checkpoint to resume from, and return it."""
    directory = checkpoint.find_latest_valid_checkpoint(run_directory)
    repair_best_weights(run_directory, directory)
    weights = (directory / checkpoint.WEIGHTS).read_bytes()
    publish_weights(run_directory, weights, checkpoint.read_train_state(directory))
    return directory
