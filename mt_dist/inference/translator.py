"""`Translator`: text processing and batching around the search."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mt_dist.config.decoding import DecodingConfig, SamplingConfig
from mt_dist.config.validation import convert_fields
from mt_dist.environment import get_usable_core_count
from mt_dist.errors import InputError
from mt_dist.inference.backends.base import Backend
from mt_dist.inference.batching import WINDOW_LINES, create_batcher, split_into_windows
from mt_dist.inference.models import open_backend
from mt_dist.inference.pipelines import Pipeline, RawPipeline, TextPipeline
from mt_dist.inference.search.beam import beam_search
from mt_dist.inference.search.forced_decoding import (
    compute_attention_weights,
    compute_token_log_probs,
)
from mt_dist.inference.search.greedy import greedy_search
from mt_dist.text.glossary import Glossary, GlossarySource
from mt_dist.text.lines import check_line_length
from mt_dist.text.normalize import normalize
from mt_dist.text.preprocessing import Segment
from mt_dist.text.special_tokens import EOS

TRANSLATION_VERSION = 2  # for caches: increment it when a model's default translations change
MAX_UNSEGMENTED_TOKENS = 2048  # for scoring and attention, which cannot segment a line

type Beam = list[tuple[list[int], float]]  # output ids and their score, best first


class Translation(NamedTuple):
    text: str
    score: float  # log-probability / tokens^length_penalty, averaged over the line's sentences


class PairScore(NamedTuple):
    log_probability: float  # of the target sentence, in nats
    tokens: int  # the target length, with EOS


class Attention(NamedTuple):
    source: list[str]
    target: list[str]
    weights: np.ndarray  # [target, source]


class Translator:
    """Translates with a bundle (onnxruntime) or a run (PyTorch). Thread-safe.

    `glossary` maps terms to their translations, or names a TSV file that does. `raw=True` turns
    off all text processing but normalization. `sample=True` draws each token at random, as
    `top_k`, `temperature` and `seed` specify.
    """

    def __init__(
        self,
        model: str | Path | Backend,
        *,
        beam: int = DecodingConfig.beam,
        length_penalty: float = DecodingConfig.length_penalty,
        batch_size: int | None = None,
        threads: int | None = None,
        device: str | None = None,
        glossary: GlossarySource | None = None,
        raw: bool = False,
        sample: bool = False,
        top_k: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
    ) -> None:
        options = {
            "beam": beam,
            "length_penalty": length_penalty,
            "batch_size": batch_size,
            "threads": threads,
        }
        config = DecodingConfig(**convert_fields(DecodingConfig, options))
        self._sampling = _create_sampling_config(
            sample, config.beam, top_k=top_k, temperature=temperature, seed=seed
        )
        if raw and glossary is not None:
            raise InputError(
                "a glossary cannot be combined with raw, which turns off text processing"
            )
        terms = None if glossary is None else Glossary(glossary)
        self.backend, worker_count = (
            open_backend(model, device, config.threads or get_usable_core_count())
            if isinstance(model, str | Path)
            else (model, 1)
        )
        self.beam, self.length_penalty, self.raw = config.beam, config.length_penalty, raw
        self._batcher = create_batcher(self.backend, self.beam, config.batch_size, worker_count)
        self.batch_size = self._batcher.max_rows
        self._pipeline: Pipeline = (
            RawPipeline(self.backend) if raw else TextPipeline(self.backend, self._batcher, terms)
        )

    def translate(self, lines: Iterable[str]) -> list[str]:
        """One translation for each line, in order."""
        return list(self.stream(lines))

    def stream(self, lines: Iterable[str], window: int = WINDOW_LINES) -> Iterator[str]:
        """Translate lazily, reading at most `window` lines ahead."""
        _check_range("window", window, 1, math.inf)
        for texts in split_into_windows(_check_lines(lines), len, window):
            ranked_lines = self._translate_window(texts, 1, is_greedy=self.beam == 1)
            yield from (ranked[0].text for ranked in ranked_lines)

    def nbest(self, lines: Iterable[str], count: int | None = None) -> list[list[Translation]]:
        """The `count` best translations of each line, best first. The default is the beam size."""
        if self._sampling:
            raise InputError("an n-best list cannot be combined with sample")
        count = self.beam if count is None else count
        _check_range(f"n-best count at beam={self.beam}", count, 1, self.beam)
        windows = split_into_windows(_check_lines(lines), len, max(1, WINDOW_LINES // count))
        return [ranked for texts in windows for ranked in self._translate_window(texts, count)]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[PairScore]:
        """The bare model's log-probability of each target, given its source."""
        windows = split_into_windows(_pair_lines(sources, targets), lambda x: sum(map(len, x)))
        return [score for pairs in windows for score in self._score_window(pairs)]

    def attention(self, line: str) -> Attention:
        """The attention weights of the bare model's greedy translation of one unsegmented line."""
        tokenizers = self.backend.tokenizers
        (source,) = tokenizers.source.encode([normalize(text) for text in _check_lines([line])])
        _check_range("sentence's number of tokens", len(source), 1, MAX_UNSEGMENTED_TOKENS)
        (target,) = greedy_search(self.backend, [source])
        return Attention(
            [tokenizers.source.id_to_piece(token) for token in [*source, EOS]],
            [tokenizers.target.id_to_piece(token) for token in [*target, EOS]],
            compute_attention_weights(self.backend, [source], [target])[0],
        )

    def _translate_window(
        self, texts: list[str], count: int, is_greedy: bool = False
    ) -> Iterator[list[Translation]]:
        """Split the texts into segments, translate all segments in batches, and join them again."""
        split_texts = [self._pipeline.split_text(text) for text in texts]
        segments = [part for parts in split_texts for part in parts if isinstance(part, Segment)]
        beams = self._search_segments(segments, count, is_greedy)
        nbest_lists = iter(self._decode_beams(segments, beams))
        for parts in split_texts:
            segment_count = sum(isinstance(part, Segment) for part in parts)
            yield self._join_segments(parts, list(islice(nbest_lists, segment_count)))

    def _search_segments(self, segments: list[Segment], count: int, is_greedy: bool) -> list[Beam]:
        backend, penalty, is_constrained = self.backend, self.length_penalty, not self.raw

        def search_batch(rows: list[int]) -> list[Beam]:
            sources = [segments[row].ids for row in rows]
            if is_greedy:  # it computes no score, and `stream` reads none
                outputs = greedy_search(backend, sources, is_constrained, self._sampling)
                return [[(ids, 0.0)] for ids in outputs]
            return [
                [(ids, log_prob / length**penalty) for ids, log_prob, length in beam[:count]]
                for beam in beam_search(backend, sources, self.beam, penalty, is_constrained)
            ]

        lengths = {row: len(segment.ids) for row, segment in enumerate(segments)}
        beams = self._batcher.map_batches(search_batch, lengths, self.beam)
        return [beams[row] for row in range(len(segments))]

    def _decode_beams(self, segments: list[Segment], beams: list[Beam]) -> list[list[Translation]]:
        outputs = [(x, ids) for x, beam in zip(segments, beams, strict=True) for ids, _ in beam]
        texts = iter(self._pipeline.decode_outputs(outputs))
        return [[Translation(next(texts), score) for _, score in beam] for beam in beams]

    def _join_segments(
        self, parts: list[str | Segment], nbest_lists: list[list[Translation]]
    ) -> list[Translation]:
        """The n-th translation of a line joins the n-th translation of each of its segments."""
        if not nbest_lists:  # the line is copied
            return [Translation(self._pipeline.join_parts(list(map(str, parts))), 0.0)]
        translations = []
        for choices in zip(*nbest_lists, strict=False):
            texts = (choice.text for choice in choices)
            line = self._pipeline.join_parts(
                [x if isinstance(x, str) else next(texts) for x in parts]
            )
            translations.append(Translation(line, sum(x.score for x in choices) / len(choices)))
        return translations

    def _score_window(self, pairs: list[tuple[str, str]]) -> list[PairScore]:
        tokenizers = self.backend.tokenizers
        source_ids = tokenizers.source.encode([normalize(source) for source, _ in pairs])
        target_ids = tokenizers.target.encode([normalize(target) for _, target in pairs])
        lengths = [max(map(len, pair)) for pair in zip(source_ids, target_ids, strict=True)]

        def score_batch(rows: list[int]) -> list[float]:
            batch = [source_ids[row] for row in rows], [target_ids[row] for row in rows]
            return compute_token_log_probs(self.backend, *batch).sum(1).tolist()

        # A pair over the limit scores -inf, so that it does not abort a corpus filtering job.
        scorable = {row: n for row, n in enumerate(lengths) if n <= MAX_UNSEGMENTED_TOKENS}
        totals = self._batcher.map_batches(score_batch, scorable)
        return [
            PairScore(totals.get(row, -np.inf), len(ids) + 1) for row, ids in enumerate(target_ids)
        ]


