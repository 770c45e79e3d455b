"""Bundles on the Hugging Face Hub: `hf:OWNER/NAME[@REVISION]`, and downloads into the cache.

A download is an entry of mt-dist's cache, not of the Hub client's: that one holds symbolic links,
which onnxruntime rejects for external weights. Every command that takes a model imports this
module, so what only a download needs is imported there.
"""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from mt_dist.environment import get_cache_directory
from mt_dist.errors import FormatVersionError, InputError, format_error
from mt_dist.storage import bundle
from mt_dist.storage.files import (
    compute_cache_key,
    compute_file_digest,
    read_versioned_json,
    remove_path,
    verify_checksums,
    write_atomically,
)
from mt_dist.version import __version__

if TYPE_CHECKING:
    from huggingface_hub import HfApi

logger = logging.getLogger(__name__)

PREFIX = "hf:"
DEFAULT_REVISION = "main"
TIMEOUT_SECONDS = 5  # of the first request, which tells whether the Hub is reachable
REVISION_TTL_SECONDS = 60  # one command looks a name up several times, and must get one commit
COMMIT_PATTERN = re.compile(r"[0-9a-f]{40}")
_NAME_PATTERN = re.compile(PREFIX + r"([\w.-]+/[\w.-]+)(?:@(\S+))?", re.ASCII)
_REVISIONS = "hub-revisions"  # in the cache: for each name, the entry that it last resolved to
_LOGIN_HINT = "set HF_TOKEN or run `hf auth login`"


class HubName(NamedTuple):
    repository: str  # OWNER/NAME
    revision: str = DEFAULT_REVISION

    @classmethod
    def parse(cls, name: str | os.PathLike[str]) -> Self:
        text = name if isinstance(name, str) else PurePath(name).as_posix()
        if not (match := _NAME_PATTERN.fullmatch(text)):
            raise InputError(f"{text} is not a Hub name: expected hf:OWNER/NAME[@REVISION]")
        return cls(match[1], match[2] or DEFAULT_REVISION)

    def __str__(self) -> str:
        suffix = "" if self.revision == DEFAULT_REVISION else f"@{self.revision}"
        return PREFIX + self.repository + suffix


_revision_cache: dict[HubName, tuple[Path, float]] = {}  # the bundle directory and its expiry time


def is_hub_name(model: str | os.PathLike[str]) -> bool:
    """An existing path takes precedence, as it does over the name of a pretrained model."""
    return os.fspath(model).startswith(PREFIX) and not Path(model).exists()


def fetch_bundle(name: HubName) -> Path:
    """The directory of the revision's bundle, or of its last download if the Hub is unavailable."""
    directory, expiry_time = _revision_cache.get(name, (None, 0.0))
    if directory is None or time.monotonic() > expiry_time or not directory.exists():
        directory = _resolve_bundle(name)
        _revision_cache[name] = directory, time.monotonic() + REVISION_TTL_SECONDS
    return directory


def clear_revision_cache() -> None:
    """Make the next `fetch_bundle` of every name ask the Hub."""
    _revision_cache.clear()


def create_client() -> "HfApi":
    from huggingface_hub import HfApi

    return HfApi(library_name="mt-dist", library_version=__version__)


@contextmanager
def report_hub_errors(subject: str) -> Iterator[None]:
    """Turn any error into a one-line InputError. The client's errors share no base class."""
    try:
        yield
    except Exception as error:
        raise InputError(f"{subject}: {_describe_error(error)}") from error


