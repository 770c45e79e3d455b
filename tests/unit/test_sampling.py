from collections import Counter

import numpy as np
import pytest
from helpers import (
    BUNDLE,
    MODELS,
    MT_DIST,
    build_random_model,
    build_word_tokenizers,
    generate_pairs,
    run_command,
)

from mt_dist import InputError, Translator
from mt_dist.config.decoding import SamplingConfig
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.inference.search import greedy
from mt_dist.text.special_tokens import BOS, EOS

LINES = generate_pairs(30)[0]


def test_sample_depends_only_on_the_seed_and_the_sentence():
    def sample_lines(lines, **options):
        return Translator(BUNDLE, sample=True, temperature=3, **options).translate(lines)

    expected = sample_lines(LINES)
    assert sample_lines(LINES[::-1], batch_size=3, threads=2)[::-1] == expected
    assert sum(a != b for a, b in zip(sample_lines(LINES, seed=2), expected, strict=True)) > 20
    assert sample_lines(LINES, top_k=1) == Translator(BUNDLE).translate(LINES) != expected


def test_token_frequencies_match_the_top_k_softmax(monkeypatch):
    temperature = 0.5
    monkeypatch.setattr(greedy, "get_max_output_length", lambda _: 1)
    model = build_random_model(MODELS["default"])
    model.embedding.table.weight.data *= 0.3
    backend, source = TorchBackend(model, build_word_tokenizers(), 100), [5, 6]
    state = backend.encode([source])
    log_probs, indices = backend.step(state, np.array([[BOS]])).topk(5)
    expected = np.exp(log_probs[0, 0] / temperature)
    counts = Counter(
        [
            *greedy.greedy_search(backend, [source], False, SamplingConfig(5, temperature, seed))[
                0
            ],
            EOS,
        ][0]
        for seed in range(500)
    )
    frequencies = [counts[token_id] / 500 for token_id in state.candidates[indices[0, 0]]]
    assert len(counts) == 5
    np.testing.assert_allclose(frequencies, expected / expected.sum(), atol=0.06)


def test_command_matches_the_api():
    options = ["--sample", "--temperature", "3", "--top-k", "4", "--seed", "7"]
    output, _ = run_command(
        [*MT_DIST, "translate", BUNDLE, *options], stdin="\n".join(LINES).encode()
    )
    expected = Translator(BUNDLE, sample=True, temperature=3, top_k=4, seed=7).translate(LINES)
    assert output.splitlines() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 2}, "seed has no effect without sample"),
        ({"sample": True, "beam": 2}, "beam of 2"),
        ({"sample": True, "temperature": -1}, "temperature"),
        ({"sample": True}, "n-best list cannot"),
    ],
)
def test_conflicting_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        Translator(BUNDLE, **options).nbest(LINES)
