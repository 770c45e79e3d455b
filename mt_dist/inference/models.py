"""Resolve a `MODEL` argument: a path, an ensemble, a pretrained model or a Hub name."""

from importlib.util import find_spec
from pathlib import Path

import msgspec

from mt_dist.config.validation import expand_path
from mt_dist.environment import set_torch_environment
from mt_dist.errors import InputError, require_extra
from mt_dist.inference.backends.base import Backend
from mt_dist.storage import bundle, hub
from mt_dist.storage.files import compute_cache_key, compute_file_digest
from mt_dist.storage.run import Run, find_weights

PRETRAINED_MODELS = {path.name: path for path in Path(__file__).parents[1].glob("pretrained/*")}
ENSEMBLE_SEPARATOR = "+"  # a comma already separates the items of a list in a config value

type ModelPaths = tuple[Path, Path | None]  # a bundle and None, or a run and a weights file


def find_model(model: str | Path) -> ModelPaths:
    """A bundle directory and None, or a run directory and a weights file. Rejects an ensemble."""
    first, *others = find_members(model)
    if others:
        raise InputError(f"{model} is an ensemble, which can only decode: name one of its runs")
    return first


def find_bundle(model: str | Path) -> Path:
    directory, weights_path = find_model(model)
    if weights_path is not None:
        raise InputError(f"{model} is a run, not a bundle: export it first, with mt-dist export")
    return directory


def find_members(model: str | Path) -> list[ModelPaths]:
    """The members of an ensemble `RUN+RUN`. Any other model is its own only member."""
    names = str(model).split(ENSEMBLE_SEPARATOR)
    has_revision = hub.is_hub_name(model) and "@" in names[0]  # which may contain the separator
    if len(names) == 1 or not all(names) or has_revision or expand_path(model).exists():
        return [_find_single_model(model)]
    try:
        members = [_find_single_model(name) for name in names]
    except InputError as error:
        raise InputError(f"{model} is neither a path nor an ensemble: {error}") from error
    _check_ensemble(dict(zip(names, members, strict=True)))
    return members


def pin_model(model: str) -> str:
    """A name for `model` that a later upload to the Hub does not affect."""
    return str(find_model(model)[0]) if hub.is_hub_name(model) else model


def compute_model_digest(model: str | Path) -> str:
    """A digest of everything in the model that affects its translations."""
    digests = [_compute_member_digest(*member) for member in find_members(model)]
    return digests[0] if len(digests) == 1 else compute_cache_key(*digests)


def read_model_languages(model: str | Path) -> tuple[str, str]:
    directory, weights_path = find_members(model)[0]
    if weights_path is None:
        languages = bundle.read_manifest(directory).languages
        return languages.source, languages.target
    data_config = Run.open(directory).config.data
    return data_config.source, data_config.target


def list_default_gpus(model: str | Path) -> list[str]:
    """The GPUs to use if no device is set: all for a run, none for a bundle."""
    if find_members(model)[0][1] is None or find_spec("torch") is None:
        return []
    set_torch_environment()
    from mt_dist.inference.backends.torch_backend import list_gpus

    return list_gpus()


def open_backend(model: str | Path, device: str | None, thread_count: int) -> tuple[Backend, int]:
    """The backend, and the number of batches to run on it concurrently."""
    members = find_members(model)
    directory, weights_path = members[0]
    if weights_path is None:
        from mt_dist.inference.backends.onnx_backend import OnnxBackend

        return OnnxBackend(directory, device), thread_count

    set_torch_environment()
    with require_extra("train", f"{model} is a PyTorch model, which"):
        import torch

        from mt_dist.inference.backends.torch_backend import TorchBackend
        from mt_dist.inference.backends.torch_ensemble import EnsembleBackend

    torch.set_num_threads(thread_count)
    backends = [TorchBackend.load(run, weights, device) for run, weights in members if weights]
    return backends[0] if len(backends) == 1 else EnsembleBackend(backends), 1


def _find_single_model(model: str | Path) -> ModelPaths:
    if hub.is_hub_name(model):
        return hub.fetch_bundle(hub.HubName.parse(model)), None
    path = expand_path(model)
    if not path.exists():
        path = PRETRAINED_MODELS.get(str(model), path)
    if (path / bundle.MANIFEST).is_file():
        return path, None
    if run_and_weights := find_weights(path):
        return run_and_weights
    if not path.exists():
        raise InputError(f"{model}: no such model")
    raise InputError(f"{model} is not a model: neither a bundle, a run, nor a run's checkpoint")


def _check_ensemble(members_by_name: dict[str, ModelPaths]) -> None:
    for name, (_, weights_path) in members_by_name.items():
        if weights_path is None:
            raise InputError(f"{name} is a bundle, and an ensemble takes only runs and checkpoints")
    runs = {name: Run.open(directory) for name, (directory, _) in members_by_name.items()}
    pairs = {name: f"{x.config.data.source}-{x.config.data.target}" for name, x in runs.items()}
    first, *others = runs
    for name in others:
        prefix = f"{first} and {name} cannot form an ensemble"
        if pairs[name] != pairs[first]:
            raise InputError(f"{prefix}: their languages are {pairs[first]} and {pairs[name]}")
        if runs[name].tokenizers.digest != runs[first].tokenizers.digest:
            raise InputError(
                f"{prefix}: their tokenizers differ. Runs share one if they have the same data "
                "settings, or the same train.init_from"
            )


def _compute_member_digest(directory: Path, weights_path: Path | None) -> str:
    if weights_path is None:
        return compute_cache_key(msgspec.to_builtins(bundle.read_manifest(directory)))
    return compute_cache_key(compute_file_digest(weights_path), Run.open(directory).run_id)
