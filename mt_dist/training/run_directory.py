"""Lock a run directory, and check that its run can continue with this config and this data."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mt_dist.config import Config
from mt_dist.data.prepare import PreparedData
from mt_dist.data.shortlist import merge_shortlists
from mt_dist.errors import InputError
from mt_dist.storage import run
from mt_dist.storage.checkpoint import list_checkpoints
from mt_dist.storage.files import is_mt_dist_metadata, write_json
from mt_dist.storage.locks import hold_lock
from mt_dist.storage.run import Run
from mt_dist.storage.shortlist import Shortlist
from mt_dist.training.parent import Parent

LOCK = ".run.lock"
INCOMPLETE = ".run.incomplete"  # marks the files that precede run.json as a run's own
# These data keys only locate the data. Its content is compared by digest.
KEYS_CHANGEABLE_ON_RESUME = {
    *(f"data.{key}" for key in ("train", "valid", "encoding", "columns", "cache_dir")),
    *(f"train.{key}" for key in ("max_epochs", "max_steps", "max_minutes", "patience")),
    *(f"train.{key}" for key in ("precision", "kernels", "threads", "accumulation")),
    *(f"train.{key}" for key in ("log_every", "log_with", "valid_every", "output_samples")),
    *(f"train.{key}" for key in ("save_every", "save_minutes", "keep_checkpoints")),
    "train.timeout_minutes",
}


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """The operating system releases the lock when the process exits, however it exits."""
    _check_no_unrelated_files(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_lock(directory / LOCK, timeout_seconds=2))
        except TimeoutError:
            raise InputError(f"another job is training in {directory}") from None
        yield


def open_run_to_resume(directory: Path, config: Config) -> Run | None:
    """The run in `directory`, or None if it has no checkpoint yet."""
    if not list_checkpoints(directory):
        if (directory / run.BEST).exists() or (directory / run.LAST).exists():
            raise InputError(
                f"{directory} contains weights but no checkpoint to resume from. Set another "
                f"--run-dir, with train.init_from={directory} to start from those weights"
            )
        return None
    stored_run = Run.open(directory)
    fixed_keys = [key for key in config.to_dict() if key not in KEYS_CHANGEABLE_ON_RESUME]
    if changes := _format_changes(stored_run.config, config, fixed_keys):
        raise InputError(
            f"cannot resume {directory}: {changes}. Undo that, or set another --run-dir"
        )
    return stored_run


def check_data_unchanged(stored_run: Run, data: PreparedData) -> None:
    for key, digest in data.digests.items():
        if stored_run.data_digests[key] != digest:
            raise InputError(
                f"cannot resume {stored_run.directory}: the pairs of {key} have changed"
            )


def write_run_metadata(
    directory: Path,
    config: Config,
    preset: str | None,
    data: PreparedData,
    stored_run: Run | None,
    parent: Parent | None,
) -> None:
    """Write run.json and, for a new run, the files that translation and export need."""
    if stored_run is None:
        (directory / INCOMPLETE).touch()
        data.tokenizers.save(directory)
        shortlist = Shortlist.load(data.shortlist_path)
        if parent:
            shortlist = merge_shortlists(parent.shortlist, shortlist)
        shortlist.save(directory / run.SHORTLIST)
        write_json(directory / run.VALID, data.valid_texts)
    run_id = stored_run.run_id if stored_run else secrets.token_hex(8)
    Run(directory, run_id, config, data.tokenizers, data.digests, preset).write_metadata()
    (directory / INCOMPLETE).unlink(missing_ok=True)


def _check_no_unrelated_files(directory: Path) -> None:
    if is_mt_dist_metadata(directory / run.METADATA) or (directory / INCOMPLETE).exists():
        return
    if conflicts := [path for pattern in run.FILE_PATTERNS for path in directory.glob(pattern)]:
        raise InputError(
            f"{directory} is not a run, and contains {conflicts[0].name}: set another --run-dir"
        )


def _format_changes(stored: Config, requested: Config, keys: list[str]) -> str:
    old, new = stored.to_dict(), requested.to_dict()
    return "; ".join(f"{k} was {old[k]} and is now {new[k]}" for k in keys if old[k] != new[k])
