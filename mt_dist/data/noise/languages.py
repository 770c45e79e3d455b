"""Whether a sentence is in its side's language, by naive Bayes on the two sides' stem counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mt_dist.data.dataset import ParallelDataset, TokenizedColumn
from mt_dist.data.noise.stems import HASH_COUNT

UNITS_PER_NAT = 8
# Between closely related languages, and for names and numbers, the sum is near 0 with any sign.
MARGIN = 3 * UNITS_PER_NAT


@dataclass(frozen=True)
class LanguageClassifier:
    log_odds: np.ndarray  # int8 [HASH_COUNT]: positive for a stem that is more frequent in sources

    @classmethod
    def train(cls, stems: ParallelDataset) -> Self:
        source, target = (side.count_tokens(HASH_COUNT) for side in (stems.source, stems.target))
        smoothing = 2 / (source.sum() + target.sum())
        ratios = (source / source.sum() + smoothing) / (target / target.sum() + smoothing)
        return cls((UNITS_PER_NAT * np.log(ratios)).round().clip(-127, 127).astype(np.int8))

    def count_wrong_sides(self, stems: ParallelDataset) -> np.ndarray:
        """[pairs]: how many of a pair's sides are in the other side's language."""
        is_source_wrong = self._sum_log_odds(stems.source) < -MARGIN
        return is_source_wrong.astype(np.uint8) + (self._sum_log_odds(stems.target) > MARGIN)

    def _sum_log_odds(self, side: TokenizedColumn) -> np.ndarray:
        return np.add.reduceat(self.log_odds.take(side.token_ids), side.offsets[:-1], dtype=int)
