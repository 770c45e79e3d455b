"""What search needs from a model. Large arrays stay in the backend, and so on its device.

B counts sentences, K the hypotheses of each, S source positions and C candidate tokens.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mt_dist.text.tokenizer import Tokenizers


@dataclass
class DecoderState:
    """A batch during decoding. `values` are arrays or tensors, which search never reads."""

    candidates: np.ndarray  # [C]: the token id of each logit
    values: dict[str, Any]
    kv_cache_names: list[str]  # of the values [B, ...]
    state_names: list[str]  # of the values [B, K, ...]
    records_attention: bool = False  # if so, `Backend.step` sets `attention`
    attention: Any = None  # [B, heads, K, S] of the last step

    def get_attention(self, rows: np.ndarray) -> np.ndarray:
        """[len(rows), heads, K, S]"""
        return self.attention[rows]

    def select_rows(self, active_mask: np.ndarray) -> np.ndarray:
        """Retain the rows where `active_mask` [B] is true. Returns the old index of each new row.

        The last rows fill the gaps, so that only they are copied.
        """
        rows = np.arange(np.count_nonzero(active_mask))
        gaps = (~active_mask[: len(rows)]).nonzero()[0]
        rows[gaps] = active_mask[len(rows) :].nonzero()[0] + len(rows)
        moves = self._plan_moves(gaps, rows[gaps])
        for name in self.kv_cache_names + self.state_names:
            value = self.values[name]
            for destination, source in moves:
                value[destination] = value[source]
            self.values[name] = value[: len(rows)]
        return rows

    def reorder_beams(self, beam_indices: np.ndarray) -> None:
        """Reorder every state along the beam axis by `beam_indices` [B, K]."""
        index = self._to_index(np.arange(len(beam_indices))[:, None]), self._to_index(beam_indices)
        for name in self.state_names:
            self.values[name] = self.values[name][index]

    def _plan_moves(self, destinations: np.ndarray, sources: np.ndarray) -> list[tuple[Any, Any]]:
        """Row by row, because numpy's advanced indexing copies twice."""
        return list(zip(destinations.tolist(), sources.tolist(), strict=True))

    def _to_index(self, indices: np.ndarray) -> Any:
        return indices


class Logits(Protocol):
    """The logits [B, K, C] of one step, valid until the next. `topk` overwrites them."""

    def argmax(self) -> np.ndarray:
        """[B, K]: indices into the candidates."""

    def topk(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities and candidate indices, both [B, K, count], padded with -inf."""

    def gather_log_probs(self, indices: np.ndarray) -> np.ndarray:
        """indices [B, K, N] -> the log-probabilities [B, K, N] of those candidates."""


class Backend(Protocol):
    tokenizers: Tokenizers
    max_length: int  # of the sources that the model was trained on, in tokens
    languages: tuple[str, str]  # the source and target codes
    batch_size: int  # the fastest for greedy search, in sentences
    supports_processes: bool  # whether worker processes may each unpickle a copy

    def encode(self, sources: list[list[int]], shortlist: bool = True) -> DecoderState:
        """Start with one hypothesis per sentence. `shortlist=False` scores every class."""

    def step(self, state: DecoderState, token_ids: np.ndarray) -> Logits:
        """Advance `state` by token_ids [B, K]."""

    def step_attention(self, state: DecoderState, token_ids: np.ndarray) -> np.ndarray:
        """The same step, for the attention weights [B, heads, K, S]. `step` may not follow it."""
