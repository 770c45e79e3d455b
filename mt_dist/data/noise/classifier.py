"""Whether a pair is a translation: a logistic regression of real pairs against each corruption.

Where the link table is weak, as for short sentences, the log-odds stay near 0 and no pair is
dropped. That makes one threshold fit every language pair.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mt_dist.data.batch_sampler import cut_batches
from mt_dist.data.dataset import ParallelDataset, TokenizedColumn
from mt_dist.data.filtering import FilterStatus
from mt_dist.data.noise.corruptions import Batch, misalign_pairs, truncate_sources, truncate_targets
from mt_dist.data.noise.links import CLASS_COUNT, LEVEL_COUNT, PADDING_CLASS, BestLinks, LinkTable
from mt_dist.text.special_tokens import EOS, PAD

MAX_LENGTH = 512  # stems. Longer pairs are not scored, because the cost is quadratic.
BATCH_LINKS = 1 << 18  # so that a batch's indices fit in the L2 cache
TAIL_START = 0.6  # of a sentence. A truncated translation leaves the tail unlinked.
EVIDENCE_SMOOTHING = 2
# The real pairs include noise. Each round fits again without those above OUTLIER_LOG_ODDS.
FIT_ROUNDS = 3
OUTLIER_LOG_ODDS = 2
NEWTON_STEPS = 10

# Columns of `_compute_features`
_SOURCE_EVIDENCE, _TARGET_EVIDENCE = 0, 3
_SOURCE_FEATURES, _TARGET_FEATURES, _ALL_FEATURES = [0, 1, 2, 8, 9], [3, 4, 5, 8, 9], [*range(10)]
# Each detector's corruption and feature columns
DETECTORS = [
    ("misaligned", _ALL_FEATURES),
    # The stems of a third language give no evidence, so only the other side shows the mismatch.
    ("misaligned", _SOURCE_FEATURES),
    ("misaligned", _TARGET_FEATURES),
    ("truncated source", _ALL_FEATURES),
    ("truncated target", _ALL_FEATURES),
]
_ONE_SIDED_DETECTORS, _TRUNCATION_DETECTORS = [1, 2], [3, 4]


@dataclass(frozen=True)
class PairClassifier:
    table: LinkTable
    evidence: np.ndarray  # [sides, stem classes, levels]: log-odds of real against misaligned
    weights: np.ndarray  # [features, detectors]

    @classmethod
    def train(cls, table: LinkTable, stems: ParallelDataset) -> Self:
        """`stems` must be pairs that `table` was not trained on."""
        rng = np.random.default_rng(0)
        batches = [batch for _, batch in _iterate_batches(table.encode_stems(stems))]
        variants = {
            "real": batches,
            "misaligned": [misalign_pairs(batch) for batch in batches],
            "truncated source": [truncate_sources(batch, rng) for batch in batches],
            "truncated target": [truncate_targets(batch, rng) for batch in batches],
        }
        links = {name: [table.find_best_links(*x) for x in variants[name]] for name in variants}
        is_inlier = np.ones(sum(batch[0].shape[1] for batch in batches), bool)
        for round_index in range(FIT_ROUNDS):
            real_counts = _count_links(links["real"], is_inlier)
            evidence = np.log(real_counts / _count_links(links["misaligned"], is_inlier))
            evidence[:, PADDING_CLASS] = 0
            features = {
                name: np.vstack([_compute_features(x, evidence) for x in links[name]])
                for name in links
            }
            real = features["real"]
            if round_index == 0:  # a regression would learn to accept a frequent kind of noise
                is_inlier = real[:, [_SOURCE_EVIDENCE, _TARGET_EVIDENCE]].min(1) > 0
            weights = np.zeros((real.shape[1], len(DETECTORS)))
            for index, (corruption, columns) in enumerate(DETECTORS):
                classes = (x[is_inlier][:, columns] for x in (real, features[corruption]))
                weights[columns, index] = _fit_regression(*classes)
            is_inlier = (real @ weights).max(1) < OUTLIER_LOG_ODDS
        return cls(table, evidence, weights)

    def classify_pairs(self, stems: ParallelDataset, min_log_odds: float) -> np.ndarray:
        """The FilterStatus [pairs]: RETAINED unless a detector's log-odds exceed `min_log_odds`."""
        log_odds = np.zeros((len(stems), len(DETECTORS)))
        for pair_indices, batch in _iterate_batches(self.table.encode_stems(stems)):
            features = _compute_features(self.table.find_best_links(*batch), self.evidence)
            log_odds[pair_indices] = features @ self.weights
        # Of a truncated pair, the shorter side is still a translation.
        is_truncated = log_odds[:, _TRUNCATION_DETECTORS].max(1) == log_odds.max(1)
        is_truncated &= log_odds[:, _ONE_SIDED_DETECTORS].min(1) < 0
        reasons = np.where(is_truncated, FilterStatus.TRUNCATED, FilterStatus.UNRELATED)
        return np.where(log_odds.max(1) > min_log_odds, reasons, FilterStatus.RETAINED)


