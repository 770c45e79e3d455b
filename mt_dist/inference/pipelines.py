"""The two ways from a line to the model's inputs, and from its outputs back to a line."""

from typing import Protocol

from mt_dist.inference.backends.base import Backend
from mt_dist.inference.batching import Batcher
from mt_dist.inference.search.forced_decoding import compute_attention_weights
from mt_dist.text.glossary import Glossary
from mt_dist.text.normalize import normalize
from mt_dist.text.postprocessing import DecodedSegment
from mt_dist.text.preprocessing import Preprocessor, Segment
from mt_dist.text.segmentation import split_into_segments


class Pipeline(Protocol):
    def split_text(self, text: str) -> list[str | Segment]:
        """Strings to copy and segments to translate."""

    def decode_outputs(self, outputs: list[tuple[Segment, list[int]]]) -> list[str]:
        """The translation of each segment, from the model's output ids."""

    def join_parts(self, parts: list[str]) -> str: ...


class RawPipeline:
    """The bare model. Only a line that exceeds its maximum length is split."""

    def __init__(self, backend: Backend) -> None:
        self._tokenizers, self._max_length = backend.tokenizers, backend.max_length

    def split_text(self, text: str) -> list[str | Segment]:
        text, tokenizer = normalize(text), self._tokenizers.source
        sources = tokenizer.encode([text])
        if len(sources[0]) > self._max_length:
            sources = tokenizer.encode(split_into_segments(text, tokenizer, self._max_length))
        return [Segment(ids) for ids in sources if ids]

    def decode_outputs(self, outputs: list[tuple[Segment, list[int]]]) -> list[str]:
        return [self._tokenizers.target.decode(ids) for _, ids in outputs]

    def join_parts(self, parts: list[str]) -> str:
        return " ".join(filter(None, parts))


class TextPipeline:
    """The default: see docs/text.md."""

    def __init__(self, backend: Backend, batcher: Batcher, glossary: Glossary | None) -> None:
        self._backend, self._batcher = backend, batcher
        self._preprocessor = Preprocessor(
            backend.tokenizers,
            backend.max_length,
            backend.languages,
            _has_placeholders(backend),
            glossary,
        )

    def split_text(self, text: str) -> list[str | Segment]:
        return self._preprocessor.split_text(text)

    def decode_outputs(self, outputs: list[tuple[Segment, list[int]]]) -> list[str]:
        tokenizers = self._backend.tokenizers
        decoded = [DecodedSegment(segment, ids, tokenizers) for segment, ids in outputs]

        # Few outputs need attention, so a second pass over those costs less than recording it all.
        def restore_batch(rows: list[int]) -> list[str]:
            sources = [decoded[row].segment.ids for row in rows]
            targets = tokenizers.target.encode([decoded[row].text for row in rows])
            weights = compute_attention_weights(self._backend, sources, targets)
            return [decoded[row].restore(x) for row, x in zip(rows, weights, strict=True)]

        lengths = {row: len(x.segment.ids) for row, x in enumerate(decoded) if x.needs_attention}
        aligned = self._batcher.map_batches(restore_batch, lengths)
        return [aligned[row] if row in aligned else x.restore() for row, x in enumerate(decoded)]

    def join_parts(self, parts: list[str]) -> str:
        return "".join(parts)


def _has_placeholders(backend: Backend) -> bool:
    """Whether the model was trained to copy them: only a token of its targets is a candidate."""
    ids = backend.tokenizers.placeholder_ids
    return bool(ids) and set(ids) <= set(backend.encode([ids]).candidates.tolist())
