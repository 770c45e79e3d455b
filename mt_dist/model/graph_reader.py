"""Read a model back from the graphs of a bundle that has no tensor map (version 0.4 or older).

Tensors are read by name where the name survives export. The exporter renames the constants that it
folds and merges those that are equal, so the others are read as the operands of their operator.
"""

import re
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx.reference import ReferenceEvaluator
from torch import Tensor, nn

from mt_dist.config import ModelConfig
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage import bundle
from mt_dist.storage.tensor_names import migrate_tensor_name
from mt_dist.text.special_tokens import UNK
from mt_dist.text.tokenizer import Tokenizers

ZERO_POINT = 128  # of a matmul's uint8 inputs. The stored bias includes its correction.
# On constants too large for the exporter to fold. No other operator of a bundle is evaluated.
FOLDED_OPERATORS = {"Cast", "Gather", "Mul", "Reshape", "Transpose"}
WeightAndBias = tuple[Tensor, Tensor | None]


class GraphConstants:
    """The constants of both graphs: by name, and as each operator's operands in execution order."""

    def __init__(self, directory: Path) -> None:
        self.by_name: NamedTensors = {}
        self._operators: list[tuple[str, dict[int, Tensor]]] = []
        for file_name in bundle.ENCODER, bundle.DECODER_STEP:
            graph = onnx.load(directory / file_name).graph
            arrays = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer}
            for node in graph.node:
                if node.op_type in FOLDED_OPERATORS and all(x in arrays for x in node.input):
                    outputs = ReferenceEvaluator(node).run(None, {x: arrays[x] for x in node.input})
                    arrays.update(zip(node.output, list[Any](outputs), strict=True))
            tensors = {name: torch.tensor(array) for name, array in arrays.items()}
            for node in graph.node:
                operands = {i: tensors[x] for i, x in enumerate(node.input) if x in tensors}
                self._operators.append((node.op_type, operands))
            for name, tensor in tensors.items():
                name = re.sub(r"^output(_layer)?\.(model\.)?", "", name)
                self.by_name[migrate_tensor_name(name)] = tensor

    def get_operands(self, op_type: str) -> list[dict[int, Tensor]]:
        """For each operator of this type that has constant inputs, those inputs by index."""
        return [operands for name, operands in self._operators if name == op_type and operands]


def read_graph_model(
    directory: Path, manifest: bundle.Manifest, tokenizers: Tokenizers
) -> tuple[ModelConfig, Seq2Seq, NamedTensors]:
    """Also returns the named constants, which include an int8 bundle's shortlist."""
    constants = GraphConstants(directory)
    *linear_layers, output_layer = _read_matmuls(constants, manifest.precision == "int8")
    config = manifest.model or _infer_config(constants, manifest, output_layer[0])
    model = Seq2Seq(config, tokenizers, constants.by_name["output_token_ids"])
    weights = constants.by_name | _read_encoder_grus(constants)
    weights |= _read_vocabulary_tensors(constants, model, *output_layer)
    for name, (weight, bias) in zip(_trace_linear_layers(model), linear_layers, strict=True):
        weights[f"{name}.weight"] = weight
        if bias is not None:
            weights[f"{name}.bias"] = bias
    norms = [name for name, x in model.named_modules() if isinstance(x, nn.LayerNorm)]
    for name, operands in zip(norms, constants.get_operands("LayerNormalization"), strict=True):
        weights |= {f"{name}.weight": operands[1], f"{name}.bias": operands[2]}
    if config.decoder == "parallel":
        weights["decoder.position_bias.log_width"] = weights["exp"].log()
        weights["decoder.position_bias.log_width_slope"] = weights["exp_1"].log()
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    return config, model, constants.by_name


