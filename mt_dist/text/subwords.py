"""A lossless SentencePiece tokenizer."""

import io
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

import sentencepiece

from mt_dist.errors import InputError
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import BOS, EOS, PAD, UNK

# SentencePiece reads U+2581 as a space, so it is replaced by U+FEFF, which normalized text lacks.
_SPACE_MARK, _ESCAPED_SPACE_MARK = "\u2581", "\ufeff"
BYTE_LOG_PROB = -20.0


class SentencePieceTokenizer:
    suffix = ".model"

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    @classmethod
    def train(cls, texts: Iterable[str], vocab_size: int) -> Self:
        """Train a unigram model of at most `vocab_size` pieces. A small corpus yields fewer."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=model,
                vocab_size=vocab_size,
                hard_vocab_limit=False,
                # Rare and unseen characters fall back to byte pieces.
                character_coverage=0.99999,
                byte_fallback=True,
                normalization_rule_name="identity",
                max_sentence_length=1 << 16,
                pad_id=PAD,
                bos_id=BOS,
                eos_id=EOS,
                unk_id=UNK,
                unk_surface="",
                num_threads=8,  # fixed, so that sums run in one order on every machine
                minloglevel=2,
            )
        except RuntimeError as error:
            reason = str(error).rpartition("] ")[2]
            raise InputError(
                f"cannot train a tokenizer with data.vocab_size={vocab_size}: {reason}"
            ) from error
        return cls(model.getvalue())

    @cached_property
    def alphabet(self) -> set[str]:
        pieces = self._processor.id_to_piece(list(range(len(self))))
        return {piece for piece in pieces if len(piece) == 1} - {_SPACE_MARK}

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encode = self._processor.encode
        return [encode(text.replace(_SPACE_MARK, _ESCAPED_SPACE_MARK)) for text in texts]

    def list_segmentations(self, text: str, count: int) -> list[list[int]]:
        """Up to `count` encodings of `text`, the most probable first."""
        return self._processor.nbest_encode(
            text.replace(_SPACE_MARK, _ESCAPED_SPACE_MARK), nbest_size=count
        )

    def decode(self, ids: Sequence[int]) -> str:
        # Normalized, because byte pieces can decode to a line break.
        return normalize(self.decode_verbatim(ids))

    def decode_verbatim(self, ids: Sequence[int]) -> str:
        return self._processor.decode(list(ids)).replace(_ESCAPED_SPACE_MARK, _SPACE_MARK)

    def get_offsets(self, ids: Sequence[int], text: str) -> list[tuple[int, int]]:
        return self._processor.decode(list(ids), return_type="offset_mapping")["offsets"]

    def compute_log_prob(self, text: str) -> float:
        # SentencePiece stores 0 as the score of a byte piece.
        return sum(self._processor.get_score(x) or BYTE_LOG_PROB for x in self.encode([text])[0])

    def id_to_piece(self, token_id: int) -> str:
        return self._processor.id_to_piece(token_id)

    def to_bytes(self) -> bytes:
        return self._model
