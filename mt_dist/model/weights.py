"""Tensors in and out of safetensors files. Nothing is ever unpickled."""

import hashlib
import json
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from mt_dist.config import ModelConfig
from mt_dist.errors import InputError
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage import checkpoint
from mt_dist.storage.tensor_names import migrate_tensor_name
from mt_dist.text.tokenizer import Tokenizers

CHECKSUM_KEY = "mt_dist_sha256"  # in the file's metadata. Files of format version 1 have none.


def serialize_tensors(tensors: dict[str, Tensor]) -> bytes:
    # Copied, because safetensors rejects views that share their storage.
    copies = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
    return safetensors.torch.save(copies, {CHECKSUM_KEY: compute_checksum(copies)})


def read_tensors(path: Path) -> dict[str, Tensor]:
    data = path.read_bytes()  # once, because a running job may replace the file
    try:
        tensors = safetensors.torch.load(data)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is corrupt: {error}") from error
    checksum = _parse_metadata(data).get(CHECKSUM_KEY)
    if checksum is not None and checksum != compute_checksum(tensors):
        raise InputError(f"{path} is corrupt: its checksum has changed")
    return {migrate_tensor_name(name): tensor for name, tensor in tensors.items()}


def load_model(config: ModelConfig, tokenizers: Tokenizers, path: Path) -> Seq2Seq:
    checkpoint.verify_weights(path)
    weights = read_tensors(path)
    try:
        return build_model(config, tokenizers, weights)
    except (KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"{path} does not contain the weights of this run's model") from error


def build_model(config: ModelConfig, tokenizers: Tokenizers, weights: dict[str, Tensor]) -> Seq2Seq:
    model = Seq2Seq(config, tokenizers, weights["output_token_ids"])
    model.load_state_dict(weights)
    return model


def compute_checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _parse_metadata(data: bytes) -> dict[str, str]:
    """A safetensors file starts with the 8-byte length of its JSON header."""
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return header.get("__metadata__") or {}
