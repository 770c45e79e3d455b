"""Statistics of a model's training data, estimated from its vocabulary alone."""

import string
from functools import cached_property, lru_cache
from itertools import islice

from mt_dist.text.special_tokens import UNK
from mt_dist.text.tokenizer import Tokenizers

CACHED_WORD_COUNT = 1 << 16
FREQUENT_NUMBER_COUNT = 100


class VocabularyStatistics:
    def __init__(self, tokenizers: Tokenizers) -> None:
        self.tokenizers = tokenizers
        alphabet = tokenizers.source.alphabet | tokenizers.target.alphabet
        # A corpus can hold U+FFFD, but only as damage. A small one can lack an ordinary letter.
        if len(alphabet.intersection(string.ascii_lowercase)) > len(string.ascii_lowercase) / 2:
            alphabet |= set(string.ascii_letters)
        self.alphabet = frozenset(alphabet - {"\ufffd"} | {" "})
        self.compute_log_prob = lru_cache(CACHED_WORD_COUNT)(tokenizers.source.compute_log_prob)

    def is_usually_lower_case(self, target_word: str) -> bool:
        compute_log_prob = self.tokenizers.target.compute_log_prob
        return compute_log_prob(target_word.lower()) >= compute_log_prob(target_word)

    def count_tokens(self, text: str) -> int:
        """The number of source tokens. An unknown word counts as its characters."""
        (ids,) = self.tokenizers.source.encode([text])
        return len(text) + 1 if UNK in ids else len(ids)

    @cached_property
    def frequent_numbers(self) -> list[str]:
        """The integers that are one token on both sides, most frequent first."""
        source, target = self.tokenizers.source, self.tokenizers.target
        pieces = (source.id_to_piece(token_id).lstrip("▁") for token_id in range(len(source)))
        numbers = (
            piece
            for piece in dict.fromkeys(pieces)
            if piece.isdecimal()
            and len(piece) <= 4
            and piece == str(int(piece))
            and self.count_tokens(piece) == 1
            and target.decode(target.encode([piece])[0]) == piece
        )
        return list(islice(numbers, FREQUENT_NUMBER_COUNT))
