"""Publish a bundle on the Hugging Face Hub, as one commit."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mt_dist.errors import InputError
from mt_dist.storage import bundle, hub
from mt_dist.storage.model_card import MODEL_CARD, read_model_card

if TYPE_CHECKING:
    from huggingface_hub import HfApi

_INITIAL_FILES = {".gitattributes", MODEL_CARD}  # of a repository that was created on the website


@dataclass(frozen=True)
class UploadResult:
    model: str  # hf:OWNER/NAME@COMMIT, which always means this bundle
    url: str
    file_names: list[str]


def publish_bundle(directory: Path, name: hub.HubName, is_public: bool) -> UploadResult:
    """Upload the manifest, the files that it lists and the card, and nothing else."""
    from huggingface_hub import CommitOperationAdd

    if hub.COMMIT_PATTERN.fullmatch(name.revision):
        raise InputError(f"cannot upload to {name}: the revision must be a branch, not a commit")
    manifest = bundle.read_manifest(directory)
    contents: dict[str, Path | bytes] = {
        file_name: directory / file_name for file_name in [bundle.MANIFEST, *manifest.checksums]
    }
    contents[MODEL_CARD] = read_model_card(directory, manifest).encode()

    client = hub.create_client()
    with hub.report_hub_errors(f"cannot upload to {name}"):
        _prepare_repository(client, name, is_public)
        commit = client.create_commit(
            name.repository,
            [CommitOperationAdd(*item) for item in contents.items()],
            commit_message=f"Upload an {manifest.precision} bundle of {manifest.written_by}",
            revision=name.revision,
        )
    hub.clear_memo()
    return UploadResult(
        model=str(name._replace(revision=commit.oid)),
        url=str(commit.repo_url),
        file_names=sorted(contents),
    )


def _prepare_repository(client: "HfApi", name: hub.HubName, is_public: bool) -> None:
    """Create the repository and the branch if they are missing. Visibility is never changed."""
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        info = client.model_info(
            name.repository, timeout=hub.TIMEOUT_SECONDS, expand=["private", "siblings"]
        )
    except RepositoryNotFoundError:
        # Without `exist_ok`, which would accept a repository of any visibility.
        client.create_repo(name.repository, private=not is_public)
    else:
        if not info.private and not is_public:
            raise InputError("the repository is public. Add --public, or choose another name")
        if info.private and is_public:
            raise InputError("the repository is private. Omit --public, or change that on the Hub")
        other_files = {file.rfilename for file in info.siblings or []} - _INITIAL_FILES
        if other_files and bundle.MANIFEST not in other_files:
            raise InputError(f"the repository holds {min(other_files)} and no mt-dist bundle")
    if name.revision != hub.DEFAULT_REVISION and not name.revision.startswith("refs/"):
        client.create_branch(name.repository, branch=name.revision, exist_ok=True)
