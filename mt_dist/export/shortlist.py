"""The int8 output layer, over only the tokens that a sentence is likely to need."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding
from torch.onnx import ops

from mt_dist.export.graphs import DynamicAxes, OutputLayer
from mt_dist.export.quantization import Quantizer, quantize_rows
from mt_dist.model.decoder import NamedTensors
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage.shortlist import THRESHOLD, Shortlist
from mt_dist.text.special_tokens import EOS, UNK


class ShortlistOutputLayer(OutputLayer):
    """One matmul covers the union of a batch's shortlists, and each sentence's bias masks it."""

    def __init__(
        self, model: Seq2Seq, shortlist: Shortlist, is_joint: bool, activation_range: float
    ) -> None:
        super().__init__(model)
        self.quantizer = Quantizer(activation_range)
        rows, scales = quantize_rows(model.output_weight)
        bias = model.output_bias.detach() + self.quantizer.compute_bias_correction(rows, scales)
        self.rows = nn.Buffer(rows)  # if tied, stored once with the embeddings
        self.scales = nn.Buffer(scales.flatten()[model.output_token_ids] * self.quantizer.scale)
        self.bias = nn.Buffer(bias[model.output_token_ids])

        common, table, weights = map(torch.tensor, shortlist)
        entry_count = max(1, int((weights > 0).sum(1).max()))
        table, weights = table[:, :entry_count], weights[:, :entry_count]
        if is_joint:  # names and numbers are copied
            table = torch.cat([table, torch.arange(len(table))[:, None]], 1)
            weights = nn.functional.pad(weights, (0, 1), value=THRESHOLD)
        weights[:EOS] = 0  # padding adds no candidates
        index_dtype = torch.int16 if len(model.output_token_ids) < 2**15 else torch.int32
        self.table = nn.Buffer(model.class_indices[table].to(index_dtype))
        self.weights = nn.Buffer(weights.contiguous())
        is_common = torch.isin(model.output_token_ids, torch.tensor([*common, EOS, UNK]))
        self.common = nn.Buffer(is_common.int() * THRESHOLD)

    def get_example_inputs(self) -> NamedTensors:
        return {"shortlist": torch.tensor([True])}

    def select_candidates(self, inputs: NamedTensors) -> NamedTensors:
        source = inputs["source"]
        scores = self.common + (~inputs["shortlist"]).int() * THRESHOLD  # [C], then [B, C]
        scores = scores.expand(source.shape[0], -1).scatter_add(
            1,
            embedding(source, self.table).flatten(1).int(),
            embedding(source, self.weights).flatten(1).int(),
        )
        union = (scores.amax(0) >= THRESHOLD).nonzero()[:, 0]
        # For single elements, onnxruntime's `gather` is ten times as fast as its `index_select`.
        candidates = self.model.output_token_ids.gather(0, union)
        mask = scores.gather(1, union.expand(source.shape[0], -1)) >= THRESHOLD
        return {
            "candidates": candidates,
            "output_weight": self.rows.index_select(0, candidates).t().contiguous(),
            "output_scales": self.scales.gather(0, union),
            "output_bias": torch.where(mask, self.bias.gather(0, union), -torch.inf)[:, None],
        }

    def get_dynamic_axes(self) -> DynamicAxes:
        return {
            "output_weight": {1: "candidates"},
            "output_scales": {0: "candidates"},
            "output_bias": {0: "batch", 2: "candidates"},
        }

    def forward(self, features: Tensor, inputs: NamedTensors) -> Tensor:
        # Unfused: with weights that are an input, the fused operator is slow on a single row.
        weight = inputs["output_weight"]
        sums = ops.symbolic(
            "MatMulInteger",
            [self.quantizer(features), weight],
            dtype=torch.int32,
            shape=[*features.shape[:-1], weight.shape[1]],
        )
        return sums.float() * inputs["output_scales"] + inputs["output_bias"]
