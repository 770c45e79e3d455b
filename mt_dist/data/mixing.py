"""`data.weights`: which pairs of each corpus an epoch contains.

An epoch is one pass over the first corpus. Each other corpus is an endless sequence of shuffled
passes, of which every epoch takes the next slice, so no pair repeats before all have been used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mt_dist.errors import InputError

MAX_ADDED_PAIRS = 100_000_000  # by repetition. An epoch's plan takes about 40 bytes per pair.


@dataclass(frozen=True)
class Mixture:
    corpus_sizes: list[int]  # the corpora are consecutive ranges of the dataset
    epoch_sizes: list[int]  # the pairs that an epoch takes from each

    @classmethod
    def from_weights(
        cls, weights: Sequence[float], names: Sequence[str], corpus_sizes: list[int]
    ) -> Self:
        if 0 in corpus_sizes:
            name = names[corpus_sizes.index(0)]
            raise InputError(f"data.weights: no pair of {name} is left to train on")
        pairs_per_weight = corpus_sizes[0] / weights[0]
        epoch_sizes = [max(1, round(weight * pairs_per_weight)) for weight in weights]
        if sum(epoch_sizes) > sum(corpus_sizes) + MAX_ADDED_PAIRS:
            raise InputError(
                f"data.weights gives an epoch {sum(epoch_sizes):,} pairs, because an epoch is one "
                f"pass over {names[0]}: raise the first weight, or reorder data.train"
            )
        return cls(corpus_sizes, epoch_sizes)

    def select_pairs(self, seed: int, epoch: int) -> np.ndarray:
        """The pair indices [sum(epoch_sizes)] of `epoch`, which counts from 1."""
        slices, offset = [], 0
        for index, (size, count) in enumerate(
            zip(self.corpus_sizes, self.epoch_sizes, strict=True)
        ):
            start, end = (epoch - 1) * count, epoch * count
            for pass_index in range(start // size, -(-end // size)):
                order = np.random.default_rng([seed, pass_index, index + 1]).permutation(size)
                pass_start = pass_index * size
                slices.append(offset + order[max(0, start - pass_start) : end - pass_start])
            offset += size
        return np.concatenate(slices)

    def format_report(self, names: Sequence[str]) -> str:
        rows = zip(names, self.epoch_sizes, self.corpus_sizes, strict=True)
        return "Pairs per epoch: " + ", ".join(
            f"{count:,} from the {size:,} of {name}" for name, count, size in rows
        )
