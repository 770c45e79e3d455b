"""Translate or score one window of lines in this process: text processing, batching and search."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mt_dist.config.decoding import SamplingConfig
from mt_dist.inference.backends.base import Backend
from mt_dist.inference.batching import create_batcher
from mt_dist.inference.pipelines import Beam, Output, TextPipeline, Translation, translate_raw
from mt_dist.inference.search.attention_recorder import AttentionRecorder
from mt_dist.inference.search.beam import beam_search
from mt_dist.inference.search.forced_decoding import compute_token_log_probs
from mt_dist.inference.search.greedy import greedy_search
from mt_dist.text.details import DetailedTranslation
from mt_dist.text.glossary import Glossary
from mt_dist.text.normalize import normalize
from mt_dist.text.units import TextUnit

MAX_UNSEGMENTED_TOKENS = 2048  # for scoring and attention, which cannot segment a line


class PairScore(NamedTuple):
    log_probability: float  # of the target sentence, in nats
    tokens: int  # the target length, with EOS


@dataclass(frozen=True)
class TranslationSettings:
    beam: int
    length_penalty: float
    batch_size: int | None
    thread_count: int
    raw: bool
    sampling: SamplingConfig | None
    glossaries: list[Glossary]  # those of a call have priority


class WindowTranslator:
    """The methods of `Translator`, for checked arguments. A worker process has its own instance."""

    def __init__(self, backend: Backend, settings: TranslationSettings) -> None:
        self._backend, self._settings = backend, settings
        self.batcher = create_batcher(
            backend, settings.beam, settings.batch_size, settings.thread_count
        )
        if not settings.raw:
            self.pipeline = TextPipeline(backend, self.batcher)

    def translate(self, lines: list[str], glossaries: list[Glossary]) -> list[str]:
        return [ranked[0].text for ranked in self.nbest(lines, glossaries, count=None)]

    def nbest(
        self, lines: list[str], glossaries: list[Glossary], count: int | None
    ) -> list[list[Translation]]:
        search = partial(self.search, count=count)
        if self._settings.raw:
            return translate_raw(lines, self._backend, search)
        return self.pipeline.translate_lines(lines, search, glossaries + self._settings.glossaries)

    def translate_detailed(
        self, lines: list[str], glossaries: list[Glossary]
    ) -> list[DetailedTranslation]:
        all_glossaries = glossaries + self._settings.glossaries
        return self.pipeline.translate_detailed(lines, self.search, all_glossaries)

    def translate_units(self, units: list[TextUnit], glossaries: list[Glossary]) -> list[TextUnit]:
        all_glossaries = glossaries + self._settings.glossaries
        return self.pipeline.translate_units(units, self.search, all_glossaries)

    def score(self, pairs: list[tuple[str, str]]) -> list[PairScore]:
        tokenizers = self._backend.tokenizers
        source_ids = tokenizers.source.encode([normalize(source) for source, _ in pairs])
        target_ids = tokenizers.target.encode([normalize(target) for _, target in pairs])
        lengths = [max(map(len, pair)) for pair in zip(source_ids, target_ids, strict=True)]

        def score_batch(rows: list[int]) -> list[float]:
            batch = [source_ids[row] for row in rows], [target_ids[row] for row in rows]
            return compute_token_log_probs(self._backend, *batch).sum(1).tolist()

        # A pair over the limit scores -inf, so that it does not abort a corpus filtering job.
        scorable = {row: n for row, n in enumerate(lengths) if n <= MAX_UNSEGMENTED_TOKENS}
        totals = self.batcher.map_batches(score_batch, scorable)
        return [
            PairScore(totals.get(row, -np.inf), len(ids) + 1) for row, ids in enumerate(target_ids)
        ]

    def search(
        self,
        sources: list[list[int]],
        attention_rows: Container[int] = (),
        count: int | None = None,
    ) -> list[Beam]:
        """The `count` best outputs of each source. Without `count`, one with an arbitrary score."""
        backend, settings = self._backend, self._settings
        beam, penalty, is_constrained = settings.beam, settings.length_penalty, not settings.raw

        def search_greedily(rows: list[int]) -> list[Beam]:
            batch, is_recorded = [sources[x] for x in rows], [x in attention_rows for x in rows]
            recorder = AttentionRecorder(is_recorded) if any(is_recorded) else None
            outputs = greedy_search(backend, batch, is_constrained, settings.sampling, recorder)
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
                for x in beam_search(backend, batch, beam, penalty, is_constrained)
            ]

        search_batch = search_greedily if count is None and beam == 1 else search_beams
        lengths = dict(enumerate(map(len, sources)))
        beams = self.batcher.map_batches(search_batch, lengths, beam)
        return [beams[row] for row in range(len(sources))]
