"""A resumed run takes the keys that the user did not set from its run.json."""

import json
import shutil

import pytest
from helpers import INPUTS, RUN
from in_process import run_main

from mt_dist.config import PRESETS
from mt_dist.storage.run import VERSION, Run

OVERRIDES = [f"data.train={INPUTS / 'clean'}", "train.threads=1", "train.max_steps=2"]


@pytest.fixture
def run_train(tmp_path):
    """Runs `mt-dist train` in this process, where a test can replace a preset."""

    def run_train(config, *overrides):
        if status := run_main(
            "train", "--config", config, "--run-dir", tmp_path / "run", *overrides
        ):
            raise SystemExit(status)
        return Run.open(tmp_path / "run")

    return run_train


@pytest.fixture
def retune_demo_preset(tmp_path, monkeypatch):
    def retune_demo_preset():
        path = tmp_path / "retuned.yaml"
        path.write_text("model: {width: 24}\ntrain: {max_steps: 9, learning_rate: 0.5, seed: 7}\n")
        monkeypatch.setitem(PRESETS, "demo", path)

    return retune_demo_preset


def test_retuned_preset_does_not_block_same_command(run_train, retune_demo_preset, capsys):
    original = run_train("demo", *OVERRIDES)
    retune_demo_preset()
    assert run_train("demo", *OVERRIDES).config == original.config
    resumed = run_train("demo", "train.max_steps=3")
    assert resumed.config.to_dict() == original.config.to_dict() | {"train.max_steps": 3}
    assert resumed.preset == "demo" and "Finished: 3 steps" in capsys.readouterr().out


def test_keys_in_user_file_count_as_set(tmp_path, run_train, retune_demo_preset, capsys):
    path = tmp_path / "mine.yaml"
    path.write_text("base: demo\ntrain: {seed: 3}\n")
    original = run_train(path, *OVERRIDES)
    retune_demo_preset()
    assert run_train(path, *OVERRIDES).config == original.config
    path.write_text("base: demo\ntrain: {seed: 4}\n")
    with pytest.raises(SystemExit, match="2"):
        run_train(path, *OVERRIDES)
    assert "train.seed was 3 and is now 4. " in capsys.readouterr().err


def test_different_preset_is_rejected_by_key(run_train, capsys):
    run_train("demo", *OVERRIDES)
    with pytest.raises(SystemExit, match="2"):
        run_train("europarl-small", *OVERRIDES)
    assert "model.width was 128 and is now 256" in capsys.readouterr().err


def test_different_preset_is_rejected_for_version_1_run(tmp_path, run_train, capsys):
    run_train("demo", *OVERRIDES)
    path = tmp_path / "run" / "run.json"
    document = json.loads(path.read_text()) | {"version": 1}
    del document["preset"]
    path.write_text(json.dumps(document))
    with pytest.raises(SystemExit, match="2"):
        run_train("europarl-small", *OVERRIDES)
    assert "model.width was 128 and is now 256" in capsys.readouterr().err
    assert run_train("demo", *OVERRIDES).preset == "demo"


def test_version_1_run_resumes_and_is_rewritten_as_current_version(
    tmp_path, run_train, retune_demo_preset
):
    original = Run.open(shutil.copytree(RUN, tmp_path / "run"))
    retune_demo_preset()
    resumed = run_train("demo", "model.width=32", "train.max_steps=702")
    assert (original.version, resumed.version, resumed.run_id) == (1, VERSION, original.run_id)
    assert resumed.config.to_dict() == original.config.to_dict() | {"train.max_steps": 702}
