"""CTranslate2's side of `benchmarks.inference`. It runs in the peers' environment.

CTranslate2 runs no RNN, so it gets a Transformer of equal size with random weights, and is made
to write as many tokens as our model did. It reads a task as a line of JSON, and answers in one.
"""

import json
import sys
import time
from pathlib import Path

import ctranslate2
import numpy as np
import sentencepiece
from ctranslate2.specs import TransformerSpec

directory = Path(sys.argv[1])
shape = json.loads((directory / "shape.json").read_text())
pieces = sentencepiece.SentencePieceProcessor(shape["tokenizer"])


def build_model() -> int:
    """Save the model, and return its number of parameters."""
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
    spec.save(str(directory))
    return int(sum(sizes))


def translate(lines, lengths, batch_size, beam, vmap) -> float:
    """CPU seconds. All of a batch end at its mean length, so none waits for a straggler."""
    start = time.process_time()
    sources = [[*pieces.encode(line, out_type=str), "</s>"] for line in lines]
    order = sorted(range(len(lines)), key=lambda row: len(sources[row]))
    for first in range(0, len(order), batch_size):
        rows = order[first : first + batch_size]
        length = round(sum(lengths[row] for row in rows) / len(rows))
        for result in translator.translate_batch(
            [sources[row] for row in rows],
            beam_size=beam,
            min_decoding_length=length,
            max_decoding_length=length,
            use_vmap=vmap,
        ):
            assert len(result.hypotheses[0]) == length
            pieces.decode(result.hypotheses[0])
    return time.process_time() - start


print(build_model(), flush=True)
translator = ctranslate2.Translator(str(directory), compute_type="int8", intra_threads=1)
for task in sys.stdin:
    print(translate(**json.loads(task)), flush=True)
