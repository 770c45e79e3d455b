"""Save the model, the optimizer and the loop's state."""

from dataclasses import dataclass
from pathlib import Path

from mt_dist.errors import StorageError
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.weights import serialize_tensors
from mt_dist.storage import checkpoint
from mt_dist.storage.checkpoint import TrainState
from mt_dist.training.best_weights import publish_weights
from mt_dist.training.metrics_logger import MetricsLogger
from mt_dist.training.optim.optimizer import Optimizer


@dataclass(frozen=True)
class Checkpointer:
    run_directory: Path
    optimizer: Optimizer
    metrics_logger: MetricsLogger
    retain_count: int

    def save(self, weights: NamedTensors, state: TrainState) -> None:
        """On rank 0. `weights` are those that users load: the moving average, if there is one."""
        state.metrics_bytes = self.metrics_logger.sync_metrics()
        weights_data = serialize_tensors(weights)
        optimizer_data = serialize_tensors(self.optimizer.state_dict())
        try:
            checkpoint.save_checkpoint(
                self.run_directory, weights_data, optimizer_data, state, self.retain_count
            )
            publish_weights(self.run_directory, weights_data, state)
        except OSError as error:
            raise StorageError(
                f"cannot save step {state.step} in {self.run_directory}: {error.strerror}. "
                "Earlier checkpoints are intact, and the same command resumes from the latest"
            ) from error
