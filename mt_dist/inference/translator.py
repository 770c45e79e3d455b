"""`Translator`: text processing and batching around the search."""

import math
from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import zip_longest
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
from mt_dist.inference.pipelines import (
    Beam,
    Output,
    Search,
    TextPipeline,
    Translation,
    translate_raw,
)
from mt_dist.inference.search.attention_recorder import AttentionRecorder
from mt_dist.inference.search.beam import beam_search
from mt_dist.inference.search.forced_decoding import (
    compute_attention_weights,
    compute_token_log_probs,
)
from mt_dist.inference.search.greedy import greedy_search
from mt_dist.text.details import DetailedTranslation
from mt_dist.text.glossary import Glossary, GlossarySource
from mt_dist.text.lines import check_line_length
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import EOS
from mt_dist.text.units import TextUnit

TRANSLATION_VERSION = 3  # for caches: increment it when a model's default translations change
MAX_UNSEGMENTED_TOKENS = 2048  # for scoring and attention, which cannot segment a line


class PairScore(NamedTuple):
    log_probability: float  # of the target sentence, in nats
    tokens: int  # the target length, with EOS


class Attention(NamedTuple):
    source: list[str]
    target: list[str]
    weights: np.ndarray  # [target, source]


class Translator:
    """Translates with a bundle (onnxruntime) or a run (PyTorch). Thread-safe.

    `glossary` maps terms to their translations, or names a TSV or CSV file that does. A method's
    own `glossary` adds to it, and has priority. `raw=True` turns off all text processing but
    normalization. `sample=True` draws each token at random, as `top_k`, `temperature` and `seed`
    specify.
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
        self.backend, worker_count = (
            open_backend(model, device, config.threads or get_usable_core_count())
            if isinstance(model, str | Path)
            else (model, 1)
        )
        self.beam, self.length_penalty, self.raw = config.beam, config.length_penalty, raw
        self._batcher = create_batcher(self.backend, self.beam, config.batch_size, worker_count)
        self.batch_size = self._batcher.max_rows
        self._glossaries: list[Glossary] = []
        self._glossaries = self._list_glossaries(glossary)
        self._pipeline = None if raw else TextPipeline(self.backend, self._batcher)

    def translate(
        self, lines: Iterable[str], *, glossary: GlossarySource | None = None
    ) -> list[str]:
        """One translation for each line, in order."""
        return list(self.stream(lines, glossary=glossary))

    def stream(
        self,
        lines: Iterable[str],
        window: int = WINDOW_LINES,
        *,
        glossary: GlossarySource | None = None,
    ) -> Iterator[str]:
        """Translate lazily, reading at most `window` lines ahead."""
        _check_range("window", window, 1, math.inf)
        glossaries = self._list_glossaries(glossary)
        for texts in split_into_windows(_check_lines(lines), len, window):
            yield from (x[0].text for x in self._translate_window(texts, self._search, glossaries))

    def nbest(
        self,
        lines: Iterable[str],
        count: int | None = None,
        *,
        glossary: GlossarySource | None = None,
    ) -> list[list[Translation]]:
        """The `count` best translations of each line, best first. The default is the beam size."""
        if self._sampling:
            raise InputError("an n-best list cannot be combined with sample")
        count = self.beam if count is None else count
        _check_range(f"n-best count at beam={self.beam}", count, 1, self.beam)
        search, glossaries = partial(self._search, count=count), self._list_glossaries(glossary)
        windows = split_into_windows(_check_lines(lines), len, max(1, WINDOW_LINES // count))
        return [x for texts in windows for x in self._translate_window(texts, search, glossaries)]

    def translate_detailed(
        self, lines: Iterable[str], *, glossary: GlossarySource | None = None
    ) -> list[DetailedTranslation]:
        """The result of `translate` for each line, with its alignment, confidence and warnings."""
        translate = self._get_pipeline("a detailed result").translate_detailed
        glossaries = self._list_glossaries(glossary)
        windows = split_into_windows(_check_lines(lines), len)
        return [x for texts in windows for x in translate(texts, self._search, glossaries)]

    def translate_units(
        self, units: Iterable[TextUnit], *, glossary: GlossarySource | None = None
    ) -> list[TextUnit]:
        """One translation for each unit, in order. `mt_dist.text.units` states the guarantees."""
        translate = self._get_pipeline("a document").translate_units
        glossaries = self._list_glossaries(glossary)
        windows = split_into_windows(_check_units(units), lambda unit: len(unit.text))
        return [x for window in windows for x in translate(window, self._search, glossaries)]

    def translate_document[Content: (str, bytes)](
        self, content: Content, format: str, *, glossary: GlossarySource | None = None
    ) -> Content:
        """Translate a whole document, given as text or as the bytes of its file.

        `format` is a key of `mt_dist.documents.FORMATS`, such as `html` or `docx`.
        """
        from mt_dist.documents import translate_document  # plain text does not need it

        translate_units = partial(self.translate_units, glossary=glossary)
        return translate_document(content, format, self.backend.languages, translate_units)

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[PairScore]:
        """The log-probability of each target given its source, without pre- and postprocessing."""
        windows = split_into_windows(_pair_lines(sources, targets), lambda x: sum(map(len, x)))
        return [score for pairs in windows for score in self._score_window(pairs)]

    def attention(self, line: str) -> Attention:
        """The attention of the greedy translation of one line, without pre- and postprocessing."""
        tokenizers = self.backend.tokenizers
        (source,) = tokenizers.source.encode([normalize(text) for text in _check_lines([line])])
        _check_range("sentence's number of tokens", len(source), 1, MAX_UNSEGMENTED_TOKENS)
        (target,) = greedy_search(self.backend, [source])
        return Attention(
            [tokenizers.source.id_to_piece(token) for token in [*source, EOS]],
            [tokenizers.target.id_to_piece(token) for token in [*target, EOS]],
            compute_attention_weights(self.backend, [source], [target])[0],
        )

    def _get_pipeline(self, feature: str) -> TextPipeline:
        if self._pipeline is None:
            raise _build_raw_error(feature)
        return self._pipeline

    def _list_glossaries(self, glossary: GlossarySource | None) -> list[Glossary]:
        """`glossary`, and then the constructor's."""
        if glossary is None:
            return self._glossaries
        if self.raw:
            raise _build_raw_error("a glossary")
        if not isinstance(glossary, Glossary):
            glossary = Glossary(glossary, self.backend.languages)
        return [glossary, *self._glossaries]

    def _translate_window(
        self, lines: list[str], search: Search, glossaries: list[Glossary]
    ) -> list[list[Translation]]:
        if self._pipeline is None:
            return translate_raw(lines, self.backend, search)
        return self._pipeline.translate_lines(lines, search, glossaries)

    def _search(
        self,
        sources: list[list[int]],
        attention_rows: Container[int] = (),
        count: int | None = None,
    ) -> list[Beam]:
        """The `count` best outputs of each source. Without `count`, one with an arbitrary score."""
        backend, penalty, is_constrained = self.backend, self.length_penalty, not self.raw

        def search_greedily(rows: list[int]) -> list[Beam]:
            batch, is_recorded = [sources[x] for x in rows], [x in attention_rows for x in rows]
            recorder = AttentionRecorder(is_recorded) if any(is_recorded) else None
            outputs = greedy_search(backend, batch, is_constrained, self._sampling, recorder)
            return [
                [Output(ids, 0.0, recorder.get_weights(index, source, ids) if recorder else None)]
                for index, (source, ids) in enumerate(zip(batch, outputs, strict=True))
            ]

        def search_beams(rows: list[int]) -> list[Beam]:
            batch = [sources[row] for row in rows]
            return [
                [
                    Output(ids, log_prob / length**penalty)
                    for ids, log_prob, length in x[: count or 1]
                ]
                for x in beam_search(backend, batch, self.beam, penalty, is_constrained)
            ]

        search_batch = search_greedily if count is None and self.beam == 1 else search_beams
        lengths = dict(enumerate(map(len, sources)))
        beams = self._batcher.map_batches(search_batch, lengths, self.beam)
        return [beams[row] for row in range(len(sources))]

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


def _check_units(units: Iterable[TextUnit]) -> Iterator[TextUnit]:
    for number, unit in enumerate(units, 1):
        check_line_length(unit.text, f"text unit {number}")
        yield unit


def _build_raw_error(feature: str) -> InputError:
    return InputError(f"{feature} cannot be combined with raw, which turns off text processing")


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
