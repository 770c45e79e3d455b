"""The two graphs, as modules around the model's own `encode` and `step`, and their tracing."""

import logging
import warnings
from dataclasses import dataclass, field

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from mt_dist import kernels
from mt_dist.export.simplify import simplify_graph
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage import bundle
from mt_dist.text.special_tokens import UNK

# Pinned, because the latest `onnx` writes files that an older onnxruntime rejects.
OPSET, IR_VERSION = 18, 9
DynamicAxes = dict[str, dict[int, str]]  # for each value, the names of its dynamic axes


class OutputLayer(nn.Module):
    """All classes, in fp32. onnxruntime gathers their rows from the embeddings as it loads."""

    def __init__(self, model: Seq2Seq) -> None:
        super().__init__()
        self.model = model

    def get_example_inputs(self) -> NamedTensors:
        """The encoder inputs that this layer needs besides the source."""
        return {}

    def select_candidates(self, inputs: NamedTensors) -> NamedTensors:
        """Runs in the encoder graph. Returns "candidates", and the step inputs of this layer."""
        return {"candidates": self.model.output_token_ids.clone()}

    def get_dynamic_axes(self) -> DynamicAxes:
        """Of this layer's step inputs."""
        return {}

    def forward(self, features: Tensor, inputs: NamedTensors) -> Tensor:
        return nn.functional.linear(features, *self.model.get_output_layer())


class EncoderGraph(nn.Module):
    def __init__(self, output_layer: OutputLayer) -> None:
        super().__init__()
        self.output_layer = output_layer

    def forward(self, inputs: NamedTensors) -> NamedTensors:
        kv_cache, state = self.output_layer.model.encode(inputs["source"])
        # Each graph output must be a distinct value, even if two initial states are one tensor.
        state = {name: value.clone() for name, value in state.items()}
        return self.output_layer.select_candidates(inputs) | kv_cache | state


class StepGraph(nn.Module):
    def __init__(self, output_layer: OutputLayer) -> None:
        super().__init__()
        self.output_layer = output_layer

    def forward(self, inputs: NamedTensors) -> NamedTensors:
        # `inputs` serves as both the KV cache and the state, which the model reads by name.
        features, attention, state = self.output_layer.model.step(inputs["tokens"], inputs, inputs)
        next_state = {bundle.NEXT + name: value for name, value in state.items()}
        return {"logits": self.output_layer(features, inputs), "attention": attention} | next_state


@dataclass(frozen=True)
class Graphs:
    models: dict[str, onnx.ModelProto]  # by file name
    context: list[str]  # the values with a row for each sentence
    state: list[str]  # the values with a row for each hypothesis
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # for the manifest's tensor map


@torch.no_grad()
def trace_graphs(shape_model: Seq2Seq, output_layer: OutputLayer) -> Graphs:
    """`output_layer.model` has replacement modules, which can be traced but not run.

    So the example inputs come from `shape_model`, the same model without replacements.
    """
    batch_size, beam_size, length = 2, 3, 5  # the exporter would treat a size of 1 as static
    inputs = {"source": torch.full((batch_size, length), UNK)} | output_layer.get_example_inputs()
    kv_cache, state = shape_model.encode(inputs["source"])
    longer_kv_cache, _ = shape_model.encode(torch.full((batch_size, length + 1), UNK))

    layer_axes = output_layer.get_dynamic_axes()
    axes = {name: {0: "batch", 1: "beam"} for name in ["tokens", *state]} | layer_axes
    axes["source"] = {0: "batch", 1: "source"}
    for name, value in kv_cache.items():
        source_axes = np.flatnonzero(np.not_equal(value.shape, longer_kv_cache[name].shape))
        axes[name] = {0: "batch"} | dict.fromkeys(source_axes.tolist(), "source")

    step_inputs = {"tokens": torch.full((batch_size, beam_size), UNK)} | kv_cache
    step_inputs |= {name: output_layer.select_candidates(inputs)[name] for name in layer_axes}
    step_inputs |= {name: value.repeat_interleave(beam_size, 1) for name, value in state.items()}
    encoder_outputs = ["candidates", *layer_axes, *kv_cache, *state]
    step_outputs = ["logits", "attention", *(bundle.NEXT + name for name in state)]
    models = {
        bundle.ENCODER: _export_graph(EncoderGraph(output_layer), inputs, encoder_outputs, axes),
        bundle.DECODER_STEP: _export_graph(
            StepGraph(output_layer), step_inputs, step_outputs, axes
        ),
    }
    batched_layer_inputs = [name for name in layer_axes if axes[name].get(0) == "batch"]
    return Graphs(models, [*kv_cache, *batched_layer_inputs], list(state))


def _export_graph(
    graph: nn.Module, inputs: NamedTensors, output_names: list[str], axes: DynamicAxes
) -> onnx.ModelProto:
    for logger_name in "torch.onnx", "onnx_ir", "onnxscript":
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), kernels.use_implementation("reference"):
        program = torch.onnx.export(
            graph.eval(),
            kwargs={"inputs": inputs},
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes={"inputs": {name: axes.get(name) for name in inputs}},
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = simplify_graph(program.model)
    model.ir_version = IR_VERSION
    return model
