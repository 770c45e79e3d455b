"""The public Python API."""

import logging

import pytest
from helpers import BUNDLE, INPUTS, ROOT, RUN
from in_process import run_main

import mt_dist

TEST_SET = str(ROOT / "examples" / "synthetic")


def test_example_trains_exports_and_evaluates(tmp_path, capsys):
    script = ROOT / "examples" / "train_export_evaluate.py"
    assert run_main(tmp_path, script=script) == 0
    stdout = capsys.readouterr().out
    assert "after 200 steps" in stdout and "identical to PyTorch's: 100%" in stdout
    assert float(stdout.partition("Test BLEU: ")[2].split()[0]) > 50


def test_every_public_name_resolves():
    assert all(hasattr(mt_dist, name) for name in mt_dist.__all__)


def test_prepare_data_takes_nested_overrides_and_paths():
    result = mt_dist.prepare_data("demo", {"data": {"train": INPUTS / "clean", "valid": None}})
    assert (result.train_pair_count, result.valid_pair_count) == (5, 1)
    assert "6 read, 5 kept" in result.report


def test_train_model_returns_state_and_respects_log_level(tmp_path, capsys):
    overrides = {"data.train": INPUTS / "clean", "model.width": 16, "train.max_steps": 2}
    mt_dist.log_to_console(logging.WARNING)
    result = mt_dist.train_model("demo", overrides, run_directory=str(tmp_path))
    assert (result.run_directory, result.step_count, result.config.model.width) == (tmp_path, 2, 16)
    assert result.best_bleu >= 0 and capsys.readouterr().out == ""


def test_check_bundle_returns_typed_result():
    assert mt_dist.check_bundle(str(RUN), str(BUNDLE)).exact_match_rate == 1


def test_evaluate_models_lists_failures_and_failed_gates(tmp_path):
    overrides = {"min_bleu": 100, "csv": tmp_path / "scores.csv"}
    (tmp_path / "poor.txt").write_text("the\n" * 3)
    result = mt_dist.evaluate_models(
        [BUNDLE, tmp_path / "poor.txt", "missing"], TEST_SET, overrides
    )
    assert [scores.bleu > 50 for scores in result.scores] == [True, False]
    assert [failure.model for failure in result.failures] == ["missing"]
    assert "below the minimum" in result.failed_gates[-1] and (tmp_path / "scores.csv").exists()


def test_invalid_override_raises_input_error():
    with pytest.raises(mt_dist.InputError, match=r"model\.width must be an integer"):
        mt_dist.train_model("demo", {"model.width": True})
