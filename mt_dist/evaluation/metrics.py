"""sacreBLEU's metrics: corpus and sentence scores, confidence intervals and significance."""

import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sacrebleu import metrics
from sacrebleu.significance import PairedTest

from mt_dist.config.evaluation import EvaluationJob
from mt_dist.errors import InputError
from mt_dist.evaluation.bleu_tokenizers import UNSPACED_TOKENIZERS, choose_tokenizer
from mt_dist.evaluation.test_sets import TestSet
from mt_dist.evaluation.tutorial_score import compute_tutorial_score
from mt_dist.text.lines import batch_by_size

BLOCK_LINES = 256
BLOCK_CHARACTERS = 200_000
BOOTSTRAP_RESAMPLES = 1000
# By the maximum source length in words
LENGTH_BUCKETS = {10: "1-10", 20: "11-20", 30: "21-30", 45: "31-45", float("inf"): "46+"}


class BleuScore(NamedTuple):
    score: float
    signature: str


class _BlockwiseMetric(metrics.base.Metric):
    """Bounds the memory: sacreBLEU first counts all reference n-grams, 50 kB per line for chrF."""

    def _extract_corpus_statistics(
        self, hypotheses: list[str], references: list[list[str]]
    ) -> list:
        statistics = []
        rows = zip(hypotheses, *references, strict=True)
        for block in batch_by_size(rows, _count_characters, BLOCK_LINES, BLOCK_CHARACTERS):
            block_hypotheses, *block_references = zip(*block, strict=True)
            statistics += super()._extract_corpus_statistics(block_hypotheses, block_references)
        return statistics


class BLEU(_BlockwiseMetric, metrics.BLEU): ...


class CHRF(_BlockwiseMetric, metrics.CHRF): ...


def _count_characters(lines: Sequence[str]) -> int:
    return sum(map(len, lines))


def normalize_for_scoring(lines: Sequence[str]) -> list[str]:
    """Apply NFC and strip trailing whitespace. References are otherwise unmodified."""
    return [unicodedata.normalize("NFC", line).rstrip() for line in lines]


def _build_bleu(tokenizer: str, lowercase: bool) -> BLEU:
    try:
        # `force` only silences a warning about output that looks tokenized.
        return BLEU(lowercase, force=True, tokenize=tokenizer)
    except (ImportError, RuntimeError, OSError) as error:
        reason = " ".join(str(error).split())
        if tokenizer.endswith("-mecab"):
            reason = f'install it with pip install "sacrebleu[{tokenizer.removesuffix("-mecab")}]"'
        raise InputError(f"BLEU needs the tokenizer {tokenizer}: {reason}") from error


class BleuScorer:
    """The BLEU set-up that validation, the export check and evaluation share."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        language: str,
        lowercase: bool = False,
        tokenizer: str | None = None,
    ) -> None:
        self._references = [normalize_for_scoring(lines) for lines in references]
        default_tokenizer = choose_tokenizer(language, self._references[0])
        self.tokenizer = tokenizer or default_tokenizer
        self.is_unspaced = default_tokenizer in UNSPACED_TOKENIZERS
        self._bleu = _build_bleu(self.tokenizer, lowercase)

    def compute_bleu(self, hypotheses: Sequence[str]) -> BleuScore:
        bleu = self._bleu.corpus_score(normalize_for_scoring(hypotheses), self._references)
        return BleuScore(bleu.score, str(self._bleu.get_signature()))

    def compute_resampled_bleu(self, hypotheses: Sequence[str], draws: np.ndarray) -> np.ndarray:
        """draws [resamples, sentences], how often each sentence is drawn -> BLEU [resamples]"""
        lines = normalize_for_scoring(hypotheses)
        totals = draws @ np.array(self._bleu._extract_corpus_statistics(lines, self._references))
        return np.array([self._bleu._compute_score_from_stats(x).score for x in totals.tolist()])


def check_bleu_available(language: str) -> None:
    """Raise an InputError if BLEU in `language` needs a package that is not installed."""
    BleuScorer([[]], language)


def compute_corpus_bleu(
    hypotheses: Sequence[str], references: Sequence[str], language: str, lowercase: bool
) -> BleuScore:
    if len(hypotheses) != len(references):
        raise InputError(f"{len(hypotheses):,} translations, but {len(references):,} references")
    return BleuScorer([references], language, lowercase).compute_bleu(hypotheses)


class Scorer(BleuScorer):
    """Scores hypotheses on one test set. The returned keys are fields of `results.Scores`."""

    def __init__(self, test_set: TestSet, language: str, job: EvaluationJob) -> None:
        super().__init__(test_set.references, language, job.lowercase, job.tokenize)
        self._sources = test_set.sources
        self._metrics: dict[str, Any] = {"bleu": self._bleu, "chrf": CHRF(lowercase=job.lowercase)}
        # TER has its own tokenizer, which splits Asian scripts only together with `normalized`.
        if job.ter:
            self._metrics["ter"] = metrics.TER(self.is_unspaced, asian_support=self.is_unspaced)

    def compute_corpus_scores(self, hypotheses: list[str], confidence: bool) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        resample_count = BOOTSTRAP_RESAMPLES if confidence else 1
        for name, metric in self._metrics.items():
            score = metric.corpus_score(hypotheses, self._references, resample_count)
            scores[name] = float(score.score)
            prefix = "" if name == "bleu" else f"{name}_"
            scores[f"{prefix}signature"] = str(metric.get_signature())
            if confidence:
                scores[f"{name}_interval"] = float(score._ci)
            if name == "bleu":
                scores["length_ratio"] = float(score.ratio)
        return scores | {"bleu_by_source_length": self._compute_bleu_by_length(hypotheses)}

    def compute_p_values(self, hypotheses: list[str], baseline: list[str]) -> dict[str, float]:
        """The p-value of each metric's difference, by sacreBLEU's paired bootstrap."""
        systems = [("baseline", baseline), ("system", hypotheses)]
        _, table = PairedTest(systems, self._metrics, self._references, "bs", BOOTSTRAP_RESAMPLES)()
        columns = [results for title, results in table.items() if title != "System"]
        # For equal scores, sacreBLEU reports its smallest p-value instead of 1.
        return {
            f"{name}_p_value": 1.0 if before.score == after.score else float(after.p_value)
            for name, (before, after) in zip(self._metrics, columns, strict=True)
        }

    def compute_mean_tutorial_score(self, hypotheses: list[str]) -> dict[str, float]:
        pairs = zip(hypotheses, self._references[0], strict=True)
        return {"tutorial_score": fmean(compute_tutorial_score(*pair) for pair in pairs)}

    def compute_sentence_scores(self, hypotheses: list[str]) -> list[float]:
        """The chrF of each line, which unlike BLEU is meaningful for a single sentence."""
        return [
            self._metrics["chrf"].sentence_score(hypothesis, references).score
            for hypothesis, *references in zip(hypotheses, *self._references, strict=True)
        ]

    def _compute_bleu_by_length(self, hypotheses: list[str]) -> dict[str, dict[str, float]]:
        buckets = [bisect_left(list(LENGTH_BUCKETS), len(line.split())) for line in self._sources]
        scores = {}
        for index, label in enumerate(LENGTH_BUCKETS.values()):
            if rows := [row for row, bucket in enumerate(buckets) if bucket == index]:
                bleu = self._bleu.corpus_score(
                    [hypotheses[row] for row in rows],
                    [[lines[row] for row in rows] for lines in self._references],
                )
                scores[label] = {"sentences": len(rows), "bleu": bleu.score}
        return scores
