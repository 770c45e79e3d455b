"""The export check: compare a bundle's log-probabilities and translations with PyTorch's."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from mt_dist.errors import CheckFailedError
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.export.bleu_margin import compute_bleu_margin
from mt_dist.inference.backends.base import Backend
from mt_dist.inference.backends.onnx_backend import OnnxBackend
from mt_dist.inference.translator import Translator
from mt_dist.storage import bundle
from mt_dist.storage.bundle import CheckResult
from mt_dist.storage.run import Run
from mt_dist.text.special_tokens import UNK

SHAPES = [(1, 1), (1, 200), (3, 17), (8, 200), (64, 40)]  # batch size, maximum source length
BEAM_SIZE = 2
STEP_COUNT = 4

_GRAPH_ERRORS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.RuntimeException,
)


@dataclass(frozen=True)
class Tolerances:
    max_log_prob_error: float  # the mean over the steps of one shape, in nats
    max_bleu_drop: float
    max_bleu_gain: float
    min_exact_match_rate: float  # of lines, against PyTorch
    min_batch_invariance_rate: float = 0.995  # of lines, between batch sizes 1 and 64


FP32_TOLERANCES = Tolerances(
    max_log_prob_error=1e-3, max_bleu_drop=0.05, max_bleu_gain=0.05, min_exact_match_rate=0.995
)
INT8_TOLERANCES = Tolerances(
    max_log_prob_error=0.5, max_bleu_drop=0.3, max_bleu_gain=100, min_exact_match_rate=0
)


def verify_bundle(directory: Path, reference_backend: Backend, run: Run) -> CheckResult:
    """Raise CheckFailedError unless the bundle matches `reference_backend` within tolerance."""
    manifest = bundle.read_manifest(directory)
    if manifest.run_id != run.run_id:
        raise CheckFailedError(f"{directory} was exported from another run than {run.directory}")
    tolerances = INT8_TOLERANCES if manifest.precision == "int8" else FP32_TOLERANCES
    try:
        for graph in bundle.ENCODER, bundle.DECODER_STEP:
            onnx.checker.check_model(directory / graph, full_check=True)
        backend = OnnxBackend(directory)
        log_prob_error = compare_log_probs(reference_backend, backend, tolerances)
    except _GRAPH_ERRORS as error:
        raise CheckFailedError(f"a graph is not valid: {error}") from error

    sources, references = run.read_valid_texts()
    expected = Translator(reference_backend, batch_size=64, raw=True).translate(sources)
    batched, unbatched = (
        Translator(backend, batch_size=n, raw=True).translate(sources) for n in (64, 1)
    )
    pytorch_bleu, onnx_bleu = (
        compute_corpus_bleu(lines, references, run.config.data.target, run.config.data.lowercased)
        for lines in (expected, batched)
    )
    result = CheckResult(
        log_prob_error=log_prob_error,
        sentence_count=len(sources),
        pytorch_bleu=pytorch_bleu.score,
        onnx_bleu=onnx_bleu.score,
        signature=onnx_bleu.signature,
        exact_match_rate=_compute_match_rate(expected, batched),
        batch_invariance_rate=_compute_match_rate(unbatched, batched),
    )
    if manifest.precision == "int8":
        data = run.config.data
        margin = compute_bleu_margin(expected, batched, references, data.target, data.lowercased)
        tolerances = replace(tolerances, max_bleu_drop=tolerances.max_bleu_drop + margin)
    _check_translations(result, tolerances)
    return result


def compare_log_probs(
    reference_backend: Backend, backend: Backend, tolerances: Tolerances
) -> float:
    """The maximum log-probability error over SHAPES, on random tokens in ragged batches."""
    rng = np.random.default_rng(0)
    tokenizers, max_error = reference_backend.tokenizers, 0.0
    for batch_size, max_length in SHAPES:
        lengths = [max_length, *rng.integers(1, max_length + 1, batch_size - 1)]
        sources = [rng.integers(UNK, len(tokenizers.source), length).tolist() for length in lengths]
        tokens = rng.integers(UNK, len(tokenizers.target), (STEP_COUNT, batch_size, BEAM_SIZE))
        expected = _compute_log_probs(reference_backend, sources, tokens)
        actual = _compute_log_probs(backend, sources, tokens)
        # Weighted by probability, because an error on an unlikely token cannot change the search.
        error = float((np.exp(expected) * np.abs(expected - actual)).sum(-1).mean())
        if not error <= tolerances.max_log_prob_error:  # also true for NaN
            raise CheckFailedError(
                f"log-probabilities differ from PyTorch's by {error:.2g}, over the limit of "
                f"{tolerances.max_log_prob_error:g}, at batch size {batch_size} and length "
                f"{max_length}"
            )
        max_error = max(max_error, error)
    return max_error


def _check_translations(result: CheckResult, tolerances: Tolerances) -> None:
    bleu_change = result.onnx_bleu - result.pytorch_bleu
    min_match, min_invariance = (
        tolerances.min_exact_match_rate,
        tolerances.min_batch_invariance_rate,
    )
    max_drop, max_gain = tolerances.max_bleu_drop, tolerances.max_bleu_gain
    conditions = {
        f"BLEU fell too far (over {max_drop:.3g})": -bleu_change > max_drop,
        f"BLEU rose by over {max_gain:g}": bleu_change > max_gain,
        f"under {min_match:.1%} of lines match PyTorch's": result.exact_match_rate < min_match,
        f"under {min_invariance:.1%} of lines are batch-invariant": (
            result.batch_invariance_rate < min_invariance
        ),
    }
    if reasons := [reason for reason, failed in conditions.items() if failed]:
        raise CheckFailedError(f"{' and '.join(reasons)}. {result.format_summary()}")


def _compute_log_probs(
    backend: Backend, sources: list[list[int]], tokens: np.ndarray
) -> np.ndarray:
    """tokens [steps, batch_size, beam_size] -> [steps, batch_size, beam_size, candidates]"""
    state = backend.encode(sources, shortlist=False)
    state.reorder_beams(np.zeros(tokens.shape[1:], int))
    indices = np.tile(np.arange(len(state.candidates)), (*tokens.shape[1:], 1))
    return np.stack([backend.step(state, ids).gather_log_probs(indices) for ids in tokens])


def _compute_match_rate(expected: list[str], actual: list[str]) -> float:
    return sum(a == b for a, b in zip(expected, actual, strict=True)) / len(expected)
