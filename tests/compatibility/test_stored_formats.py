"""What a release stored must open in every later one. Never regenerate these fixtures."""

import json
import shutil

import pytest
from helpers import FIXTURES_V1, ROOT, assert_bundle_holds_weights, read_metrics

from mt_dist import InputError, Translator
from mt_dist.config import ConfigLayers
from mt_dist.storage import bundle, checkpoint, run
from mt_dist.storage.run import Run
from mt_dist.training.job import train

VERSIONS = sorted(path.parent for path in FIXTURES_V1.parent.glob("v*/run"))


def test_each_current_format_version_has_a_fixture():
    for module, name in (
        (run, "run.json"),
        (bundle, "manifest.json"),
        (checkpoint, "checkpoint.json"),
    ):
        stored = {
            json.loads(path.read_text())["version"] for path in FIXTURES_V1.parent.rglob(name)
        }
        assert stored == set(range(1, module.VERSION + 1))


@pytest.mark.parametrize("directory", VERSIONS, ids=lambda path: path.name)
def test_stored_models_give_recorded_translations(directory):
    sources = (ROOT / "examples" / "synthetic.fr").read_text("utf-8").splitlines()
    expected = (directory / "expected.en").read_text("utf-8").splitlines()
    for model in (
        directory / "run",
        *directory.glob("*bundle"),
        *directory.glob("run/checkpoints/*"),
    ):
        assert Translator(model).translate(sources) == expected


@pytest.mark.parametrize("directory", VERSIONS, ids=lambda path: path.name)
def test_finished_run_resumes_with_a_larger_budget(directory, tmp_path):
    copy = shutil.copytree(directory / "run", tmp_path / "run")
    config, before = Run.open(copy).config, read_metrics(copy)
    max_steps = config.train.max_steps + 3
    train(ConfigLayers(None, {}, {"train.max_steps": max_steps}), copy)
    *earlier, last = read_metrics(copy)
    assert earlier == before and last["step"] == max_steps
    assert last["loss"] == pytest.approx(before[-1]["loss"], abs=0.1)


@pytest.mark.parametrize("name", ["bundle", "int8-bundle"])
def test_version_1_bundle_weights_are_read_back(name):
    assert_bundle_holds_weights(FIXTURES_V1 / name, FIXTURES_V1 / "run")


def test_newer_format_version_is_rejected(tmp_path):
    copy = shutil.copytree(FIXTURES_V1 / "bundle", tmp_path / "bundle")
    (copy / "manifest.json").write_text('{"format": "mt-dist bundle", "version": 99}')
    with pytest.raises(InputError, match="upgrade mt-dist"):
        Translator(copy)