def _read_matmuls(constants: GraphConstants, int8: bool) -> list[WeightAndBias]:
    """The weight [outputs, inputs] of each linear layer in execution order, then the output layer.

    The bias is None for an fp32 linear layer, where it keeps its name.
    """
    if not int8:
        *weights, output_weight = (
            x[1].t() for x in constants.get_operands("MatMul") if x[1].dim() == 2
        )
        class_shape = output_weight.shape[:1]
        biases = [x[1] for x in constants.get_operands("Add") if 1 in x]
        output_bias = [bias for bias in biases if bias.shape == class_shape][-1]
        return [*((weight, None) for weight in weights), (output_weight, output_bias)]

    def dequantize(
        rows: Tensor, scales: Tensor, input_scale: Tensor, bias: Tensor
    ) -> WeightAndBias:
        weight = rows * scales[:, None]
        return weight, bias + ZERO_POINT * input_scale * weight.sum(1)

    operators, tensors = constants.get_operands("MatMulIntegerToFloat"), constants.by_name
    rows = tensors.get("rows", tensors["embedding.rows"])[tensors["output_token_ids"]]
    input_scale = constants.get_operands("QuantizeLinear")[-1][1]
    return [
        *(dequantize(x[1].t(), x[3], x[2], x[6]) for x in operators),
        dequantize(rows, tensors["scales"] / input_scale, input_scale, tensors["bias"]),
    ]


def _read_encoder_grus(constants: GraphConstants) -> NamedTensors:
    weights = {}
    for layer, operands in enumerate(constants.get_operands("GRU")):
        names = "input.weight", "hidden.weight", "input.bias", "hidden.bias"
        tensors = operands[1], operands[2], *operands[3].chunk(2, 1)
        for name, directions in zip(names, tensors, strict=True):
            for direction, gates in enumerate(directions):
                z, r, n = gates.chunk(3)  # ONNX's gate order
                prefix = f"encoder.grus.{layer}.directions.{direction}"
                weights[f"{prefix}.{name}"] = torch.cat([r, z, n])
    return weights


def _read_vocabulary_tensors(
    constants: GraphConstants, model: Seq2Seq, output_weight: Tensor, output_bias: Tensor | None
) -> NamedTensors:
    """A bundle has output rows only for its classes. Other tokens get the lowest bias."""
    assert output_bias is not None
    ids = model.output_token_ids
    weights = {
        "untied_output_weight": torch.zeros_like(model.output_weight).index_copy(
            0, ids, output_weight
        ),
        "output_bias": output_bias.min()
        .expand_as(model.output_bias)
        .index_copy(0, ids, output_bias),
    }
    for name in "embedding", "source_embedding":
        if (rows := constants.by_name.get(f"{name}.rows")) is not None:
            scales = constants.by_name[f"{name}.scales"] / model.embedding.scale
            weights[f"{name}.table.weight"] = rows * scales
    return weights


def _trace_linear_layers(model: Seq2Seq) -> list[str]:
    """The names of the linear layers that `encode` and `step` call, in execution order."""
    names: list[str] = []
    hooks = [
        module.register_forward_pre_hook(lambda *_, name=name: names.append(name))
        for name, module in model.get_linear_layers().items()
    ]
    token_ids = torch.tensor([[UNK]])
    model.step(token_ids, *model.encode(token_ids))
    for hook in hooks:
        hook.remove()
    return names


def _infer_config(
    constants: GraphConstants, manifest: bundle.Manifest, output_weight: Tensor
) -> ModelConfig:
    """For a bundle that was written before the manifest recorded `model`."""
    tensors, grus = constants.by_name, constants.get_operands("GRU")
    table = tensors["embedding.rows" if manifest.precision == "int8" else "embedding.table.weight"]
    similarities = torch.cosine_similarity(
        table[tensors["output_token_ids"]].float(), output_weight
    )
    attention: dict[str, Any]
    if "decoder.attention.score" in tensors:
        attention = {
            "decoder": "textbook",
            "attention_width": len(tensors["decoder.attention.score"]),
        }
    else:
        attention = {"heads": len(tensors["exp"])}
    return ModelConfig(
        width=table.shape[1],
        encoder_layers=len(grus),
        decoder_layers=sum(name.startswith("hidden_") for name in manifest.state),
        bidirectional=len(grus[0][1]) == 2,
        residual=bool(constants.get_operands("LayerNormalization")),
        tied=bool(similarities.min() > 0.999),
        **attention,
    )
