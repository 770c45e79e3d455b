"""`train.init_from`, and the recipe of docs/adaptation.md."""

import re
import shlex
import shutil
import signal

import pytest
import torch
from helpers import (
    FIXTURES_V1,
    INT8_BUNDLE,
    ROOT,
    RUN,
    generate_pairs,
    read_metrics,
    write_corpus,
)
from in_process import run_main
from msgspec.structs import replace
from safetensors.torch import load_file

from mt_dist import InputError, Translator, prepare_data, train_model
from mt_dist.config import read_config_layers
from mt_dist.errors import TrainingInterrupted
from mt_dist.evaluation.reports.plots import plot_curves
from mt_dist.model.weights import read_tensors
from mt_dist.storage import bundle, checkpoint
from mt_dist.storage.files import compute_file_digest, read_json, write_json
from mt_dist.storage.run import Run
from mt_dist.training.origin import resolve_new_run
from mt_dist.training.parent import open_parent
from mt_dist.training.signals import StopRequest
from mt_dist.training.step.base import TrainStep

AUGMENTED_RUN = FIXTURES_V1.parent / "v2" / "interrupted" / "ema-augmented" / "run"


def write_domain_corpus(prefix, pair_count):
    """Its targets end in "!", which the parent cannot output."""
    sources, targets = generate_pairs(pair_count)
    return write_corpus(prefix, sources, [line.replace(".", "!") for line in targets])


@pytest.fixture
def overrides(tmp_path):
    corpus = write_domain_corpus(tmp_path / "domain", 300)
    return {"train.init_from": INT8_BUNDLE, "data.train": corpus, "train.threads": 1}


def resolve_config(parent, preset=None, token_count=1000, **train):
    layers = read_config_layers(preset, {"train": {"init_from": parent, **train}})
    return resolve_new_run(layers).complete_config(token_count, gpu_count=8)


def test_documented_recipe_adapts_a_bundle(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "europarl").mkdir()
    write_domain_corpus("manuals", 300)
    write_corpus("europarl/train", *generate_pairs(200, seed=2))
    write_corpus("europarl/dev", *generate_pairs(20, seed=3))
    page = (ROOT / "docs" / "adaptation.md").read_text("utf-8").replace("\\\n", "")
    plain, mixed = re.findall(r"^mt-dist train (.*)", page, re.M)
    for command in plain, mixed:
        arguments = [x.replace("europarl-fr-en", str(INT8_BUNDLE)) for x in shlex.split(command)]
        assert run_main("train", *arguments, "train.threads=1") == 0
    output = capsys.readouterr().out
    assert "100  held out" in output and output.count("against the parent's") == 2
    assert re.search(r"step 0: validation .* on europarl/dev", output)
    assert Run.open(tmp_path / "runs/fine-tuned").config.model.width == 32
    first, *_, last = read_metrics(tmp_path / "runs/mixed", "valid_bleu")
    assert first["step"] == 0 and first["valid_bleu_2"] > 90 > first["valid_bleu"]
    assert last["valid_loss"] < first["valid_loss"]
    assert plot_curves([tmp_path / "runs/mixed"]).axes[3].get_title().endswith("set 2")


def test_harmful_training_leaves_parent_as_best_model(tmp_path, overrides, caplog):
    caplog.set_level("INFO", "mt_dist")
    overrides |= {"train.learning_rate": 0.5, "train.max_steps": 5}
    result = train_model(overrides=overrides, run_directory=tmp_path / "run")
    assert result.best_bleu == result.parent_bleu > 50 and result.step_count == 5
    assert read_metrics(tmp_path / "run", "valid_bleu")[-1]["valid_bleu"] < 20
    assert "fine-tuning did not improve" in caplog.text
    sources = generate_pairs(20, seed=5)[0]
    assert Translator(tmp_path / "run").translate(sources) == Translator(RUN).translate(sources)


def test_parent_remains_best_in_a_tie_and_keeps_its_own_classes(tmp_path, overrides):
    """Untranslated targets add classes, and two-word references give 0 BLEU at every step."""
    sources = generate_pairs(200)[0]
    overrides |= {"train.init_from": RUN, "train.max_steps": 2}
    overrides["data.train"] = write_corpus(tmp_path / "copies", sources, sources)
    overrides["data.valid"] = write_corpus(tmp_path / "terms", sources[:100], ["x y"] * 100)
    result = train_model(overrides=overrides, run_directory=tmp_path / "run")
    assert result.best_bleu == result.parent_bleu == 0
    best, last = (read_tensors(tmp_path / f"run/{name}.safetensors") for name in ("best", "last"))
    torch.testing.assert_close(best, read_tensors(RUN / "best.safetensors"), rtol=0, atol=0)
    assert len(last["output_token_ids"]) > len(best["output_token_ids"])


