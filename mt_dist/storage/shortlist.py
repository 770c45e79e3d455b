"""The lexical shortlist: the likely target tokens of each source token, and its file.

A sentence's candidates are the common tokens, and each token whose weights sum to at least
THRESHOLD over the sentence.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from mt_dist.text.special_tokens import EOS

THRESHOLD = 255


class Shortlist(NamedTuple):
    common: np.ndarray  # [tokens]: target ids
    table: np.ndarray  # [source vocabulary, entries]: target ids, most likely first, then EOS
    weights: np.ndarray  # uint8, of each entry of `table`

    @classmethod
    def from_arrays(cls, common: np.ndarray, table: np.ndarray, weights: np.ndarray | None) -> Self:
        """Before version 0.4, there were no weights, and each entry was a candidate."""
        if weights is None:
            weights = np.where(table == EOS, 0, THRESHOLD)
        return cls(common.astype(np.int32), table.astype(np.int32), weights.astype(np.uint8))

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = safetensors.numpy.load_file(path)
        return cls.from_arrays(arrays["common"], arrays["table"], arrays.get("weights"))

    def save(self, path: Path) -> None:
        path.write_bytes(safetensors.numpy.save(self._asdict()))
