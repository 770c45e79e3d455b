"""Keep a run's `best.safetensors` and `last.safetensors` in line with its checkpoints."""

import logging
from pathlib import Path

from mt_dist.errors import InputError
from mt_dist.model.weights import read_tensors
from mt_dist.storage import checkpoint, run
from mt_dist.storage.checkpoint import TrainState
from mt_dist.storage.files import write_atomically

logger = logging.getLogger(__name__)


def publish_weights(run_directory: Path, weights: bytes, state: TrainState) -> None:
    """Also called on resuming, because a job may be killed right after its checkpoint."""
    for name in [run.LAST, run.BEST] if state.is_best else [run.LAST]:
        path = run_directory / name
        if not path.exists() or path.read_bytes() != weights:
            write_atomically(path, weights)


def repair_best_weights(run_directory: Path, latest_checkpoint: Path) -> None:
    """Replace corrupt best weights by those of the best validated checkpoint.

    It rewrites the train state, so call it before any rank reads that.
    """
    path = run_directory / run.BEST
    if not path.exists() or not (reason := _find_corruption(path)):
        return
    bleu_by_checkpoint = {
        directory: state.bleu
        for directory in checkpoint.list_checkpoints(run_directory)
        if not checkpoint.find_corruption(directory)
        and (state := checkpoint.read_train_state(directory)).is_validated
    }
    replacement = max(bleu_by_checkpoint, key=bleu_by_checkpoint.__getitem__, default=None)

    # Later validations must compete with the weights that exist, not with the lost ones.
    state = checkpoint.read_train_state(latest_checkpoint)
    lost_bleu = state.best_bleu
    state.best_bleu = max(bleu_by_checkpoint.values(), default=checkpoint.NO_BLEU)
    checkpoint.replace_train_state(latest_checkpoint, state)
    if replacement:
        write_atomically(path, (replacement / checkpoint.WEIGHTS).read_bytes())
        outcome = f"{replacement.name}, with BLEU {state.best_bleu:.2f}, replaces it"
    else:
        path.unlink()
        outcome = "the next validation replaces it"
    logger.warning("%s. It had validation BLEU %.2f; %s", reason, lost_bleu, outcome)


def _find_corruption(path: Path) -> InputError | None:
    try:
        read_tensors(path)
    except InputError as error:
        return error
    return None
