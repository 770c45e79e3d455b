"""Save an int8 Transformer with random weights. It runs in the peers' environment.

The arguments are the output directory and the shape as JSON. It prints the parameter count.
"""

import json
import sys

import numpy as np
import sentencepiece
from ctranslate2.specs import TransformerSpec


def save_model(directory: str, shape: dict) -> int:
    pieces = sentencepiece.SentencePieceProcessor(shape["tokenizer"])
    rng, width, inner, sizes = np.random.default_rng(0), shape["width"], shape["inner"], []

    def draw_weights(*dimensions):
        sizes.append(np.prod(dimensions))
        return rng.normal(0, 0.05, dimensions).astype(np.float32)

    def initialize_block(block, linears, shapes):
        block.layer_norm.gamma, block.layer_norm.beta = 1 + draw_weights(width), draw_weights(width)
        for linear, (rows, columns) in zip(linears, shapes, strict=True):
            linear.weight, linear.bias = draw_weights(rows, columns), draw_weights(rows)

    spec = TransformerSpec.from_config(tuple(shape["layers"]), shape["heads"])
    table = draw_weights(pieces.get_piece_size(), width)
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = table
    spec.decoder.projection.weight = table
    for side in spec.encoder, spec.decoder:
        initialize_block(side, [], [])
        for layer in side.layer:
            attention, ffn = layer.self_attention, layer.ffn
            initialize_block(attention, attention.linear, [(3 * width, width), (width, width)])
            initialize_block(ffn, [ffn.linear_0, ffn.linear_1], [(inner, width), (width, inner)])
    for layer in spec.decoder.layer:
        initialize_block(
            layer.attention, layer.attention.linear, [(n * width, width) for n in (1, 2, 1)]
        )
    vocabulary = [pieces.id_to_piece(index) for index in range(len(table))]
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.config.bos_token = spec.config.decoder_start_token = vocabulary[1]
    spec.config.eos_token = vocabulary[2]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(directory)
    return int(sum(sizes))


print(save_model(sys.argv[1], json.loads(sys.argv[2])))
