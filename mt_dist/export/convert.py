"""Replace the modules that ONNX needs in another form in a copy of the model, and trace it."""

import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from mt_dist.export.graphs import Graphs, OutputLayer, trace_graphs
from mt_dist.export.onnx_gru import OnnxGRU
from mt_dist.export.quantization import Int8Embedding, Int8GRU, Int8Linear
from mt_dist.export.shortlist import ShortlistOutputLayer
from mt_dist.export.stored_tensors import collect_fp32_tensors, collect_int8_tensors
from mt_dist.model.gru import EncoderGRU
from mt_dist.model.layers import Embedding
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage.run import SHORTLIST, Run
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import BOS, pad_with_eos
from mt_dist.text.tokenizer import Tokenizer

CALIBRATION_PAIR_COUNT = 256


def build_fp32_graphs(reference_model: Seq2Seq) -> Graphs:
    model = copy.deepcopy(reference_model)
    for name, layer in _find_modules(model, EncoderGRU).items():
        model.set_submodule(name, OnnxGRU(layer))
    graphs = trace_graphs(reference_model, OutputLayer(model))
    return replace(graphs, tensors=collect_fp32_tensors(reference_model))


def build_int8_graphs(reference_model: Seq2Seq, run: Run) -> Graphs:
    model = copy.deepcopy(reference_model)
    ranges = _calibrate_activation_ranges(model, run)
    shortlist = Shortlist.load(run.directory / SHORTLIST)
    output_layer = ShortlistOutputLayer(model, shortlist, run.tokenizers.is_joint, ranges["output"])
    model.untied_output_weight = None
    for name, layer in _find_modules(model, EncoderGRU).items():
        model.set_submodule(name, Int8GRU(layer))
    for name, linear in model.get_linear_layers().items():
        model.set_submodule(name, Int8Linear(linear, ranges[name]))
    for name, embedding in _find_modules(model, Embedding).items():
        model.set_submodule(name, Int8Embedding(embedding))
    graphs = trace_graphs(reference_model, output_layer)
    return replace(graphs, tensors=collect_int8_tensors(reference_model, output_layer))


@torch.no_grad()
def _calibrate_activation_ranges(model: Seq2Seq, run: Run) -> dict[str, float]:
    """The largest absolute input of each linear layer and of "output", on validation pairs."""
    ranges: dict[str, float] = {}

    def record_range(name: str, inputs: Tensor) -> None:
        ranges[name] = max(ranges.get(name, 1e-6), inputs.abs().max().item())

    def encode_texts(tokenizer: Tokenizer, texts: list[str]) -> Tensor:
        sentences = tokenizer.encode([normalize(text) for text in texts[:CALIBRATION_PAIR_COUNT]])
        return torch.from_numpy(pad_with_eos([x[: run.config.data.max_length] for x in sentences]))

    for name, linear in model.get_linear_layers().items():
        linear.register_forward_pre_hook(lambda _, inputs, name=name: record_range(name, inputs[0]))
    sources, targets = run.read_valid_texts()
    kv_cache, state = model.encode(encode_texts(run.tokenizers.source, sources))
    token_ids = torch.full((len(state["hidden_0"]), 1), BOS)
    # Step by step, because teacher forcing does not call the GRUs' linear layers as modules.
    for next_token_ids in encode_texts(run.tokenizers.target, targets).split(1, dim=1):
        features, _, state = model.step(token_ids, kv_cache, state)
        record_range("output", features)
        token_ids = next_token_ids
    return ranges


def _find_modules[Module: nn.Module](model: nn.Module, cls: type[Module]) -> dict[str, Module]:
    return {name: module for name, module in model.named_modules() if isinstance(module, cls)}
