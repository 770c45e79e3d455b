"""The noise filter's two classifiers together, and their training on a sample that has noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mt_dist.data.dataset import ParallelDataset
from mt_dist.data.filtering import FilterStatus
from mt_dist.data.noise.classifier import PairClassifier
from mt_dist.data.noise.languages import LanguageClassifier
from mt_dist.data.noise.links import LinkTable

# By the number of sides in the wrong language
_LANGUAGE_STATUSES = np.uint8(
    [FilterStatus.RETAINED, FilterStatus.UNTRANSLATED, FilterStatus.SWAPPED]
)


@dataclass(frozen=True)
class NoiseModel:
    languages: LanguageClassifier
    pairs: PairClassifier

    @classmethod
    def train(cls, training: ParallelDataset, calibration: ParallelDataset) -> Self:
        """The two samples must be disjoint."""
        languages = LanguageClassifier.train(training)
        training = training.filter_pairs(languages.count_wrong_sides(training) == 0)
        languages = LanguageClassifier.train(training)  # sharper, without the wrong sides
        calibration = calibration.filter_pairs(languages.count_wrong_sides(calibration) == 0)
        return cls(languages, PairClassifier.train(LinkTable.train(training), calibration))

    def classify_pairs(self, stems: ParallelDataset, min_log_odds: float) -> np.ndarray:
        """The FilterStatus [pairs]. A pair is corrupt if its log-odds exceed `min_log_odds`."""
        statuses = _LANGUAGE_STATUSES[self.languages.count_wrong_sides(stems)]
        is_undecided = statuses == FilterStatus.RETAINED
        undecided = stems.filter_pairs(is_undecided)
        statuses[is_undecided] = self.pairs.classify_pairs(undecided, min_log_odds)
        return statuses
