"""Save and restore the model, the optimizer and the loop's state."""

from collections.abc import Callable
from pathlib import Path

from mt_dist.errors import StorageError
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.model.weights import read_tensors, serialize_tensors
from mt_dist.storage import checkpoint, run
from mt_dist.storage.checkpoint import TrainState
from mt_dist.storage.files import write_atomically
from mt_dist.storage.metrics import read_parent_bleu
from mt_dist.storage.tensor_names import split_version_1_momentum
from mt_dist.training.optim.optimizer import Optimizer


class Checkpointer:
    def __init__(
        self,
        run_directory: Path,
        get_model: Callable[[int], Seq2Seq],
        optimizer: Optimizer,
        retain_count: int,
    ) -> None:
        """`get_model(step)` is the model that users load: the moving average, if there is one."""
        self._run_directory, self._retain_count = run_directory, retain_count
        self._get_model, self._optimizer = get_model, optimizer

    def restore(self, checkpoint_directory: Path) -> TrainState:
        """Load the optimizer. The model must already have the checkpoint's weights."""
        state = checkpoint.read_train_state(checkpoint_directory)
        layers = self._get_model(state.step).get_linear_layers()
        shapes = {f"{name}.weight": layer.weight.shape for name, layer in layers.items()}
        tensors = read_tensors(checkpoint_directory / checkpoint.OPTIMIZER)
        self._optimizer.load_state_dict(split_version_1_momentum(tensors, shapes))
        return state

    def save(self, state: TrainState) -> None:
        weights = serialize_tensors(self._get_model(state.step).state_dict())
        optimizer = serialize_tensors(self._optimizer.state_dict())
        try:
            checkpoint.save_checkpoint(
                self._run_directory, weights, optimizer, state, self._retain_count
            )
            self.save_best_and_last_weights(state, weights)
        except OSError as error:
            raise StorageError(
                f"cannot save step {state.step} in {self._run_directory}: {error.strerror}. "
                "Earlier checkpoints are intact, and the same command resumes from the latest"
            ) from error

    def save_best_and_last_weights(self, state: TrainState, weights: bytes | None = None) -> None:
        """Also called on resuming, because a job may be killed right after its checkpoint."""
        weights = weights or serialize_tensors(self._get_model(state.step).state_dict())
        is_best = state.is_validated and state.bleu >= state.best_bleu
        if is_best and state.step:  # in a tie, as at 0 BLEU on short segments, a parent remains
            is_best = state.bleu != read_parent_bleu(self._run_directory)
        for name in [run.LAST, run.BEST] if is_best else [run.LAST]:
            path = self._run_directory / name
            if not path.exists() or path.read_bytes() != weights:
                write_atomically(path, weights)