def _create_sampling_config(
    sample: bool, beam: int, **options: float | None
) -> SamplingConfig | None:
    values = {name: value for name, value in options.items() if value is not None}
    if values and not sample:
        raise InputError(f"{next(iter(values))} has no effect without sample")
    if sample and beam > 1:
        raise InputError(f"sample cannot be combined with a beam of {beam}")
    return SamplingConfig(**convert_fields(SamplingConfig, values)) if sample else None


def _check_lines(lines: Iterable[str]) -> Iterator[str]:
    if isinstance(lines, str):
        raise TypeError("expected an iterable of lines, such as a list, and got one string")
    for line_number, line in enumerate(lines, 1):
        check_line_length(line, f"line {line_number}")
        yield line


def _pair_lines(sources: Iterable[str], targets: Iterable[str]) -> Iterator[tuple[str, str]]:
    source_count = target_count = 0
    for source, target in zip_longest(_check_lines(sources), _check_lines(targets)):
        source_count += source is not None
        target_count += target is not None
        if source_count == target_count:
            yield source, target
    if source_count != target_count:
        raise InputError(f"{source_count:,} sources, but {target_count:,} targets")


def _check_range(name: str, value: float, minimum: float, maximum: float) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"the {name} must be from {minimum:,} to {maximum:,}, not {value}")