def _resolve_bundle(name: HubName) -> Path:
    from mt_dist.storage.cache import get_or_create_entry

    cache_directory = get_cache_directory()
    record_path = cache_directory / _REVISIONS / compute_cache_key(*name)
    cached = _find_last_download(cache_directory, record_path)
    if cached and COMMIT_PATTERN.fullmatch(name.revision):  # a commit never changes
        return cached

    client = create_client()
    try:
        commit = client.model_info(
            name.repository, revision=name.revision, timeout=TIMEOUT_SECONDS, expand=["sha"]
        ).sha
    except Exception as error:
        from huggingface_hub.errors import OfflineModeIsEnabled

        if cached is None:
            raise InputError(f"{name} is not cached, and {_describe_error(error)}") from error
        if not isinstance(error, OfflineModeIsEnabled):
            logger.warning(f"Using the cached {name}, because {_describe_error(error)}")
        return cached

    pinned_name = name._replace(revision=str(commit))
    with report_hub_errors(f"cannot download {name}"):
        download = partial(_download_bundle, client, pinned_name)
        get_entry = partial(get_or_create_entry, cache_directory, "model", pinned_name, download)
        directory = get_entry().directory
        # Another name may have cached this commit.
        if directory != cached and not _verify_download(directory):
            get_entry()
    if directory != cached:  # only now, so that a failed update leaves the last download usable
        for key in name, pinned_name:
            write_atomically(record_path.with_name(compute_cache_key(*key)), directory.name)
    return directory


def _find_last_download(cache_directory: Path, record_path: Path) -> Path | None:
    if not record_path.is_file():
        return None
    directory = cache_directory / record_path.read_text("ascii", errors="replace")
    return directory if _verify_download(directory) else None


def _verify_download(directory: Path) -> bool:
    """Whether the cache entry is intact. A corrupt one is invalidated, and so downloaded again."""
    from mt_dist.storage.cache import METADATA, CacheEntry

    if not (entry := CacheEntry(directory)).is_complete():
        return False
    try:
        verify_checksums(directory, entry.read_metadata().get("checksums", {}))
        bundle.read_manifest(directory)
    except FormatVersionError:
        raise
    except InputError as error:
        logger.warning(f"Discarding a cached model, because {error}")
        remove_path(directory / METADATA)
        return False
    return True


def _download_bundle(client: "HfApi", name: HubName, directory: Path) -> dict[str, Any]:
    """Download and verify the manifest's files and the card. Returns the entry's metadata."""
    from huggingface_hub.errors import RemoteEntryNotFoundError

    from mt_dist.storage.model_card import MODEL_CARD

    def download_file(file_name: str) -> None:
        try:
            client.hf_hub_download(
                name.repository, file_name, revision=name.revision, local_dir=directory
            )
        except RemoteEntryNotFoundError as error:
            raise InputError(f"it is not an mt-dist bundle: it has no {file_name}") from error

    try:
        download_file(bundle.MANIFEST)
        manifest = read_versioned_json(directory / bundle.MANIFEST, bundle.Manifest, bundle.VERSION)
        for file_name in manifest.checksums:
            download_file(file_name)
        with suppress(InputError):  # the card is optional
            download_file(MODEL_CARD)
        bundle.read_manifest(directory)
    except InputError as error:  # the temporary directory means nothing to the user
        raise InputError(str(error).replace(f"{directory}{os.sep}", "")) from error
    remove_path(directory / ".cache")  # the client's record of its downloads
    checksums = {bundle.MANIFEST: compute_file_digest(directory / bundle.MANIFEST)}
    return {"about": str(name), "checksums": checksums}  # the manifest covers the other files


def _describe_error(error: Exception) -> str:
    from huggingface_hub import constants, errors

    detail = " ".join(str(error).split())
    match error:
        case errors.OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set"
        case errors.GatedRepoError():
            return f"the repository is gated: accept its terms on the Hub, and {_LOGIN_HINT}"
        case errors.RepositoryNotFoundError():
            return f"the Hub has no such repository. For a private one, {_LOGIN_HINT}"
        case errors.RevisionNotFoundError():
            return "the repository has no such revision"
        case errors.HfHubHTTPError():
            status = error.response.status_code
            reason = " ".join((error.server_message or error.response.reason_phrase).split())
            hint = f": {_LOGIN_HINT}" if status in (401, 403) else ""
            return f"the Hub answered with status {status} ({reason}){hint}"
        case errors.HFValidationError():
            return f"its name is not valid: {detail}"
        case errors.HTTPError():  # of the transport, as statuses are matched above
            return f"the Hub at {constants.ENDPOINT} is unreachable ({detail})"
    return detail if isinstance(error, ValueError) else format_error(error)
