"""How much further BLEU may fall in the int8 check on a small validation set.

Quantization flips near-ties in both directions, so the measured drop is noisy. The check's limit
allows for the noise of FULL_SENTENCE_COUNT sentences. The standard error of n sentences is larger
by the factor sqrt(FULL_SENTENCE_COUNT / n), and the margin covers only that excess.
"""

import math

import numpy as np

from mt_dist.evaluation.metrics import BOOTSTRAP_RESAMPLES, BleuScorer

FULL_SENTENCE_COUNT = 2000
STANDARD_ERRORS = 2.33  # one-sided, 99%


def compute_bleu_margin(
    expected: list[str], actual: list[str], references: list[str], language: str, lowercase: bool
) -> float:
    """In BLEU points, from a paired bootstrap. It is 0 from FULL_SENTENCE_COUNT sentences on."""
    count = len(references)
    if count >= FULL_SENTENCE_COUNT:
        return 0.0
    scorer = BleuScorer([references], language, lowercase)
    draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, BOOTSTRAP_RESAMPLES)
    scores = [scorer.compute_resampled_bleu(lines, draws) for lines in (expected, actual)]
    standard_error = float(np.std(scores[0] - scores[1]))
    return STANDARD_ERRORS * standard_error * (1 - math.sqrt(count / FULL_SENTENCE_COUNT))
