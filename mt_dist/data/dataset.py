"""Random access to tokenized pairs, as flat arrays that all ranks of a node map from one file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from mt_dist.data.mixing import Mixture
from mt_dist.text.special_tokens import EOS, PAD

COUNT_CHUNK_SIZE = 1 << 22  # `np.bincount` converts its input to int64


class TokenizedColumn:
    """The sentences of one language. Row access in `datasets` would be slower than a GPU step."""

    def __init__(
        self, token_ids: np.ndarray, lengths: np.ndarray, offsets: np.ndarray | None = None
    ) -> None:
        """token_ids [tokens] are all sentences without EOS. lengths [pairs] count the EOS.

        offsets [pairs + 1] are the sentence boundaries in `token_ids`, if already computed.
        """
        self.token_ids, self.lengths = token_ids, lengths
        self.offsets = _compute_offsets(lengths) if offsets is None else offsets
        self._ends = self.offsets[1:]

    def get_sentences(self, pair_indices: np.ndarray) -> list[np.ndarray]:
        """The token ids of each sentence, without EOS."""
        starts, ends = self.offsets[pair_indices].tolist(), self._ends[pair_indices].tolist()
        return [self.token_ids[start:end] for start, end in zip(starts, ends, strict=True)]

    def get_padded(self, pair_indices: np.ndarray, length: int) -> np.ndarray:
        """[len(pair_indices), length] in one gather: each row is token ids, EOS, then PAD."""
        offsets_from_eos = np.arange(length) - (self.lengths[pair_indices, None] - 1)
        ids = self.token_ids.take(self._ends[pair_indices, None] + offsets_from_eos, mode="clip")
        return np.where(offsets_from_eos < 0, ids, np.where(offsets_from_eos == 0, EOS, PAD))

    def filter_sentences(self, mask: np.ndarray) -> "TokenizedColumn":
        return TokenizedColumn(self.token_ids[mask.repeat(self.lengths - 1)], self.lengths[mask])

    def count_tokens(self, vocab_size: int) -> np.ndarray:
        """The frequency [vocab_size] of each token id."""
        counts = np.zeros(vocab_size, np.int64)
        for start in range(0, len(self.token_ids), COUNT_CHUNK_SIZE):
            counts += np.bincount(
                self.token_ids[start : start + COUNT_CHUNK_SIZE], None, vocab_size
            )
        return counts

    def compute_digest(self) -> str:
        digest = hashlib.sha256(self.lengths.tobytes())
        digest.update(self.token_ids.data)
        return digest.hexdigest()


@dataclass(frozen=True)
class ParallelDataset:
    source: TokenizedColumn
    target: TokenizedColumn
    mixture: Mixture | None = None  # None if an epoch contains each pair once

    def __len__(self) -> int:
        return len(self.source.lengths)

    @property
    def epoch_pair_count(self) -> int:
        return sum(self.mixture.epoch_sizes) if self.mixture else len(self)

    def count_epoch_tokens(self) -> int:
        """On the longer side of each pair, as `train.batch_tokens` counts them."""
        lengths = np.maximum(self.source.lengths, self.target.lengths)
        return int(lengths[self.mixture.select_pairs(0, 1) if self.mixture else ...].sum())

    def filter_pairs(self, mask: np.ndarray) -> "ParallelDataset":
        """A copy of the pairs where `mask` [pairs] is true, without a mixture."""
        return ParallelDataset(
            self.source.filter_sentences(mask), self.target.filter_sentences(mask)
        )

    @classmethod
    def from_table(cls, table: Any, directory: Path | None = None) -> Self:
        """The rows of a `tokenization` table that have ids, in memory or saved for `load`."""
        return cls(
            _flatten_column(table, "source", directory), _flatten_column(table, "target", directory)
        )

    @classmethod
    def load(cls, directory: Path, mixture: Mixture | None = None) -> Self:
        return cls(_load_column(directory, "source"), _load_column(directory, "target"), mixture)


def _compute_offsets(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths - 1, dtype=np.int64, out=offsets[1:])
    return offsets


def _flatten_column(table: Any, side: str, directory: Path | None) -> TokenizedColumn:
    chunks = table[side].chunks
    values = [chunk.flatten().to_numpy() for chunk in chunks]
    counts = np.concatenate([np.diff(chunk.offsets).astype(np.int16) for chunk in chunks])
    lengths = counts[counts > 0] + 1
    if directory is None:
        return TokenizedColumn(np.concatenate(values), lengths)
    # Written through a file, not a memory map, for which a full disk would be a SIGBUS.
    with (directory / f"{side}_ids.npy").open("wb") as file:
        header = {"descr": values[0].dtype.str, "shape": (sum(map(len, values)),)}
        np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
        file.writelines(chunk.data for chunk in values)
    np.save(directory / f"{side}_lengths.npy", lengths)
    np.save(directory / f"{side}_offsets.npy", _compute_offsets(lengths))
    return _load_column(directory, side)


def _load_column(directory: Path, side: str) -> TokenizedColumn:
    paths = (directory / f"{side}_{name}.npy" for name in ("ids", "lengths", "offsets"))
    return TokenizedColumn(*(np.asarray(np.load(path, mmap_mode="r")) for path in paths))
