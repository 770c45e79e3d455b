"""Runs that a release saved at step 6 of 16 must continue with the losses that it computed.

Their learning rate is 0.05, so that lost or misassigned optimizer state changes the next losses.
"""

import json
import shutil

import pytest
from helpers import FIXTURES_V1, read_metrics

from mt_dist.config import ConfigLayers
from mt_dist.training.job import train

FIXTURES = sorted(FIXTURES_V1.parent.glob("v*/interrupted/*"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parts[-3]}-{path.name}")
def test_interrupted_run_continues_with_recorded_losses(fixture, tmp_path, monkeypatch):
    monkeypatch.chdir(fixture)  # for a relative `data.train`
    run_directory = shutil.copytree(fixture / "run", tmp_path / "run")
    train(ConfigLayers(None, {}, {}), run_directory)
    for key, expected in json.loads((fixture / "expected.json").read_text()).items():
        actual = [line[key] for line in read_metrics(run_directory, key)]
        assert actual == pytest.approx(expected, rel=1e-4), key
