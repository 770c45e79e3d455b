"""A word-level tokenizer for one language, and its word splitters."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import SPECIAL_PIECES, UNK

# Added to a punctuation mark on each side that has no space, so that decoding restores the
# spacing. Normalized text never contains it.
_JOINER = "\u2060"
_MARK = r"[^\w\s\u0300-\u036f\u0900-\u0dff]"  # combining accents and Indic vowels are letters
_INNER_MARK = r"(?<=\w)-(?=\w)|(?<=\d)[.,](?=\d)"  # as in "peut-être" and "1,5"
_PUNCTUATION = re.compile(rf"(?!{_INNER_MARK}){_MARK}")
_OUTSIDE_TUTORIAL_ALPHABET = re.compile("[^a-z.,!?'çàéèùœ]+")


def split_words(text: str) -> list[str]:
    """Words and punctuation marks. Case, accents, digits and hyphens are preserved."""

    def separate_mark(mark: re.Match[str]) -> str:
        before, after = text[mark.start() - 1 : mark.start()], text[mark.end() : mark.end() + 1]
        return f" {_JOINER * len(before.strip())}{mark[0]}{_JOINER * len(after.strip())} "

    return _PUNCTUATION.sub(separate_mark, text).split()


def split_as_tutorial(text: str) -> list[str]:
    """The tutorial's lossy cleaning. A line that ends in punctuation gains an empty token."""
    text = text.lower()
    for mark in ".,!?":
        text = text.replace(mark, f" {mark} ")
    words = _OUTSIDE_TUTORIAL_ALPHABET.sub(" ", text).split(" ")
    return words if any(words) else []


SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "words": split_words,
    "tutorial": split_as_tutorial,
}


class WordTokenizer:
    suffix = ".json"

    def __init__(self, splitter: str, words: Sequence[str]) -> None:
        """The ids of `words` start after the special tokens."""
        self.splitter = splitter
        self._pieces = [*SPECIAL_PIECES, *words]
        self._ids = {word: index for index, word in enumerate(words, len(SPECIAL_PIECES))}

    @classmethod
    def from_counts(cls, splitter: str, counts: Counter[str], vocab_size: int) -> Self:
        by_frequency = sorted(counts, key=lambda word: (-counts[word], word))
        return cls(splitter, by_frequency[: vocab_size - len(SPECIAL_PIECES)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        document = json.loads(data)
        return cls(document["splitter"], document["words"])

    @property
    def alphabet(self) -> set[str]:
        characters = set("".join(self._pieces[len(SPECIAL_PIECES) :]))
        if self.splitter == "tutorial":  # its training data had these, before the cleaning
            characters.update(filter(str.isalpha, map(chr, range(0x180))), '-;:"()«»')
        return characters

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        split = SPLITTERS[self.splitter]
        return [[self._ids.get(word, UNK) for word in split(text)] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        text = " ".join(self._pieces[token_id] for token_id in ids if token_id >= UNK)
        return normalize(text.replace(f" {_JOINER}", _JOINER).replace(f"{_JOINER} ", _JOINER))

    def decode_verbatim(self, ids: Sequence[int]) -> str:
        return self.decode(ids)

    def get_offsets(self, ids: Sequence[int], text: str) -> list[tuple[int, int]]:
        offsets, end = [], 0
        for token_id in ids:
            pattern = (
                r"<unk>|\w+(?:-\w+)*|\S"
                if token_id == UNK
                else re.escape(self.id_to_piece(token_id))
            )
            match = re.compile(pattern, re.IGNORECASE).search(text, end)
            start, end = match.span() if match else (end, end)
            offsets.append((start, end))
        return offsets

    def compute_log_prob(self, text: str) -> float:
        """By Zipf's law, since the ids are in order of frequency."""
        (ids,) = self.encode([text])
        return -sum(math.log(len(self) ** 2 if x == UNK else x) for x in ids)

    def id_to_piece(self, token_id: int) -> str:
        return self._pieces[token_id].replace(_JOINER, "")

    def to_bytes(self) -> bytes:
        words = self._pieces[len(SPECIAL_PIECES) :]
        return json.dumps({"splitter": self.splitter, "words": words}, ensure_ascii=False).encode()