def test_files_named_held_out_are_not_ignored(tmp_path, overrides, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_domain_corpus("held-out", 120)
    with pytest.raises(InputError, match=r"Write \./held-out"):
        prepare_data(overrides=overrides | {"data.valid": "held-out"})
    assert prepare_data(overrides=overrides | {"data.valid": "./held-out"}).valid_pair_count == 120


def test_unparsable_parent_graph_is_rejected(tmp_path):
    parent = shutil.copytree(INT8_BUNDLE, tmp_path / "parent")
    manifest = bundle.read_manifest(parent)
    (parent / bundle.ENCODER).write_text("not a graph")
    manifest.checksums[bundle.ENCODER] = compute_file_digest(parent / bundle.ENCODER)
    bundle.write_manifest(parent, manifest)
    with pytest.raises(InputError, match="cannot be read back"):
        open_parent(str(parent))


@pytest.mark.parametrize("stop_step", [0, 7])
def test_mixed_run_resumes_exactly_without_its_parent(tmp_path, overrides, monkeypatch, stop_step):
    parent = shutil.copytree(INT8_BUNDLE, tmp_path / "parent")
    general = write_corpus(tmp_path / "general", *generate_pairs(90, seed=2))
    overrides |= {"train.init_from": parent, "data.train": [overrides["data.train"], general]}
    overrides |= {"data.weights": [3, 1], "data.max_pairs": 60, "data.valid_pairs": 10}
    overrides |= {"train.max_epochs": 4}
    expected = train_model(overrides=overrides, run_directory=tmp_path / "whole")

    with monkeypatch.context() as patch, pytest.raises(TrainingInterrupted):
        apply_gradients, steps = TrainStep.apply_gradients, []
        patch.setattr(TrainStep, "apply_gradients", lambda *x: steps.append(apply_gradients(*x)))
        signal_number = property(lambda _: signal.SIGTERM * (len(steps) >= stop_step))
        patch.setattr(StopRequest, "signal_number", signal_number)
        train_model(overrides=overrides, run_directory=tmp_path / "resumed")
    shutil.rmtree(parent)
    actual = train_model(overrides=overrides, run_directory=tmp_path / "resumed")

    assert actual.parent_bleu == expected.parent_bleu > 0 and actual.step_count > 7
    weights = [load_file(x.run_directory / "last.safetensors") for x in (actual, expected)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    with pytest.raises(InputError, match=r"data\.weights was"):
        train_model(None, overrides | {"data.weights": "1,1"}, run_directory=tmp_path / "resumed")


@pytest.mark.parametrize(
    "parent", [RUN, *RUN.glob("checkpoints/*"), INT8_BUNDLE], ids=lambda path: path.name
)
def test_parent_and_fine_tuning_defaults_override_preset(parent):
    config = resolve_config(parent, "europarl-small")
    assert (config.model.width, config.data.max_length) == (32, 128)
    assert config.data.placeholder_rate == 0 and config.train.learning_rate < 0.006


def test_augmentation_is_inherited(tmp_path):
    assert resolve_config(AUGMENTED_RUN).data.placeholder_rate == 0.2
    parent = shutil.copytree(INT8_BUNDLE, tmp_path / "parent")
    manifest = bundle.read_manifest(parent)
    bundle.write_manifest(parent, replace(manifest, augmentation={"data.phrase_rate": 0.3}))
    data = resolve_config(parent, "europarl").data
    assert (data.phrase_rate, data.placeholder_rate) == (0.3, 0)


def test_parent_score_survives_the_loss_of_the_metrics(tmp_path, overrides):
    overrides |= {"train.max_steps": 1, "data.valid_pairs": 10}
    first = train_model(overrides=overrides, run_directory=tmp_path / "run")
    (tmp_path / "run" / "metrics.jsonl").unlink()
    overrides["train.max_steps"] = 2
    resumed = train_model(overrides=overrides, run_directory=tmp_path / "run")
    assert resumed.parent_bleu == first.parent_bleu > 0


@pytest.mark.parametrize("is_validated", [False, True])
def test_version_2_checkpoint_at_step_0_resumes(tmp_path, overrides, is_validated):
    """Version 2 also saved a parent whose validation a signal had interrupted."""
    overrides |= {"train.max_steps": 1, "data.valid_pairs": 10}
    expected = train_model(overrides=overrides, run_directory=(run := tmp_path / "run"))
    first, second = checkpoint.list_checkpoints(run)
    shutil.rmtree(second)
    document = read_json(first / checkpoint.METADATA) | {"version": 2}
    del document["progress"]["parent_bleu"]
    if not is_validated:
        document["progress"] |= {"validated_step": -1, "bleu": -1, "best_bleu": -1}
        document["progress"]["metrics_bytes"] = 0
    write_json(first / checkpoint.METADATA, document)
    actual = train_model(overrides=overrides, run_directory=run)
    assert (actual.parent_bleu, actual.best_bleu) == (expected.parent_bleu, expected.best_bleu)
    assert [line["step"] for line in read_metrics(run, "valid_bleu")] == [0, 1]


def test_defaults_scale_with_corpus_unless_set():
    small, large = (resolve_config(RUN, token_count=n).train for n in (1000, 60_000_000))
    assert large.batch_tokens > 10 * small.batch_tokens and large.max_epochs < small.max_epochs
    assert large.batch_tokens == 16_000  # whatever the number of GPUs
    chosen = resolve_config(RUN, token_count=60_000_000, max_steps=400, batch_tokens=99).train
    assert (chosen.max_epochs, chosen.batch_tokens, chosen.valid_every) == (None, 99, 100)


def test_shipped_model_is_a_parent(overrides):
    result = prepare_data(overrides=overrides | {"train.init_from": "europarl-fr-en"})
    parent = open_parent("europarl-fr-en")
    assert resolve_config("europarl-fr-en").data.placeholder_rate > 0
    assert resolve_config(str(INT8_BUNDLE)).data.placeholder_rate == 0
    vocab_size = len(parent.tokenizers.source)
    assert (result.source_vocab_size, result.valid_pair_count) == (vocab_size, 100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.init_from": "missing"}, "train.init_from: missing: no such model"),
        ({"data.tokenizer": "words"}, "data.tokenizer was subwords and is now words"),
        ({"data.train": ROOT / "examples/real"}, "data.min_valid_pairs=100 needs 200"),
        ({"data.valid": ROOT / "examples/real"}, "has 3 pairs, too few"),
    ],
)
def test_invalid_fine_tuning_is_rejected(tmp_path, overrides, changes, message):
    with pytest.raises(InputError, match=message):
        train_model(overrides=overrides | changes, run_directory=tmp_path / "run")
    assert not (tmp_path / "run").exists()