def _iterate_batches(ids: ParallelDataset) -> Iterator[tuple[np.ndarray, Batch]]:
    """The pair indices and the padded ids of batches of similar length."""
    lengths = np.maximum(ids.source.lengths, ids.target.lengths)
    order = np.argsort(lengths, kind="stable")[: np.count_nonzero(lengths <= MAX_LENGTH)]
    for start, end in cut_batches(lengths[order] ** 2, BATCH_LINKS):
        indices = order[start:end]
        source_ids, target_ids = (_pad_without_eos(x, indices) for x in (ids.source, ids.target))
        yield indices, (source_ids, target_ids)


def _pad_without_eos(side: TokenizedColumn, pair_indices: np.ndarray) -> np.ndarray:
    ids = side.get_padded(pair_indices, side.lengths[pair_indices].max() - 1)
    return np.where(ids == EOS, PAD, ids).T.astype(np.intp, order="C")


def _count_links(batches: list[list[BestLinks]], is_counted: np.ndarray) -> np.ndarray:
    """[sides, stem classes, levels], over the pairs of all batches where `is_counted` [pairs]."""
    counts = np.full((2, CLASS_COUNT, LEVEL_COUNT), EVIDENCE_SMOOTHING)
    ends = np.cumsum([links[0].levels.shape[1] for links in batches])
    for links, mask in zip(batches, np.split(is_counted, ends[:-1]), strict=True):
        for side_counts, (stem_classes, levels) in zip(counts, links, strict=True):
            np.add.at(side_counts, (stem_classes[:, mask], levels[:, mask]), 1)
    return counts


def _compute_features(links: list[BestLinks], evidence: np.ndarray) -> np.ndarray:
    """[pairs, features]. A sum over stems is divided by the root of their number."""
    features, lengths = [], []
    for (stem_classes, levels), side_evidence in zip(links, evidence, strict=True):
        length = np.count_nonzero(stem_classes != PADDING_CLASS, axis=0)
        is_tail = np.arange(len(levels))[:, None] >= TAIL_START * length
        stem_evidence = side_evidence.take(stem_classes * LEVEL_COUNT + levels)
        sums = stem_evidence.sum(0), (stem_evidence * is_tail).sum(0), levels.sum(0)
        features += [total / np.sqrt(length) for total in sums]
        lengths.append(length)
    log_ratio, scale = np.log(lengths[0] / lengths[1]), np.sqrt(lengths[0] + lengths[1])
    return np.column_stack([*features, log_ratio, log_ratio * scale, scale, np.ones_like(scale)])


def _fit_regression(real: np.ndarray, corrupt: np.ndarray) -> np.ndarray:
    """The weights [features] of a logistic regression with a unit L2 penalty."""
    features = np.vstack([real, corrupt])
    labels = np.arange(len(features)) >= len(real)
    weights = np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        probabilities = (1 + np.tanh(features @ weights / 2)) / 2
        gradient = features.T @ (probabilities - labels) + weights
        hessian = (features.T * (probabilities * (1 - probabilities))) @ features
        weights -= np.linalg.solve(hessian + np.eye(len(weights)), gradient)
    return weights
