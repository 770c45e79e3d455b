"""The tokenizer protocol, and the source and target tokenizers of a model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from mt_dist.text.special_tokens import PLACEHOLDERS, UNK
from mt_dist.text.subwords import SentencePieceTokenizer
from mt_dist.text.words import WordTokenizer


class Tokenizer(Protocol):
    suffix: str  # of the file that stores it

    @property
    def alphabet(self) -> set[str]:
        """The characters that the training data had, except for very rare ones."""

    def __len__(self) -> int: ...

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The token ids of normalized texts, without BOS or EOS."""

    def decode(self, ids: Sequence[int]) -> str: ...

    def decode_verbatim(self, ids: Sequence[int]) -> str:
        """Not normalized, so with any placeholders."""

    def get_offsets(self, ids: Sequence[int], text: str) -> list[tuple[int, int]]:
        """Each token's character range in `text`, which encodes to `ids` or is decoded from it."""

    def compute_log_prob(self, text: str) -> float:
        """An estimate from token frequencies, to compare the spellings of a word."""

    def id_to_piece(self, token_id: int) -> str: ...

    def to_bytes(self) -> bytes: ...


@dataclass(frozen=True)
class Tokenizers:
    source: Tokenizer
    target: Tokenizer

    @property
    def is_joint(self) -> bool:
        return self.source is self.target

    @property
    def placeholder_ids(self) -> list[int]:
        """Empty unless both sides share a token for each placeholder."""
        ids = [ids[-1] if ids else UNK for ids in self.source.encode(list(PLACEHOLDERS))]
        return ids if self.is_joint and UNK not in ids else []

    @property
    def file_names(self) -> dict[str, str]:
        """The file name for each side, as `run.json` and `manifest.json` record it."""
        sides = {"source": self.source, "target": self.target}
        return {
            side: ("tokenizer" if self.is_joint else side) + tokenizer.suffix
            for side, tokenizer in sides.items()
        }

    @property
    def digest(self) -> str:
        digests = (hashlib.sha256(side.to_bytes()) for side in (self.source, self.target))
        return "".join(digest.hexdigest() for digest in digests)

    def save(self, directory: Path) -> None:
        (directory / self.file_names["source"]).write_bytes(self.source.to_bytes())
        (directory / self.file_names["target"]).write_bytes(self.target.to_bytes())

    @classmethod
    def load(cls, directory: Path, file_names: dict[str, str]) -> Self:
        loaded = {name: _load_tokenizer(directory / name) for name in set(file_names.values())}
        return cls(loaded[file_names["source"]], loaded[file_names["target"]])


def _load_tokenizer(path: Path) -> Tokenizer:
    if path.suffix == SentencePieceTokenizer.suffix:
        return SentencePieceTokenizer(path.read_bytes())
    return WordTokenizer.from_bytes(path.read_bytes())
