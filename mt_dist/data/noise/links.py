"""How strongly each stem of a pair is linked to a stem on the other side.

A link's level is the pointwise mutual information of its two stems, in whole nats, under IBM
Model 1. That measure is symmetric, so one table serves both directions.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mt_dist.data.dataset import ParallelDataset, TokenizedColumn
from mt_dist.data.noise.stems import HASH_COUNT
from mt_dist.data.word_alignment import estimate_translation_probabilities
from mt_dist.text.special_tokens import SPECIAL_PIECES

MAX_FREQUENT_STEMS = 7000
MIN_FREQUENT_COUNT = 4
# The other stems share these ids by hash, so a name or a number has one id on both sides.
RARE_IDS = range(len(SPECIAL_PIECES), len(SPECIAL_PIECES) + 1024)
LEVEL_COUNT = 8
EQUAL_RARE_LEVEL = 5
FREQUENCY_BANDS = 8
# Stem classes: padding, the rare stems, and one for each mean link level and frequency band
PADDING_CLASS, RARE_CLASS, FIRST_FREQUENT_CLASS = range(3)
CLASS_COUNT = FIRST_FREQUENT_CLASS + LEVEL_COUNT * FREQUENCY_BANDS


class BestLinks(NamedTuple):
    """Of each stem on one side of a batch. Both arrays are [length, pairs]."""

    stem_classes: np.ndarray
    levels: np.ndarray


@dataclass(frozen=True)
class LinkTable:
    ids_by_hash: list[np.ndarray]  # [HASH_COUNT] for each side
    stem_classes: list[np.ndarray]  # [ids] for each side
    levels: np.ndarray  # uint8 [source ids, target ids]

    @classmethod
    def train(cls, stems: ParallelDataset) -> Self:
        ids_by_hash = [_assign_ids(stems.source), _assign_ids(stems.target)]
        sizes = [int(ids.max()) + 1 for ids in ids_by_hash]
        entries = estimate_translation_probabilities(
            _look_up_ids(stems, ids_by_hash), np.arange(len(stems)), sizes[1]
        )
        counts, sides = entries.counts.astype(float), [entries.source_ids, entries.target_ids]
        totals = [np.bincount(ids, counts, size) for ids, size in zip(sides, sizes, strict=True)]

        # Subtracting one link approximates leave-one-out: a misaligned pair cannot support itself.
        is_entry = (counts > 1) & (np.minimum(*sides) >= RARE_IDS.start)
        counts, sides = counts[is_entry], [ids[is_entry] for ids in sides]
        chance_counts = totals[0][sides[0]] * totals[1][sides[1]] / totals[0].sum()
        entry_levels = np.log((counts - 1) / chance_counts).round().clip(0, LEVEL_COUNT - 1)
        levels = np.zeros(sizes, np.uint8)
        levels[*sides] = entry_levels
        levels[RARE_IDS, RARE_IDS] = EQUAL_RARE_LEVEL
        stem_classes = [
            _classify_stems(total, np.bincount(ids, counts * entry_levels, len(total)))
            for ids, total in zip(sides, totals, strict=True)
        ]
        return cls(ids_by_hash, stem_classes, levels)

    def encode_stems(self, stems: ParallelDataset) -> ParallelDataset:
        return _look_up_ids(stems, self.ids_by_hash)

    def find_best_links(self, source_ids: np.ndarray, target_ids: np.ndarray) -> list[BestLinks]:
        """The ids are [S, pairs] and [T, pairs]: with pairs last, both reductions vectorize."""
        indices = (source_ids * self.levels.shape[1])[:, None] + target_ids  # [S, T, pairs]
        levels = self.levels.take(indices)
        return [
            BestLinks(self.stem_classes[0][source_ids], levels.max(1)),
            BestLinks(self.stem_classes[1][target_ids], levels.max(0)),
        ]


def _assign_ids(side: TokenizedColumn) -> np.ndarray:
    hashes, counts = np.unique(side.token_ids, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:MAX_FREQUENT_STEMS]
    frequent_hashes = hashes[order[counts[order] >= MIN_FREQUENT_COUNT]]
    ids = np.resize(np.array(RARE_IDS, np.uint16), HASH_COUNT)
    ids[frequent_hashes] = RARE_IDS.stop + np.arange(len(frequent_hashes))
    return ids


def _look_up_ids(stems: ParallelDataset, ids_by_hash: list[np.ndarray]) -> ParallelDataset:
    source, target = (
        TokenizedColumn(ids.take(side.token_ids), side.lengths)
        for side, ids in zip((stems.source, stems.target), ids_by_hash, strict=True)
    )
    return ParallelDataset(source, target)


def _classify_stems(link_counts: np.ndarray, level_sums: np.ndarray) -> np.ndarray:
    """Group stems by reliability: an unlinked "Commission" is evidence, an unlinked "of" is not."""
    mean_levels = (level_sums / (link_counts + 1)).round()
    bands = (np.log1p(link_counts) // 1.5).clip(max=FREQUENCY_BANDS - 1)
    classes = (FIRST_FREQUENT_CLASS + mean_levels * FREQUENCY_BANDS + bands).astype(np.int16)
    classes[: RARE_IDS.start], classes[RARE_IDS] = PADDING_CLASS, RARE_CLASS
    return classes
