"""Translate with CTranslate2 on one thread. It runs in the peers' environment.

The arguments are the model directory and the tokenizer. Each input line is a task as JSON, and
each output line is its CPU seconds and its translations.
"""

import json
import sys
import time

import ctranslate2
import sentencepiece

translator = ctranslate2.Translator(sys.argv[1], compute_type="int8", intra_threads=1)
pieces = sentencepiece.SentencePieceProcessor(sys.argv[2])


def translate_lines(lines, max_lengths, batch_size, vmap, beam=1, lengths=None) -> list[str]:
    """`lengths` forces the outputs of each batch to their mean length, for random weights."""
    sources = [pieces.encode(line, out_type=str) for line in lines]
    order = sorted(range(len(lines)), key=max_lengths.__getitem__)
    translations = [""] * len(lines)
    for first in range(0, len(order), batch_size):
        rows = order[first : first + batch_size]
        limits = {"max_decoding_length": max_lengths[rows[-1]]}
        if lengths:
            length = round(sum(lengths[row] for row in rows) / len(rows))
            limits = {"min_decoding_length": length, "max_decoding_length": length}
        batch = [[*sources[row], "</s>"] for row in rows]
        results = translator.translate_batch(batch, beam_size=beam, use_vmap=vmap, **limits)
        for row, result in zip(rows, results, strict=True):
            assert not lengths or len(result.hypotheses[0]) == length
            translations[row] = pieces.decode(result.hypotheses[0][: max_lengths[row]])
    return translations


for task in map(json.loads, sys.stdin):
    start = time.process_time()
    translations = translate_lines(**task)
    print(json.dumps([time.process_time() - start, translations]), flush=True)
