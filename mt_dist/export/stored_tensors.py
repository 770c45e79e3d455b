"""The tensors that a bundle's tensor map lists, by their names in the model's state dict."""

import numpy as np

from mt_dist.export.quantization import GRU_QUANT_MAX, WEIGHT_QUANT_MAX, quantize_rows
from mt_dist.export.shortlist import ShortlistOutputLayer
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage.tensor_map import SCALES_SUFFIX, SHORTLIST_PREFIX


def collect_fp32_tensors(model: Seq2Seq) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def collect_int8_tensors(
    model: Seq2Seq, output_layer: ShortlistOutputLayer
) -> dict[str, np.ndarray]:
    """Matrices are quantized as in the graphs, so that `weights.bin` holds each of them once."""
    tensors = model.state_dict()
    for name in [name for name, tensor in tensors.items() if tensor.dim() == 2]:
        quant_max = GRU_QUANT_MAX if name.startswith("encoder.grus.") else WEIGHT_QUANT_MAX
        tensors[name], tensors[name + SCALES_SUFFIX] = quantize_rows(tensors[name], quant_max)
    for name in "common", "table", "weights":
        tensors[SHORTLIST_PREFIX + name] = output_layer.get_buffer(name)
    return {name: tensor.numpy() for name, tensor in tensors.items()}
