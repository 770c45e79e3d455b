"""int8 replacements for the model's matmuls and embeddings.

Weights have a scale per row. The inputs of a matmul have one static scale, calibrated at export.
No scale depends on the batch, so a translation does not depend on the other sentences.
"""

import torch
from torch import Tensor, nn
from torch.onnx import ops

from mt_dist.export.onnx_gru import OnnxGRU
from mt_dist.model.gru import EncoderGRU
from mt_dist.model.layers import Embedding

# 7 bits: without VNNI, a CPU adds pairs of products in 16 bits, and 8-bit weights would overflow.
WEIGHT_QUANT_MAX = 63
GRU_QUANT_MAX = 127  # the encoder's GRUs compute in fp32, so they can use all 8 bits
ZERO_POINT = 128
HEADROOM = 1.1  # over the largest calibration input


def quantize_rows(weight: Tensor, quant_max: int = WEIGHT_QUANT_MAX) -> tuple[Tensor, Tensor]:
    """[..., rows, columns] -> int8 of that shape, and scales [..., rows, 1]."""
    scales = weight.detach().abs().amax(-1, keepdim=True).clamp(min=1e-12) / quant_max
    return (weight.detach() / scales).round().to(torch.int8), scales


class Quantizer(nn.Module):
    """Quantizes the inputs of a matmul to uint8."""

    def __init__(self, activation_range: float) -> None:
        super().__init__()
        self.scale = nn.Buffer(torch.tensor(activation_range * HEADROOM / 127))
        self.zero_point = nn.Buffer(torch.tensor(ZERO_POINT, dtype=torch.uint8))

    def compute_bias_correction(self, rows: Tensor, scales: Tensor) -> Tensor:
        """[rows]: added to the bias, it lets the matmul ignore ZERO_POINT."""
        return -ZERO_POINT * self.scale * scales.flatten() * rows.sum(1)

    def forward(self, inputs: Tensor) -> Tensor:
        arguments = [inputs, self.scale, self.zero_point]
        return ops.symbolic("QuantizeLinear", arguments, dtype=torch.uint8, shape=inputs.shape)


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear, activation_range: float) -> None:
        super().__init__()
        self.quantizer = Quantizer(activation_range)
        rows, scales = quantize_rows(linear.weight)
        self.weight, self.scales = nn.Buffer(rows.t().contiguous()), nn.Buffer(scales.flatten())
        bias = 0 if linear.bias is None else linear.bias.detach()
        self.bias = nn.Buffer(self.quantizer.compute_bias_correction(rows, scales) + bias)

    def forward(self, inputs: Tensor) -> Tensor:
        scales = self.quantizer.scale, self.scales
        return ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            [self.quantizer(inputs), self.weight, *scales, None, None, self.bias],
            dtype=torch.float32,
            shape=[*inputs.shape[:-1], self.weight.shape[1]],
            version=1,
        )


class Int8Embedding(nn.Module):
    def __init__(self, embedding: Embedding) -> None:
        super().__init__()
        rows, scales = quantize_rows(embedding.table.weight)
        self.rows, self.scales = nn.Buffer(rows), nn.Buffer(scales * embedding.scale)

    def forward(self, tokens: Tensor) -> Tensor:
        embed = nn.functional.embedding
        return embed(tokens, self.rows).float() * embed(tokens, self.scales)


class Int8GRU(OnnxGRU):
    """Stored as int8 and dequantized on loading: onnxruntime's GRU computes only in fp32."""

    def __init__(self, layer: EncoderGRU) -> None:
        super().__init__(layer)
        self.input, self.input_scales = map(nn.Buffer, quantize_rows(self.input, GRU_QUANT_MAX))
        self.hidden, self.hidden_scales = map(nn.Buffer, quantize_rows(self.hidden, GRU_QUANT_MAX))

    def get_weights(self) -> tuple[Tensor, Tensor]:
        return self.input.float() * self.input_scales, self.hidden.float() * self.hidden_scales
