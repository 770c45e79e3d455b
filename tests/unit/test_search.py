import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import (
    MODELS,
    build_random_model,
    build_word_tokenizers,
    compute_batch_loss,
    generate_token_ids,
    pad_batch,
)

from mt_dist.inference.backends.numpy_logits import NumpyLogits
from mt_dist.inference.backends.onnx_backend import OnnxBackend
from mt_dist.inference.backends.torch_backend import TorchBackend, TorchLogits
from mt_dist.inference.models import PRETRAINED_MODELS
from mt_dist.inference.search import beam
from mt_dist.inference.search.beam import beam_search
from mt_dist.inference.search.forced_decoding import compute_token_log_probs
from mt_dist.inference.search.greedy import get_max_output_length, greedy_search
from mt_dist.text.special_tokens import BOS, EOS

DECODERS = pytest.mark.parametrize("name", ["default", "deep-textbook"])


def build_backend(name, vocab_size=30, seed=0, eos_bias=0.0):
    model = build_random_model(MODELS[name], vocab_size, seed=seed)
    model.output_bias.data[EOS] += eos_bias
    model.embedding.table.weight.data *= 0.3  # otherwise a tied model only repeats its input
    return TorchBackend(model, build_word_tokenizers(vocab_size), 100)


@DECODERS
def test_beam_size_1_matches_greedy_and_both_are_batch_invariant(name):
    backend, sources = build_backend(name, eos_bias=0.4), generate_token_ids(20, seed=1)
    greedy = greedy_search(backend, sources)
    assert len({len(output) for output in greedy}) > 1  # so that rows finish at different steps
    assert [hypotheses[0].ids for hypotheses in beam_search(backend, sources, 1, 1.0)] == greedy
    assert [greedy_search(backend, [source])[0] for source in sources] == greedy
    batched = beam_search(backend, sources[:8], 4, 1.0)
    for source, hypotheses in zip(sources, batched, strict=False):
        assert [h.ids for h in beam_search(backend, [source], 4, 1.0)[0]] == [
            h.ids for h in hypotheses
        ]


def test_max_output_length_is_per_sentence():
    backend, sources = build_backend("default", eos_bias=-1e4), [[5], [5] * 9]
    limits = [get_max_output_length(source) for source in sources]
    assert [len(ids) for ids in greedy_search(backend, sources)] == limits
    assert [
        len(hypotheses[0].ids) for hypotheses in beam_search(backend, sources, 3, 1.0)
    ] == limits


@pytest.mark.parametrize("beam_size", [None, 1, 3])
def test_loop_guard_limits_ngram_counts_unless_source_repeats(beam_size):
    backend, sources = build_backend("default", eos_bias=-1e4), [[*range(5, 20)], [5] * 30]

    def search(sources, is_guarded):
        if beam_size is None:
            return greedy_search(backend, sources, is_guarded)
        return [x[0].ids for x in beam_search(backend, sources, beam_size, 1.0, is_guarded)]

    def count_repeats(ids):
        return max(Counter(tuple(ids[i : i + 4]) for i in range(len(ids) - 3)).values())

    guarded = search(sources, True)
    assert count_repeats(guarded[0]) <= 2 < count_repeats(search(sources, False)[0])
    assert count_repeats(guarded[1]) > 2
    assert [search([source], True)[0] for source in sources] == guarded


def test_guard_rejects_end_before_half_of_source_length():
    backend, sources = build_backend("default", eos_bias=20), [[*range(5, 25)], [5, 6, 7]]
    assert greedy_search(backend, sources) == [[], []]
    greedy = greedy_search(backend, sources, True)
    assert [len(ids) for ids in greedy] == [7, 0]
    assert [x[0].ids for x in beam_search(backend, sources, 1, 1.0, True)] == greedy


@DECODERS
@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_wide_beam_matches_exhaustive_search(name, penalty, monkeypatch):
    limit, tokens = 4, [3, 4, 5]
    monkeypatch.setattr(beam, "get_max_output_length", lambda _: limit)
    outputs = [list(ids) for n in range(limit + 1) for ids in itertools.product(tokens, repeat=n)]
    for seed in range(3):
        backend, source = build_backend(name, vocab_size=6, seed=seed), [4, 5, 4]
        # An output that reaches the limit ends there, without EOS.
        totals = compute_token_log_probs(backend, [source] * len(outputs), outputs)[:, :limit].sum(
            1
        )
        scores = totals / np.array([min(len(ids) + 1, limit) for ids in outputs]) ** penalty
        (hypotheses,) = beam_search(backend, [source], len(outputs), penalty)
        assert hypotheses[0].ids == outputs[scores.argmax()]
        assert sorted(h.ids for h in hypotheses) == sorted(outputs)
        np.testing.assert_allclose(
            [h.log_probability / h.length**penalty for h in hypotheses],
            -np.sort(-scores),
            atol=1e-4,
        )


@DECODERS
def test_pair_scores_match_training_loss(name):
    backend = build_backend(name)
    sources, targets = generate_token_ids(5, seed=1), generate_token_ids(5, seed=2)
    loss = compute_batch_loss(backend.model, *pad_batch(sources, targets)).nll.item()
    assert -compute_token_log_probs(backend, sources, targets).sum() == pytest.approx(
        loss, rel=1e-5
    )


@pytest.mark.parametrize("count", [1, 3, 9])
def test_torch_logits_match_numpy_logits(count):
    values = torch.randn(4, 2, 7, generator=torch.Generator().manual_seed(0))
    indices = np.random.default_rng(0).integers(7, size=(4, 2, 3))
    actual, expected = TorchLogits(values), NumpyLogits(values.numpy().copy())
    np.testing.assert_equal(actual.argmax(), expected.argmax())
    log_probs = [logits.gather_log_probs(indices) for logits in (actual, expected)]
    np.testing.assert_allclose(*log_probs, atol=1e-6)
    log_probs, top_indices = zip(actual.topk(count), expected.topk(count), strict=True)
    np.testing.assert_allclose(*log_probs, atol=1e-6)
    np.testing.assert_equal(*(x[..., :7] for x in top_indices))


def test_shortlist_topk_matches_topk_over_all_candidates():
    backend = OnnxBackend(PRETRAINED_MODELS["europarl-fr-en"])
    lines = ["Merci.", "La pêche au thon est interdite en hiver.", "Nous votons le budget."]
    state = backend.encode(backend.tokenizers.source.encode(lines))
    state.reorder_beams(np.zeros((3, 2), int))
    for active_mask in [True, True, True], [False, True, True]:
        row_count = len(state.select_rows(np.array(active_mask)))
        logits = backend.step(state, np.tile([BOS, 100], (row_count, 1)))
        assert np.isinf(logits.values).any()
        expected_log_probs, expected_indices = NumpyLogits(logits.values.copy()).topk(5)
        log_probs, indices = logits.topk(5)
        np.testing.assert_equal(indices, expected_indices)
        np.testing.assert_allclose(log_probs, expected_log_probs, atol=1e-6)
