"""Keep the attention weights of some sentences during greedy search."""

from collections.abc import Sequence

import numpy as np

from mt_dist.inference.backends.base import DecoderState


class AttentionRecorder:
    """It costs far less than the second pass of `compute_attention_weights`."""

    def __init__(self, is_recorded: Sequence[bool]) -> None:
        """`is_recorded` has an item for each sentence of the batch."""
        self._is_recorded = np.array(is_recorded)
        self._sentence_indices = np.arange(len(is_recorded))  # of each row of the state
        self._rows = np.flatnonzero(self._is_recorded)
        self._steps: dict[int, list[np.ndarray]] = {index: [] for index in self._rows.tolist()}

    @property
    def is_active(self) -> bool:
        return len(self._rows) > 0

    def record_step(self, state: DecoderState) -> None:
        if self.is_active:
            indices = self._sentence_indices[self._rows].tolist()
            for index, weights in zip(indices, state.get_attention(self._rows), strict=True):
                self._steps[index].append(weights)

    def select_rows(self, rows: np.ndarray) -> None:
        self._sentence_indices = self._sentence_indices[rows]
        self._rows = self._is_recorded[self._sentence_indices].nonzero()[0]

    def get_weights(self, index: int, source: list[int], output: list[int]) -> np.ndarray | None:
        """As `compute_attention_weights` gives them. None also for an output without its EOS."""
        steps = self._steps.get(index, [])
        if len(steps) != len(output) + 1:
            return None
        return np.array(steps)[:, :, 0, : len(source) + 1].mean(1)
