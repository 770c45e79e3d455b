import random

import pytest
from helpers import generate_pairs

from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.export.bleu_margin import compute_bleu_margin
from mt_dist.export.verification import INT8_TOLERANCES

REFERENCES = generate_pairs(2000)[1]


def corrupt_words(lines, rate, rng):
    return [" ".join("x" if rng.random() < rate else x for x in line.split()) for line in lines]


def is_rejected(expected, actual):
    references = REFERENCES[: len(expected)]
    before, after = (compute_corpus_bleu(x, references, "en", False) for x in (expected, actual))
    margin = compute_bleu_margin(expected, actual, references, "en", False)
    return before.score - after.score > INT8_TOLERANCES.max_bleu_drop + margin


@pytest.mark.parametrize(("error_rate", "rejection_count"), [(0.2, 0), (0.35, 8)])
def test_margin_separates_noise_from_harm_on_100_sentences(error_rate, rejection_count):
    rng = random.Random(1)
    systems = [
        [corrupt_words(REFERENCES[:100], rate, rng) for rate in (0.2, error_rate)] for _ in range(8)
    ]
    assert sum(is_rejected(*pair) for pair in systems) == rejection_count


def test_margin_is_zero_at_2000_sentences():
    actual = corrupt_words(REFERENCES, 0.2, random.Random(1))
    assert compute_bleu_margin(REFERENCES, actual, REFERENCES, "en", False) == 0
