"""Read a model and its shortlist back from a bundle, dequantized if it is int8."""

from pathlib import Path

import numpy as np
import torch

from mt_dist.config import ModelConfig
from mt_dist.errors import InputError
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.graph_reader import read_graph_model
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage import bundle
from mt_dist.storage.shortlist import Shortlist
from mt_dist.storage.tensor_map import (
    SCALES_SUFFIX,
    SHORTLIST_PREFIX,
    TensorLocation,
    read_tensor,
)
from mt_dist.text.special_tokens import EOS
from mt_dist.text.tokenizer import Tokenizers


def read_bundle_model(
    directory: Path, manifest: bundle.Manifest
) -> tuple[ModelConfig, Seq2Seq, Shortlist]:
    tokenizers = Tokenizers.load(directory, manifest.tokenizers)
    try:
        if manifest.model and manifest.tensors:
            config, tensors = manifest.model, _read_tensors(directory, manifest.tensors)
            model = Seq2Seq(config, tokenizers, tensors["output_token_ids"])
            model.load_state_dict({name: tensors[name] for name in model.state_dict()})
        else:
            config, model, tensors = read_graph_model(directory, manifest, tokenizers)
        shortlist = _read_shortlist(tensors, manifest, tokenizers)
    except Exception as error:  # the errors of protobuf, onnx and torch share no base class
        raise InputError(f"{directory} has weights that cannot be read back: {error!r}") from error
    return config, model, shortlist


def _read_tensors(directory: Path, locations: dict[str, TensorLocation]) -> NamedTensors:
    weights = (directory / bundle.WEIGHTS).read_bytes()
    tensors = {name: torch.from_numpy(read_tensor(weights, x)) for name, x in locations.items()}
    for name, tensor in tensors.items():
        if (scales := tensors.get(name + SCALES_SUFFIX)) is not None:
            tensors[name] = tensor * scales
    return {name.removeprefix(SHORTLIST_PREFIX): tensor for name, tensor in tensors.items()}


def _read_shortlist(
    tensors: NamedTensors, manifest: bundle.Manifest, tokenizers: Tokenizers
) -> Shortlist:
    token_ids = tensors["output_token_ids"].numpy()
    if manifest.precision == "fp32":  # it has none, so every class is common
        return Shortlist.from_arrays(token_ids, np.full((len(tokenizers.source), 1), EOS), None)
    columns = slice(-1 if tokenizers.is_joint else None)  # the last one is the token itself
    return Shortlist.from_arrays(
        token_ids[tensors["common"].numpy() > 0],
        token_ids[tensors["table"][:, columns].numpy()],
        tensors["weights"][:, columns].numpy() if "weights" in tensors else None,
    )
