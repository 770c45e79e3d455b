"""`data.weights`, and several sets in `data.valid`."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import write_corpus

from mt_dist.config import DataConfig, TrainConfig
from mt_dist.data.batch_sampler import plan_epoch
from mt_dist.data.collation import get_bucket_shape
from mt_dist.data.mixing import Mixture
from mt_dist.data.prepare import prepare
from mt_dist.errors import InputError


def write_numbers(prefix, numbers):
    lines = [str(number) for number in numbers]
    return write_corpus(prefix, lines, lines)


def decode_numbers(data, pair_indices):
    sentences = data.train.source.get_sentences(pair_indices)
    return np.array([int(data.tokenizers.source.decode(ids.tolist())) for ids in sentences])


@pytest.fixture
def config(tmp_path):
    """The second corpus also contains the sentences of the first."""
    corpora = write_numbers(tmp_path / "a", range(100)), write_numbers(tmp_path / "b", range(2000))
    return DataConfig(train=corpora, weights=(1, 2), tokenizer="words")


def test_each_corpus_is_exhausted_before_a_pair_repeats():
    mixture = Mixture.from_weights([2, 1, 5], "abc", [10, 35, 10])
    epochs = [mixture.select_pairs(1, epoch) for epoch in range(1, 15)]
    assert all(np.histogram(x, [0, 10, 45, 55])[0].tolist() == [10, 5, 25] for x in epochs)
    assert np.bincount(np.concatenate(epochs[:7]))[:45].tolist() == [7] * 10 + [1] * 35
    assert np.bincount(np.concatenate(epochs))[10:].tolist() == [2] * 35 + [35] * 10
    assert set(epochs[0]) != set(epochs[7]) and set(epochs[0]) != set(mixture.select_pairs(2, 1))


@pytest.mark.parametrize("changes", [{}, {"batching": "pools"}, {"batch_pairs": 64}], ids=str)
def test_plan_contains_corpora_in_proportion(config, changes):
    data = prepare(config)
    plan = plan_epoch(data.train, TrainConfig(max_steps=1, batch_tokens=200, **changes), 3)
    pair_indices = np.concatenate(list(plan))
    assert sorted(pair_indices[pair_indices < 95]) == list(range(95)) and len(pair_indices) == 285
    assert "190 from the 1,995 of" in data.report


def test_bucket_shape_holds_an_update_with_more_rows_than_the_dataset(config):
    dataset = prepare(replace(config, weights=(1, 50))).train
    train_config = TrainConfig(max_steps=1, batch_tokens=100_000)
    update = max(plan_epoch(dataset, train_config, 1), key=len)
    assert get_bucket_shape(dataset, update, train_config).row_count >= len(update) > len(dataset)


def test_held_out_sample_is_from_first_corpus_and_leaves_all_corpora(config):
    data = prepare(replace(config, min_valid_pairs=30, valid=("held-out", config.train[1])))
    held_out = set(map(int, data.valid_texts[0]))
    assert len(held_out) == 30 and max(held_out) < 100 and len(data.valid_sets[1].dataset) == 2000
    assert held_out.isdisjoint(decode_numbers(data, np.arange(len(data.train))))


def test_max_pairs_applies_to_each_weighted_corpus(config):
    assert prepare(replace(config, max_pairs=200)).train.mixture.corpus_sizes == [95, 200]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": (1,)}, "one value for each corpus of data.train: 2, not 1"),
        ({"weights": (1, 1e9)}, "raise the first weight"),
        ({"valid": ("dev", "held-out")}, "held-out must be the first"),
        ({"min_valid_pairs": 51}, "has 100 distinct sentences.* needs 102"),
    ],
)
def test_invalid_data_config_is_rejected(config, changes, message):
    with pytest.raises(InputError, match=message):
        prepare(replace(config, **changes))


def test_weighted_corpus_without_pairs_is_rejected(config, tmp_path):
    blank = write_numbers(tmp_path / "blank", [""])
    with pytest.raises(InputError, match=r"no pair of .*blank is left"):
        prepare(replace(config, train=(config.train[0], blank)))
