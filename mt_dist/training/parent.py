"""The model that `train.init_from` names: a run, a checkpoint or a bundle."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mt_dist.config import DataConfig
from mt_dist.config.validation import flatten_keys
from mt_dist.errors import InputError
from mt_dist.inference.models import find_model
from mt_dist.model.bundle_reader import read_bundle_model
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.weights import load_model
from mt_dist.storage import bundle
from mt_dist.storage.run import SHORTLIST, Run
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.text.words import WordTokenizer

AUGMENTATION_KEYS = [f"data.{name}" for name in DataConfig().augmentation_rates]
# Those of the Europarl presets in the releases whose manifests did not record their augmentation
UNRECORDED_RATES = {"data.placeholder_rate": 0.05, "data.case_noise_rate": 0.02}
INHERITED_KEYS = (  # prefixes
    *("model.", "data.source", "data.target", "data.tokenizer", "data.vocab_size"),
    *("data.max_length", "data.max_ratio", *AUGMENTATION_KEYS),
)


@dataclass(frozen=True)
class Parent:
    directory: Path  # of the run or the bundle
    config_values: dict[str, Any]  # those that a fine-tuned run inherits
    tokenizers: Tokenizers
    weights: NamedTensors
    shortlist: Shortlist


def open_parent(model: str) -> Parent:
    try:
        directory, weights_path = find_model(model)
        if weights_path is None:
            return _open_bundle(directory)
        return _open_run(directory, weights_path)
    except InputError as error:
        raise type(error)(f"train.init_from: {error}") from error


def _open_run(directory: Path, weights_path: Path) -> Parent:
    run = Run.open(directory)
    values = {key: x for key, x in run.config.to_dict().items() if key.startswith(INHERITED_KEYS)}
    model = load_model(run.config.model, run.tokenizers, weights_path)
    shortlist = Shortlist.load(directory / SHORTLIST)
    return Parent(directory, values, run.tokenizers, model.state_dict(), shortlist)


def _open_bundle(directory: Path) -> Parent:
    manifest = bundle.read_manifest(directory)
    tokenizers = Tokenizers.load(directory, manifest.tokenizers)
    model_config, model, shortlist = read_bundle_model(directory, manifest)
    target = tokenizers.target
    values = flatten_keys(asdict(model_config), "model.") | {
        "data.source": manifest.languages.source,
        "data.target": manifest.languages.target,
        "data.tokenizer": target.splitter if isinstance(target, WordTokenizer) else "subwords",
        "data.vocab_size": max(len(tokenizers.source), len(target)),
        "data.max_length": manifest.max_length,
    }
    rates = manifest.augmentation
    if rates is None:  # only an augmented model outputs placeholders
        placeholder_ids = set(tokenizers.placeholder_ids)
        is_augmented = placeholder_ids and placeholder_ids <= set(model.output_token_ids.tolist())
        rates = UNRECORDED_RATES if is_augmented else {}
    values |= {key: rates.get(key, 0.0) for key in AUGMENTATION_KEYS}
    return Parent(directory, values, tokenizers, model.state_dict(), shortlist)
