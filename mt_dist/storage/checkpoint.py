"""The checkpoint format: a directory of safetensors files and JSON, written atomically."""

import logging
from pathlib import Path

from msgspec import Struct, field, structs

from mt_dist.errors import FormatVersionError, InputError
from mt_dist.storage.files import (
    FileName,
    atomic_path,
    compute_checksums,
    find_partial_files,
    read_versioned_json,
    remove_path,
    require_keys,
    verify_checksums,
    write_json,
)
from mt_dist.storage.metrics import read_step_0_bleu

logger = logging.getLogger(__name__)

VERSION = 3  # 1 has other tensor names (see `tensor_names`), and 2 has no `parent_bleu`
CHECKPOINTS = "checkpoints"  # the subdirectory of a run directory
METADATA = "checkpoint.json"
WEIGHTS = "weights.safetensors"
OPTIMIZER = "optimizer.safetensors"
NO_BLEU = -1.0  # before the first validation


class TrainState(Struct):
    """The state of the training loop. `name=` gives the stored key where it differs."""

    step: int = 0
    epoch: int = 1
    batch_index: int = field(default=0, name="position")  # of the epoch's next update
    elapsed_seconds: float = field(default=0.0, name="seconds")
    validated_step: int = 0
    metrics_bytes: int = 0  # the size of metrics.jsonl
    bleu: float = NO_BLEU  # at `validated_step`
    best_bleu: float = NO_BLEU
    parent_bleu: float | None = None  # of `train.init_from`, on the first validation set
    validations_without_improvement: int = field(default=0, name="stale_validations")
    # Sums since the last line of metrics.jsonl, and since the start of the epoch
    window_loss: float = 0.0
    window_tokens: int = 0
    window_source_tokens: int = 0
    window_padding_tokens: int = 0
    window_grad_norm: float = 0.0
    window_update_count: int = 0
    window_start: float = 0.0
    epoch_loss: float = 0.0
    epoch_tokens: int = 0

    @property
    def is_validated(self) -> bool:
        return self.validated_step == self.step

    @property
    def is_best(self) -> bool:
        """Of equal scores the latest is best, but a parent must be beaten: both may be 0."""
        ties_parent = self.step > 0 and self.bleu == self.parent_bleu
        return self.is_validated and self.bleu >= self.best_bleu and not ties_parent

    def record_validation(self, bleu: float) -> None:
        self.validations_without_improvement += 1
        if bleu > self.best_bleu:
            self.best_bleu, self.validations_without_improvement = bleu, 0
        self.validated_step, self.bleu = self.step, bleu


class CheckpointMetadata(Struct, frozen=True, tag_field="format", tag="mt-dist checkpoint"):
    version: int
    state: TrainState = field(name="progress")
    checksums: dict[FileName, str]

    def __post_init__(self) -> None:
        require_keys("checksums", self.checksums, [WEIGHTS, OPTIMIZER])


def list_checkpoints(run_directory: Path) -> list[Path]:
    """The checkpoint directories of a run, oldest first."""
    return sorted((run_directory / CHECKPOINTS).glob("step-*[0-9]"))


def save_checkpoint(
    run_directory: Path, weights: bytes, optimizer: bytes, state: TrainState, retain_count: int
) -> None:
    """Write a checkpoint from safetensors data, and retain only the latest `retain_count`."""
    with atomic_path(run_directory / CHECKPOINTS / f"step-{state.step:09}") as directory:
        directory.mkdir()
        (directory / WEIGHTS).write_bytes(weights)
        (directory / OPTIMIZER).write_bytes(optimizer)
        metadata = CheckpointMetadata(VERSION, state, compute_checksums(directory))
        write_json(directory / METADATA, metadata)
    for path in list_checkpoints(run_directory)[:-retain_count]:
        remove_path(path)


def remove_partial_files(run_directory: Path) -> None:
    """Remove the unfinished writes of a killed job."""
    for path in find_partial_files(run_directory) + find_partial_files(run_directory / CHECKPOINTS):
        remove_path(path)


def find_latest_valid_checkpoint(run_directory: Path) -> Path:
    """The checkpoint to resume from. Newer corrupt ones get the suffix `.damaged`."""
    errors: dict[Path, Exception] = {}
    for path in reversed(list_checkpoints(run_directory)):
        if error := find_corruption(path):
            errors[path] = error
            continue
        for corrupt_path, reason in errors.items():
            logger.warning("Falling back from %s to %s: %s", corrupt_path.name, path.name, reason)
            remove_path(corrupt_path.with_suffix(".damaged"))
            corrupt_path.rename(corrupt_path.with_suffix(".damaged"))
        return path
    cause = next(iter(errors.values()), "it has none")
    raise InputError(f"{run_directory} has no valid checkpoint: {cause}")


def find_corruption(checkpoint_directory: Path) -> Exception | None:
    try:
        verify_checksums(checkpoint_directory, _read_metadata(checkpoint_directory).checksums)
    except FormatVersionError:
        raise
    except (InputError, FileNotFoundError) as error:
        return error
    return None


def verify_weights(path: Path) -> None:
    """If `path` is a checkpoint's weights file, verify it. In version 1 it has no own checksum."""
    if path.name == WEIGHTS and path.with_name(METADATA).exists():
        verify_checksums(path.parent, {WEIGHTS: _read_metadata(path.parent).checksums[WEIGHTS]})


def replace_train_state(checkpoint_directory: Path, state: TrainState) -> None:
    metadata = structs.replace(_read_metadata(checkpoint_directory), state=state)
    write_json(checkpoint_directory / METADATA, metadata)


def read_train_state(checkpoint_directory: Path) -> TrainState:
    metadata = _read_metadata(checkpoint_directory)
    if metadata.version < 3 and metadata.state.metrics_bytes:  # only the log had the parent's score
        metadata.state.parent_bleu = read_step_0_bleu(checkpoint_directory.parent.parent)
    return metadata.state


def _read_metadata(checkpoint_directory: Path) -> CheckpointMetadata:
    return read_versioned_json(checkpoint_directory / METADATA, CheckpointMetadata, VERSION)
