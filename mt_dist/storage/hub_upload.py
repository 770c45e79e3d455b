"""Publish a bundle on the Hugging Face Hub, as one commit."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from mt_dist.errors import InputError
from mt_dist.storage import bundle, hub
from mt_dist.storage.files import is_mt_dist_metadata
from mt_dist.storage.model_card import MODEL_CARD, read_model_card

if TYPE_CHECKING:
    from huggingface_hub import HfApi, ModelInfo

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
    card = read_model_card(directory, manifest)
    contents[MODEL_CARD] = card.encode()

    client = hub.create_client()
    with hub.report_hub_errors(f"cannot upload to {name}"):
        repository_exists = _check_destination(client, name, is_public)
        _validate_card(card, directory / MODEL_CARD)
        if not repository_exists:
            # Without `exist_ok`, which would accept a repository of any visibility.
            client.create_repo(name.repository, private=not is_public)
        if name.revision != hub.DEFAULT_REVISION and not name.revision.startswith("refs/"):
            client.create_branch(name.repository, branch=name.revision, exist_ok=True)
        commit = client.create_commit(
            name.repository,
            [CommitOperationAdd(*item) for item in contents.items()],
            commit_message=f"Upload an {manifest.precision} bundle of {manifest.written_by}",
            revision=name.revision,
        )
    hub.clear_revision_cache()
    return UploadResult(
        model=str(name._replace(revision=commit.oid)),
        url=str(commit.repo_url),
        file_names=sorted(contents),
    )


def _check_destination(client: "HfApi", name: hub.HubName, is_public: bool) -> bool:
    """Whether the repository exists. Rejects another visibility, or another kind of model."""
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    def fetch_info(revision: str | None) -> "ModelInfo":
        return client.model_info(
            name.repository,
            revision=revision,
            timeout=hub.TIMEOUT_SECONDS,
            expand=["private", "sha", "siblings"],
        )

    try:
        info = fetch_info(None)
    except RepositoryNotFoundError:
        return False
    if not info.private and not is_public:
        raise InputError("the repository is public. Add --public, or choose another name")
    if info.private and is_public:
        raise InputError("the repository is private. Omit --public, or change that on the Hub")
    _check_files(client, info, "the repository")
    if name.revision != hub.DEFAULT_REVISION:
        with suppress(RevisionNotFoundError):  # a new branch starts from the default one
            _check_files(client, fetch_info(name.revision), "the branch")
    return True


def _check_files(client: "HfApi", info: "ModelInfo", subject: str) -> None:
    """Reject a commit that has files but no bundle. Other tools also write a manifest.json."""
    file_names = {file.rfilename for file in info.siblings or []} - _INITIAL_FILES
    if bundle.MANIFEST in file_names:
        with TemporaryDirectory() as directory:
            client.hf_hub_download(info.id, bundle.MANIFEST, revision=info.sha, local_dir=directory)
            if is_mt_dist_metadata(Path(directory, bundle.MANIFEST)):
                return
    if file_names:
        raise InputError(f"{subject} holds {min(file_names)} and no mt-dist bundle")


def _validate_card(card: str, path: Path) -> None:
    """The commit validates the card too, but only after the repository has been created."""
    from huggingface_hub import ModelCard
    from yaml import YAMLError

    try:
        ModelCard(card).validate()
    except (ValueError, YAMLError) as error:
        detail = " ".join(str(error).split())
        raise InputError(f"{path} has invalid metadata: {detail}") from error
