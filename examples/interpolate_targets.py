"""python examples/interpolate_targets.py MODEL SOURCES REFERENCES > TARGETS

Sequence-level interpolation (Kim and Rush, 2016): for each source line, write the hypothesis of the
model's beam that is closest to the reference. Fine-tuning on those improves greedy search.
"""

import sys
from itertools import batched
from pathlib import Path

from sacrebleu.metrics import BLEU

from mt_dist import Translator

model, source_path, reference_path = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
translator = Translator(model, beam=6, raw=True)
bleu = BLEU(effective_order=True)

with (
    source_path.open(encoding="utf-8") as sources,
    reference_path.open(encoding="utf-8") as references,
):
    for pairs in batched(zip(sources, references, strict=True), 2048):
        nbest_lists = translator.nbest(source for source, _ in pairs)
        for (_, reference), hypotheses in zip(pairs, nbest_lists, strict=True):
            best = max(hypotheses, key=lambda x: bleu.sentence_score(x.text, [reference]).score)
            sys.stdout.buffer.write(f"{best.text}\n".encode())
