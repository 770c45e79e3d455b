"""The defaults that a new run takes from its number of GPUs."""

import math

import pytest
import torch
from helpers import build_word_tokenizers
from hypothesis import given
from hypothesis import strategies as st

from mt_dist.config import Config, load_config, read_config_layers
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.training.origin import resolve_new_run

EUROPARL_TOKENS, LARGE_TOKENS = 66_000_000, 1_200_000_000  # of an epoch


def resolve_config(preset, token_count, gpu_count, **train):
    origin = resolve_new_run(read_config_layers(preset, {"train": train}))
    return origin.complete_config(token_count, gpu_count)


@pytest.mark.parametrize(
    ("preset", "token_count", "gpu_count", "expected"),
    [
        ("europarl", EUROPARL_TOKENS, 2, (32_000, 0.0028, 141, 5000)),
        ("europarl", EUROPARL_TOKENS, 8, (128_000, 0.0057, 71, 1250)),
        ("europarl", EUROPARL_TOKENS, 64, (144_000, 0.006, 67, 1111)),
        ("large", LARGE_TOKENS, 8, (128_000, 0.0028, 283, 1250)),
        ("large", LARGE_TOKENS, 64, (1_024_000, 0.004, 200, 1000)),
    ],
)
def test_defaults_follow_the_gpu_count(preset, token_count, gpu_count, expected):
    train = resolve_config(preset, token_count, gpu_count).train
    actual = train.batch_tokens, train.learning_rate, train.warmup_steps, train.valid_every
    assert actual == expected


@pytest.mark.parametrize(
    ("preset", "token_count", "gpu_count", "train"),
    [
        ("europarl", EUROPARL_TOKENS, 0, {}),
        ("europarl", EUROPARL_TOKENS, 1, {}),
        ("europarl", 1_000_000, 8, {}),
        ("europarl", EUROPARL_TOKENS, 8, {"batch_tokens": 16_000}),
        ("europarl", EUROPARL_TOKENS, 8, {"batch_pairs": 500}),
        ("europarl-small", LARGE_TOKENS, 8, {}),
        ("tutorial", LARGE_TOKENS, 8, {}),
    ],
)
def test_config_is_unchanged(preset, token_count, gpu_count, train):
    expected = load_config(preset, {"train": train})
    assert resolve_config(preset, token_count, gpu_count, **train) == expected


def test_values_that_the_user_sets_are_not_scaled():
    values = {"learning_rate": 0.002, "warmup_steps": 7, "valid_every": 9000}
    expected = load_config("europarl", {"train": values | {"batch_tokens": 128_000}})
    assert resolve_config("europarl", EUROPARL_TOKENS, 8, **values) == expected


@given(st.integers(1, 10**11), st.integers(1, 4096), st.none() | st.integers(1, 50))
def test_scaled_config_is_valid_and_keeps_enough_updates(token_count, gpu_count, epoch_count):
    config = resolve_config(
        "europarl", token_count, gpu_count, max_epochs=epoch_count, max_minutes=60
    )
    assert Config.from_dict(config.to_dict()) == config
    batch_tokens = config.train.batch_tokens
    assert 16_000 <= batch_tokens <= 16_000 * gpu_count
    assert batch_tokens == 16_000 or token_count * (epoch_count or 10) / batch_tokens >= 5000


def test_large_preset_has_about_100m_parameters():
    config = load_config("large")
    vocab_size = config.data.vocab_size
    tokenizers, output_token_ids = build_word_tokenizers(vocab_size), torch.arange(vocab_size)
    with torch.device("meta"):
        model = Seq2Seq(config.model, tokenizers, output_token_ids)
    assert math.isclose(sum(p.numel() for p in model.parameters()), 100e6, rel_tol=0.01)
