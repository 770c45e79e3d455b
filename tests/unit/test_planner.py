"""Batch plans that are shared through the cache and computed ahead."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from helpers import INPUTS

from mt_dist.config import DataConfig, TrainConfig
from mt_dist.data import planner
from mt_dist.data.batch_sampler import plan_epoch
from mt_dist.data.prepare import prepare

CONFIG = TrainConfig(max_epochs=5, batch_pairs=2)
CORPUS = str(INPUTS / "formats" / "pairs.json")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(planner, "MIN_SHARED_PAIRS", 1)
    return prepare(DataConfig(train=(CORPUS,), tokenizer="words", cache_dir=str(tmp_path)))


def assert_plan_is_correct(epoch_planner, data, config, epoch):
    expected = plan_epoch(data.train, config, epoch)
    np.testing.assert_equal(vars(epoch_planner.get_plan(epoch)), vars(expected))


def test_ranks_compute_each_plan_once_and_later_ones_in_the_background(data, tmp_path, monkeypatch):
    calls = []

    def record_call(dataset, config, epoch):
        calls.append((epoch, threading.current_thread() is threading.main_thread()))
        return plan_epoch(dataset, config, epoch)

    monkeypatch.setattr(planner, "plan_epoch", record_call)
    rank_planners = [planner.EpochPlanner(data, CONFIG) for _ in range(3)]
    for epoch in range(1, 6):
        for rank_planner in rank_planners:
            assert_plan_is_correct(rank_planner, data, CONFIG, epoch)
    assert calls == [(1, True), (2, False), (3, False), (4, False), (5, False)]
    assert len(list(tmp_path.glob("plan-*"))) == 2


@pytest.mark.parametrize(
    "change", [{"seed": 7}, {"batch_pairs": 3}, {"batch_pairs": None}], ids=str
)
def test_cached_plan_is_not_served_for_other_settings(data, change):
    for config in CONFIG, replace(CONFIG, **change):
        assert_plan_is_correct(planner.EpochPlanner(data, config), data, config, 5)


def test_unwritable_cache_does_not_end_the_run(data):
    data = replace(data, config=replace(data.config, cache_dir=f"{CORPUS}/below-a-file"))
    assert_plan_is_correct(planner.EpochPlanner(data, CONFIG), data, CONFIG, 5)
