"""Lock a run directory, check that every rank sees it, and write its metadata."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mt_dist.config import Config
from mt_dist.data.prepare import PreparedData
from mt_dist.data.shortlist import merge_shortlists
from mt_dist.errors import InputError, StorageError
from mt_dist.storage import run
from mt_dist.storage.checkpoint import remove_partial_files
from mt_dist.storage.files import is_mt_dist_metadata, write_json
from mt_dist.storage.locks import hold_lock
from mt_dist.storage.run import Run
from mt_dist.storage.shortlist import Shortlist
from mt_dist.training.distributed import DistributedContext
from mt_dist.training.origin import RunOrigin

LOCK = ".run.lock"
INCOMPLETE = ".run.incomplete"  # marks the files that precede run.json as a run's own


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """The operating system releases the lock when the process exits, however it exits."""
    _check_no_unrelated_files(directory)
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_lock(directory / LOCK, timeout_seconds=2))
        except TimeoutError:
            raise InputError(f"another job is training in {directory}") from None
        try:
            yield
        finally:
            if is_new and list(directory.iterdir()) == [directory / LOCK]:
                shutil.rmtree(directory, ignore_errors=True)  # the job was rejected at start-up


def check_data_unchanged(stored_run: Run, data: PreparedData) -> None:
    for key, digest in data.digests.items():
        if stored_run.data_digests[key] != digest:
            raise InputError(
                f"cannot resume {stored_run.directory}: the pairs of {key} have changed"
            )


def check_shared_storage(
    directory: Path, digests: dict[str, str], context: DistributedContext
) -> None:
    """Every rank must see rank 0's `directory`, and have its `digests`."""
    probe_path = directory / f".probe.{context.run_on_main(lambda: secrets.token_hex(4))}.partial"
    context.run_on_main(probe_path.touch)
    observations = context.all_gather_object((probe_path.exists(), digests))
    context.run_on_main(probe_path.unlink)
    for rank, (is_probe_visible, rank_digests) in enumerate(observations):
        if not is_probe_visible:
            raise StorageError(
                f"rank {rank} does not see {directory}: --run-dir must be shared storage"
            )
        for key, expected in observations[0][1].items():
            if rank_digests.get(key, expected) != expected:
                raise StorageError(
                    f"{key} has digest {expected} on rank 0 and {rank_digests[key]} on rank "
                    f"{rank}. It and data.cache_dir must be on shared storage"
                )


def write_run_metadata(
    directory: Path, config: Config, data: PreparedData, origin: RunOrigin
) -> None:
    """Write run.json and, for a new run, the files that translation and export need."""
    remove_partial_files(directory)
    stored_run, parent = origin.stored_run, origin.parent
    if stored_run is None:
        (directory / INCOMPLETE).touch()
        data.tokenizers.save(directory)
        shortlist = Shortlist.load(data.shortlist_path)
        if parent:
            shortlist = merge_shortlists(parent.shortlist, shortlist)
        shortlist.save(directory / run.SHORTLIST)
        write_json(directory / run.VALID, data.valid_texts)
    run_id = stored_run.run_id if stored_run else secrets.token_hex(8)
    Run(directory, run_id, config, data.tokenizers, data.digests, origin.preset).write_metadata()
    (directory / INCOMPLETE).unlink(missing_ok=True)


def _check_no_unrelated_files(directory: Path) -> None:
    if is_mt_dist_metadata(directory / run.METADATA) or (directory / INCOMPLETE).exists():
        return
    if conflicts := [path for pattern in run.FILE_PATTERNS for path in directory.glob(pattern)]:
        raise InputError(
            f"{directory} is not a run, and contains {conflicts[0].name}: set another --run-dir"
        )
