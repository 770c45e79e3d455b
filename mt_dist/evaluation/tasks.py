"""An evaluation task: one system on one test set, with its translations and scores cached."""

import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import sacrebleu

from mt_dist.config.encoding import UTF8, Encoding
from mt_dist.config.evaluation import EvaluationJob
from mt_dist.config.validation import expand_path
from mt_dist.environment import get_cache_directory
from mt_dist.errors import InputError
from mt_dist.evaluation.metrics import Scorer, normalize_for_scoring
from mt_dist.evaluation.test_sets import TestSet, read_hypotheses
from mt_dist.inference.models import compute_model_digest, pin_model
from mt_dist.inference.translator import TRANSLATION_VERSION, Translator
from mt_dist.storage.cache import EVALUATIONS
from mt_dist.storage.files import compute_cache_key, read_json, write_atomically, write_json
from mt_dist.version import __version__

TEST_SET_PLACEHOLDER = "{test_set}"


def is_hypothesis_file(system: str) -> bool:
    """Whether `system` names a file of translations instead of a model."""
    path = expand_path(system)
    return TEST_SET_PLACEHOLDER in system or (path.is_file() and path.suffix != ".safetensors")


def _is_valid_json(path: Path) -> bool:
    """A truncated cache file is a cache miss."""
    try:
        read_json(path)
    except (InputError, FileNotFoundError):
        return False
    return True


class _CachedScore(NamedTuple):
    path: Path
    compute: Callable[[], Any]

    def get_or_compute(self) -> Any:
        if not _is_valid_json(self.path):
            write_json(self.path, self.compute())
        return read_json(self.path)


class EvaluationTask:
    def __init__(self, system: str, test_set: TestSet, language: str, job: EvaluationJob) -> None:
        self.system, self.test_set, self.language, self.job = system, test_set, language, job
        self._scorer = Scorer(test_set, language, job)
        self._cache_directory = get_cache_directory(job.cache_dir) / EVALUATIONS

    @cached_property
    def pinned_model(self) -> str:
        """Resolved once, so that the cache key and the translations come from one Hub commit."""
        return pin_model(self.system)

    @cached_property
    def hypothesis_path(self) -> Path:
        """The user's hypothesis file, or the cache file for the model's translations."""
        if is_hypothesis_file(self.system):
            return expand_path(self._format_hypothesis_name())
        search = [self.job.beam, self.job.length_penalty] if self.job.beam > 1 else []
        model_digest = compute_model_digest(self.pinned_model)
        device_types = sorted({device.partition(":")[0] for device in self.job.device})
        options = search, self.job.raw, device_types, TRANSLATION_VERSION
        key = compute_cache_key(__version__, model_digest, self.test_set.sources, options)
        return self._cache_directory / f"translations-{key}.txt"

    @cached_property
    def hypotheses(self) -> list[str]:
        encoding = Encoding(self.job.encoding) if is_hypothesis_file(self.system) else UTF8
        return normalize_for_scoring(read_hypotheses(self.hypothesis_path, encoding, self.test_set))

    @property
    def input_paths(self) -> list[Path]:
        hypothesis_paths = [self.hypothesis_path] if is_hypothesis_file(self.system) else []
        return self.test_set.files + hypothesis_paths

    def is_translated(self) -> bool:
        if is_hypothesis_file(self.system):
            return True
        path = self.hypothesis_path
        return (
            _is_valid_json(path.with_suffix(".json"))
            and path.exists()
            and path.read_bytes().count(b"\n") == len(self.test_set.sources)
        )

    def is_cached(self) -> bool:
        return self.is_translated() and all(
            _is_valid_json(score.path) for score in self._list_scores()
        )

    def run(self, device: str | None, thread_count: int) -> None:
        """Compute the translations and scores that are not cached."""
        if not self.is_translated():
            self._translate(device, thread_count)
        for score in self._list_scores():
            score.get_or_compute()

    def get_or_compute_scores(self) -> dict[str, Any]:
        """The fields of `results.Scores`, except for the comparison with a baseline."""
        scores = {
            "model": self.system,
            "test_set": self.test_set.name,
            "sentences": len(self.hypotheses),
            "translations": self._format_hypothesis_name(),
        }
        for score in self._list_corpus_scores():
            scores |= score.get_or_compute()
        if not is_hypothesis_file(self.system):
            scores |= read_json(self.hypothesis_path.with_suffix(".json"))
        return scores

    def get_p_values(self, baseline: Self) -> dict[str, float]:
        compute = self._scorer.compute_p_values
        return self._create_cached_score(
            "significance", compute, baseline.hypotheses
        ).get_or_compute()

    def get_sentence_scores(self) -> list[float]:
        return self._create_sentence_scores().get_or_compute()

    def _format_hypothesis_name(self) -> str:
        """Reports get shared, so the name has no directory that the user did not give."""
        if is_hypothesis_file(self.system):
            return self.system.replace(TEST_SET_PLACEHOLDER, self.test_set.name)
        return str(Path(self.job.cache_dir or "", EVALUATIONS, self.hypothesis_path.name))

    def _translate(self, device: str | None, thread_count: int) -> None:
        translator = Translator(
            self.pinned_model,
            beam=self.job.beam,
            length_penalty=self.job.length_penalty,
            batch_size=self.job.batch_size,
            threads=thread_count,
            device=device,
            raw=self.job.raw,
        )
        start = time.perf_counter()
        lines = translator.translate(self.test_set.sources)
        speed = len(lines) / (time.perf_counter() - start)
        timing = {"sentences_per_second": speed, "threads": thread_count}
        write_json(self.hypothesis_path.with_suffix(".json"), timing)
        write_atomically(self.hypothesis_path, "".join(f"{line}\n" for line in lines))

    def _list_scores(self) -> list[_CachedScore]:
        """All scores that the job needs. Only the HTML report uses sentence scores."""
        sentence_scores = [self._create_sentence_scores()] if self.job.html else []
        return self._list_corpus_scores() + sentence_scores

    def _list_corpus_scores(self) -> list[_CachedScore]:
        scorer = self._scorer
        scores = [
            self._create_cached_score("corpus", scorer.compute_corpus_scores, self.job.confidence)
        ]
        if self.job.tutorial_score:
            scores.append(self._create_cached_score("tutorial", scorer.compute_mean_tutorial_score))
        return scores

    def _create_sentence_scores(self) -> _CachedScore:
        return self._create_cached_score("sentences", self._scorer.compute_sentence_scores)

    def _create_cached_score(
        self, name: str, compute: Callable[..., Any], *arguments: Any
    ) -> _CachedScore:
        """`name` starts the file name, and must match `[a-z]+` for `cache clear` to find it."""
        texts = self.test_set.sources, self.test_set.references, self.hypotheses
        options = (
            __version__,
            sacrebleu.__version__,
            self._scorer.tokenizer,
            self._scorer.is_unspaced,
            self.job.lowercase,
            self.job.ter,
        )
        path = self._cache_directory / f"{name}-{compute_cache_key(texts, options, arguments)}.json"
        return _CachedScore(path, lambda: compute(self.hypotheses, *arguments))
