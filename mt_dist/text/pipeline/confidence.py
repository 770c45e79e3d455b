"""Estimate the quality of a translation: a linear function of features, fitted to sentence chrF.

`python -m benchmarks.confidence` fits the weights.
"""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.fragments import Fragment
from mt_dist.text.pipeline.hypothesis import Hypothesis

WEIGHTS_PATH = Path(__file__).with_name("confidence_weights.json")
MAX_LENGTH_RATIO = 0.85  # a longer output is no more complete


class ScoredSegment(NamedTuple):
    hypothesis: Hypothesis
    fragments: list[Fragment]
    alignment: Alignment
    log_probs: np.ndarray  # [output tokens + 1], with EOS

    @property
    def word_probabilities(self) -> np.ndarray:
        """[words]: the product over the tokens of each word of the hypothesis."""
        return np.exp(self.hypothesis.token_map @ self.log_probs)


def compute_features(segments: Sequence[ScoredSegment]) -> dict[str, float]:
    """The mean over the segments of a line, weighted by their length."""
    rows = list(map(_compute_segment_features, segments))
    lengths = [len(segment.hypothesis.segment.text) for segment in segments]
    return {name: float(np.average([x[name] for x in rows], weights=lengths)) for name in rows[0]}


def estimate_confidence(segments: Sequence[ScoredSegment]) -> float:
    if not segments:  # the line is copied
        return 1.0
    weights, features = _load_weights(), compute_features(segments)
    estimate = sum(weights.get(name, 0) * value for name, value in features.items())
    return min(1.0, max(0.0, estimate))


@cache
def _load_weights() -> dict[str, float]:
    return json.loads(WEIGHTS_PATH.read_text("utf-8"))


def _compute_segment_features(scored: ScoredSegment) -> dict[str, float]:
    """Words are weighted by their length, as chrF weights them."""
    hypothesis, alignment = scored.hypothesis, scored.alignment
    segment, words = hypothesis.segment, [word.strip() for word in hypothesis.words]
    source_words = [word.strip() for word in alignment.source_words]
    lengths, source_lengths = (
        list(map(len, x)) for x in (hypothesis.words, alignment.source_words)
    )
    token_counts = hypothesis.token_map.sum(1)
    is_copy = np.array([word[:1].isalnum() and word in source_words for word in words])
    is_lower = np.array([word.islower() for word in words])
    length_ratio = len(hypothesis.text) / len(segment.text)
    features = {
        "bias": 1,
        "token_probability": np.exp(scored.log_probs).mean(),
        "word_probability": np.average(scored.word_probabilities, weights=lengths),
        "coverage": np.average(np.minimum(alignment.weights.sum(0), 1), weights=source_lengths),
        "length_ratio": min(length_ratio, MAX_LENGTH_RATIO),
        "log_source_length": math.log(len(segment.ids)),
        "source_tokens_per_word": len(segment.ids) / len(source_words),
        "characters_per_token": len(hypothesis.text) / max(1, len(hypothesis.ids)),
        "characters_per_word": len(hypothesis.text) / len(words),
        "copied_names": np.average(is_copy & ~is_lower, weights=lengths),
        "untranslated_words": np.average(is_copy & is_lower & (token_counts > 1), weights=lengths),
        "invented_words": np.average(~is_copy & (token_counts > 2), weights=lengths),
    }
    return {name: float(value) for name, value in features.items()}
