"""`Translator`: the public interface, which checks its arguments and schedules the work."""

import math
from collections.abc import Iterable, Iterator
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
from mt_dist.inference.batching import WINDOW_LINES
from mt_dist.inference.models import open_backend
from mt_dist.inference.pipelines import Translation
from mt_dist.inference.scheduler import WindowScheduler
from mt_dist.inference.search.forced_decoding import compute_attention_weights
from mt_dist.inference.search.greedy import greedy_search
from mt_dist.inference.window_translator import (
    MAX_UNSEGMENTED_TOKENS,
    PairScore,
    TranslationSettings,
    WindowTranslator,
)
from mt_dist.text.details import DetailedTranslation
from mt_dist.text.glossary import Glossary, GlossarySource
from mt_dist.text.lines import check_line_length
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import EOS
from mt_dist.text.units import TextUnit

TRANSLATION_VERSION = 3  # for caches: increment it when a model's default translations change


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
        self.backend, thread_count = (
            open_backend(model, device, config.threads or get_usable_core_count())
            if isinstance(model, str | Path)
            else (model, 1)
        )
        self.beam, self.length_penalty, self.raw = config.beam, config.length_penalty, raw
        settings = TranslationSettings(
            beam=config.beam,
            length_penalty=config.length_penalty,
            batch_size=config.batch_size,
            thread_count=thread_count,
            raw=raw,
            sampling=self._sampling,
            glossaries=self._load_glossaries(glossary),
        )
        self._scheduler = WindowScheduler(self.backend, settings)
        self.batch_size = self._scheduler.threaded_translator.batcher.max_rows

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
        method = partial(WindowTranslator.translate, glossaries=self._load_glossaries(glossary))
        yield from self._scheduler.map_items(method, _check_lines(lines), len, window)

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
        glossaries = self._load_glossaries(glossary)
        method = partial(WindowTranslator.nbest, glossaries=glossaries, count=count)
        window = max(1, WINDOW_LINES // count)
        return list(self._scheduler.map_items(method, _check_lines(lines), len, window))

    def translate_detailed(
        self, lines: Iterable[str], *, glossary: GlossarySource | None = None
    ) -> list[DetailedTranslation]:
        """The result of `translate` for each line, with its alignment, confidence and warnings."""
        self._reject_raw("a detailed result")
        glossaries = self._load_glossaries(glossary)
        method = partial(WindowTranslator.translate_detailed, glossaries=glossaries)
        return list(self._scheduler.map_items(method, _check_lines(lines), len))

    def translate_units(
        self, units: Iterable[TextUnit], *, glossary: GlossarySource | None = None
    ) -> list[TextUnit]:
        """One translation for each unit, in order. `mt_dist.text.units` states the guarantees."""
        self._reject_raw("a document")
        glossaries = self._load_glossaries(glossary)
        method = partial(WindowTranslator.translate_units, glossaries=glossaries)
        return list(self._scheduler.map_items(method, _check_units(units), lambda x: len(x.text)))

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
        pairs = _pair_lines(sources, targets)
        return list(
            self._scheduler.map_items(WindowTranslator.score, pairs, lambda x: sum(map(len, x)))
        )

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

    def _reject_raw(self, feature: str) -> None:
        if self.raw:
            raise InputError(
                f"{feature} cannot be combined with raw, which turns off text processing"
            )

    def _load_glossaries(self, glossary: GlossarySource | None) -> list[Glossary]:
        if glossary is None:
            return []
        self._reject_raw("a glossary")
        if isinstance(glossary, Glossary):
            return [glossary]
        return [Glossary(glossary, self.backend.languages)]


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
