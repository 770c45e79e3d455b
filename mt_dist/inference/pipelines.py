"""The two ways from lines to translations: with and without pre- and postprocessing."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mt_dist.inference.backends.base import Backend
from mt_dist.inference.batching import Batcher
from mt_dist.inference.search.forced_decoding import (
    compute_attention_weights,
    compute_token_log_probs,
)
from mt_dist.text.details import DetailedTranslation
from mt_dist.text.glossary import Glossary
from mt_dist.text.language_rules import load_language_rules
from mt_dist.text.normalize import normalize
from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.casing import CaseStyle
from mt_dist.text.pipeline.confidence import ScoredSegment
from mt_dist.text.pipeline.fragments import Fragment, list_parts
from mt_dist.text.pipeline.hypothesis import Hypothesis
from mt_dist.text.pipeline.masking import join_parts
from mt_dist.text.pipeline.preprocessing import Copy, Part, Preprocessor, Segment
from mt_dist.text.pipeline.reporting import build_details
from mt_dist.text.pipeline.restoration import restore
from mt_dist.text.pipeline.retranslation import is_improvement, plan_split
from mt_dist.text.pipeline.segmentation import split_into_segments
from mt_dist.text.units import Span, TextUnit

MAX_RETRANSLATION_DEPTH = 2


class Output(NamedTuple):
    ids: list[int]
    score: float
    attention: np.ndarray | None = None


type Beam = list[Output]  # best first
# For any number of sources, and the indices of those whose attention is worth recording.
type Search = Callable[[list[list[int]], Container[int]], list[Beam]]
type DecodedPart = Copy | list[Hypothesis]  # the hypotheses of one segment, best first


class Translation(NamedTuple):
    text: str
    score: float  # log-probability / tokens^length_penalty, averaged over the line's sentences


def translate_raw(lines: list[str], backend: Backend, search: Search) -> list[list[Translation]]:
    """The n-best list of each normalized line. Only one over the maximum length is split."""
    source, target = backend.tokenizers.source, backend.tokenizers.target

    def encode_line(text: str) -> list[list[int]]:
        sources = source.encode([text])
        if len(sources[0]) > backend.max_length:
            rules = load_language_rules(backend.languages[0])
            sources = source.encode(split_into_segments(text, source, backend.max_length, rules))
        return list(filter(None, sources))

    def join_segments(choices: Sequence[Output]) -> Translation:
        text = " ".join(filter(None, (target.decode(x.ids) for x in choices)))
        return Translation(text, _average([x.score for x in choices]))

    encoded = [encode_line(normalize(line)) for line in lines]
    beams = iter(search(list(chain.from_iterable(encoded)), ()))
    return [list(map(join_segments, _list_ranks([*islice(beams, len(x))]))) for x in encoded]


class TextPipeline:
    """Runs the model between the steps of `mt_dist.text.pipeline`. See docs/text.md."""

    def __init__(self, backend: Backend, batcher: Batcher) -> None:
        self._backend, self._batcher = backend, batcher
        self._preprocessor = Preprocessor(
            backend.tokenizers, backend.max_length, backend.languages, _has_placeholders(backend)
        )
        self.vocabulary = self._preprocessor.vocabulary

    def translate_lines(
        self, lines: list[str], search: Search, glossaries: Sequence[Glossary]
    ) -> list[list[Translation]]:
        """The n-th translation of a line joins the n-th hypothesis of each of its segments."""
        decoded = self._decode(self._split_lines(lines, glossaries), search)
        return [
            [Translation(join_parts(parts), score) for parts, score in ranked]
            for ranked in self._restore_units(decoded)
        ]

    def translate_units(
        self, units: list[TextUnit], search: Search, glossaries: Sequence[Glossary]
    ) -> list[TextUnit]:
        decoded = self._decode(
            [self._preprocessor.split_unit(x, glossaries) for x in units], search
        )
        return [TextUnit.from_parts(ranked[0][0]) for ranked in self._restore_units(decoded)]

    def translate_detailed(
        self, lines: list[str], search: Search, glossaries: Sequence[Glossary]
    ) -> list[DetailedTranslation]:
        scored_lines = self.score_lines(lines, search, glossaries)
        return [build_details(parts, self.vocabulary) for parts in scored_lines]

    def score_lines(
        self, lines: list[str], search: Search, glossaries: Sequence[Glossary] = ()
    ) -> list[list[Copy | ScoredSegment]]:
        """The parts of each line's best translation, with their attention and probabilities."""
        decoded = self._decode(self._split_lines(lines, glossaries), search)
        best = [part[0] for parts in decoded for part in parts if not isinstance(part, Copy)]
        attention = self._get_attention(best)
        log_probs = self._force_decode(compute_token_log_probs, best)

        def score_segment(hypothesis: Hypothesis) -> ScoredSegment:
            alignment = hypothesis.align_words(attention[hypothesis])
            fragments = self._restore(hypothesis, alignment if hypothesis.needs_attention else None)
            token_log_probs = log_probs[hypothesis][: len(hypothesis.ids) + 1]
            return ScoredSegment(hypothesis, fragments, alignment, token_log_probs)

        return [
            [x if isinstance(x, Copy) else score_segment(x[0]) for x in parts] for parts in decoded
        ]

    def _split_lines(self, lines: list[str], glossaries: Sequence[Glossary]) -> list[list[Part]]:
        return [self._preprocessor.split_line(line, glossaries) for line in lines]

    def _decode(
        self, units: list[list[Part]], search: Search, depth: int = 0
    ) -> list[list[DecodedPart]]:
        """Translate all segments in batches, and then again in parts those that lost content."""
        tokenizers, preprocessor = self._backend.tokenizers, self._preprocessor
        segments = [part for parts in units for part in parts if isinstance(part, Segment)]
        rows = {row for row, x in enumerate(segments) if x.substitutions or x.emphasis_offsets}
        beams = [
            [Hypothesis(segment, *output, tokenizers, preprocessor.target_rules) for output in beam]
            for segment, beam in zip(segments, search([x.ids for x in segments], rows), strict=True)
        ]
        results: list[list[DecodedPart]] = [[beam] for beam in beams]
        if depth < MAX_RETRANSLATION_DEPTH:
            plans = (plan_split(beam[0], preprocessor.source_rules) for beam in beams)
            splits = {row: split for row, split in enumerate(plans) if split}
            parts = [
                preprocessor.split_at_offsets(segments[x].source, splits[x].offsets) for x in splits
            ]
            retranslated = self._decode(parts, search, depth + 1) if parts else []
            for row, decoded in zip(splits, retranslated, strict=True):
                best = [part[0] for part in decoded if not isinstance(part, Copy)]
                if splits[row].is_required or is_improvement(best, beams[row][0]):
                    results[row] = decoded
        remaining = iter(results)
        return [
            [x for part in parts for x in ([part] if isinstance(part, Copy) else next(remaining))]
            for parts in units
        ]

    def _restore_units(
        self, units: list[list[DecodedPart]]
    ) -> Iterator[list[tuple[list[str | Span], float]]]:
        """For each unit and each rank, the parts of the output and its score."""
        beams = [[part for part in parts if not isinstance(part, Copy)] for parts in units]
        hypotheses = chain.from_iterable(chain.from_iterable(beams))
        attention = self._get_attention([x for x in hypotheses if x.needs_attention])

        def restore_hypothesis(hypothesis: Hypothesis) -> Sequence[str | Span]:
            segment, weights = hypothesis.segment, attention.get(hypothesis)
            if weights is not None:
                return list_parts(self._restore(hypothesis, hypothesis.align_words(weights)))
            if segment.substitutions or segment.style is not CaseStyle.SENTENCE_CASE:
                return list_parts(self._restore(hypothesis, None))
            return [hypothesis.text]

        def join_rank(parts: list[DecodedPart], choices: Sequence[Hypothesis]) -> list[str | Span]:
            outputs = map(restore_hypothesis, choices)
            return [
                text
                for x in parts
                for text in (
                    x.source.unmask(x.is_verbatim) if isinstance(x, Copy) else next(outputs)
                )
            ]

        for parts, unit_beams in zip(units, beams, strict=True):
            ranks = _list_ranks(unit_beams)
            yield [(join_rank(parts, x), _average([y.score for y in x])) for x in ranks]

    def _restore(self, hypothesis: Hypothesis, alignment: Alignment | None) -> list[Fragment]:
        return restore(hypothesis, alignment, self._preprocessor.target_rules, self.vocabulary)

    def _get_attention(self, hypotheses: list[Hypothesis]) -> dict[Hypothesis, np.ndarray]:
        """A second pass computes what search did not record."""
        recorded = {x: x.attention for x in hypotheses if x.attention is not None}
        others = [hypothesis for hypothesis in hypotheses if hypothesis not in recorded]
        return recorded | self._force_decode(compute_attention_weights, others)

    def _force_decode(
        self,
        compute: Callable[..., Sequence[np.ndarray] | np.ndarray],
        hypotheses: list[Hypothesis],
    ) -> dict[Hypothesis, np.ndarray]:
        """Apply a function of `forced_decoding` to `hypotheses` in batches."""

        def compute_batch(rows: list[int]) -> list[np.ndarray]:
            batch = [hypotheses[row] for row in rows]
            return list(
                compute(self._backend, [x.segment.ids for x in batch], [x.ids for x in batch])
            )

        lengths = {row: len(x.segment.ids) for row, x in enumerate(hypotheses)}
        results = self._batcher.map_batches(compute_batch, lengths)
        return {hypotheses[row]: result for row, result in results.items()}


def _list_ranks[Choice](beams: list[list[Choice]]) -> list[tuple[Choice, ...]]:
    """The n-th choice of every beam, for each n. A line without segments has one translation."""
    return list(zip(*beams, strict=False)) if beams else [()]


def _average(scores: list[float]) -> float:
    return sum(scores) / len(scores) if scores else 0.0


def _has_placeholders(backend: Backend) -> bool:
    """Whether the model was trained to copy them: only a token of its targets is a candidate."""
    ids = backend.tokenizers.placeholder_ids
    return bool(ids) and set(ids) <= set(backend.encode([ids]).candidates.tolist())
