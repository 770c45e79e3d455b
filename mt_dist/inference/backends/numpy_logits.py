"""`Logits` in a numpy array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class NumpyLogits:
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


@dataclass
class ShortlistLogits(NumpyLogits):
    """Logits over the union of a batch's shortlists, most of which are -inf for each sentence."""

    get_columns: Callable[[], np.ndarray]  # [B, N]: each row's finite columns, then -inf ones

    def topk(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        columns = self.get_columns()
        compact = np.empty((*self.values.shape[:-1], columns.shape[1]), self.values.dtype)
        for logits, indices, output in zip(self.values, columns, compact, strict=True):
            logits.take(indices, 1, output, "clip")  # the default mode copies `output`
        log_probs, indices = NumpyLogits(compact).topk(count)
        return log_probs, columns[np.arange(len(columns))[:, None, None], indices]
