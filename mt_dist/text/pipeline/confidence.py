"""Estimate the quality of a translation: a linear function of features, fitted to sentence chrF.

`python -m benchmarks.confidence` fits the weights.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.fragments import Fragment
from mt_dist.text.pipeline.hypothesis import Hypothesis

WEIGHTS_PATH = Path(__file__).with_name("confidence_weights.json")


class ScoredSegment(NamedTuple):
    """S and T count the source and output tokens, each with EOS."""

    hypothesis: Hypothesis
    fragments: list[Fragment]
    alignment: Alignment
    attention: np.ndarray  # [T, S]
    log_probs: np.ndarray  # [T]
    samples: list[str]  # other translations of the segment


def compute_features(segments: Sequence[ScoredSegment]) -> dict[str, float]:
    """The mean over the segments of a line, weighted by their length."""
    rows = list(map(_compute_segment_features, segments))
    lengths = [len(segment.hypothesis.segment.text) for segment in segments]
    return {name: float(np.average([x[name] for x in rows], weights=lengths)) for name in rows[0]}


def estimate_confidence(segments: Sequence[ScoredSegment]) -> float:
    if not segments:  # the line is copied
        return 1.0
    features = compute_features(segments)
    return min(1.0, max(0.0, sum(features[x] * weight for x, weight in _load_weights().items())))


@cache
def _load_weights() -> dict[str, float]:
    return json.loads(WEIGHTS_PATH.read_text("utf-8"))


def _compute_segment_features(scored: ScoredSegment) -> dict[str, float]:
    return {"bias": 1.0, "mean_probability": float(np.exp(scored.log_probs).mean())}
