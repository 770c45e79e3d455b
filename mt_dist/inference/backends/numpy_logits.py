"""`Logits` in a numpy array."""

from typing import NamedTuple

import numpy as np


class NumpyLogits(NamedTuple):
    values: np.ndarray  # [B, K, C]

    def argmax(self) -> np.ndarray:
        return self.values.argmax(-1)

    def topk(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.values.reshape(-1, self.values.shape[-1])
        row_offsets = np.arange(0, rows.size, rows.shape[1])
        logits, indices = (
            np.empty((count, len(rows)), rows.dtype),
            np.empty((count, len(rows)), int),
        )
        # For a small count, repeated argmax is much faster than a partial sort.
        for rank in range(count):
            flat_indices = rows.argmax(1, out=indices[rank]) + row_offsets
            logits[rank] = rows.take(flat_indices)
            rows.put(flat_indices, -np.inf)
        # In place, because a temporary of this size would be a new memory mapping in each step.
        rows -= logits[0, :, None]
        shifted = logits.T - logits[0, :, None].astype(float)
        sums = np.exp(rows, out=rows).sum(1) + np.exp(shifted).sum(1)
        shape = (*self.values.shape[:-1], count)
        return (shifted - np.log(sums)[:, None]).reshape(shape), indices.T.reshape(shape)

    def gather_log_probs(self, indices: np.ndarray) -> np.ndarray:
        shifted = self.values - self.values.max(-1, keepdims=True)
        gathered = np.take_along_axis(shifted, indices, -1)
        return gathered - np.log(np.exp(shifted, out=shifted).sum(-1, keepdims=True))
