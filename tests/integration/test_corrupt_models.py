"""A corrupt run or bundle is rejected by name, and a run resumes from what is intact."""

import json
import os
import shutil

import pytest
from helpers import BUNDLE, INPUTS, RUN, read_metrics, train_in_process

from mt_dist import InputError, Translator, evaluate_models, export_model
from mt_dist.storage import checkpoint
from mt_dist.storage.run import BEST, LAST, Run

OVERRIDES = ["train.max_steps=6", "train.valid_every=2", "train.save_every=2"]
MISSING = object()


@pytest.fixture
def trained_run(get_shared_run):
    return get_shared_run(*OVERRIDES)


def zero_middle_bytes(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 3 // 4)
        file.write(bytes(256))


def copy_with_json_value(model, destination, name, keys, value):
    path = shutil.copytree(model, destination) / name
    parent = document = json.loads(path.read_text())
    for key in keys[:-1]:
        parent = parent[key]
    if value is MISSING:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    path.write_text(json.dumps(document))
    return destination


@pytest.mark.parametrize("name", [BEST, LAST, "checkpoints/step-000000004/weights.safetensors"])
def test_corrupt_weights_neither_translate_nor_export(trained_run, tmp_path, name):
    path = shutil.copytree(trained_run, tmp_path / "run") / name
    Translator(path)
    zero_middle_bytes(path)
    for load in Translator, lambda model: export_model(model, tmp_path / "bundle"):
        with pytest.raises(InputError, match=f"{name} is corrupt: its checksum has changed"):
            load(path)


def test_corrupt_version_1_checkpoint_is_rejected(tmp_path):
    (directory,) = checkpoint.list_checkpoints(shutil.copytree(RUN, tmp_path / "run"))
    zero_middle_bytes(directory / checkpoint.WEIGHTS)
    with pytest.raises(InputError, match="its checksum has changed"):
        Translator(directory)


@pytest.mark.parametrize("corrupt", [zero_middle_bytes, lambda path: os.truncate(path, 500)])
def test_corrupt_best_weights_are_replaced_by_best_checkpoint(
    trained_run, tmp_path, capsys, corrupt
):
    run = shutil.copytree(trained_run, tmp_path / "run")
    checkpoints = checkpoint.list_checkpoints(run)
    for directory, bleu in zip(checkpoints, [5.0, 7.0, 6.0], strict=True):
        state = checkpoint.read_train_state(directory)
        state.bleu, state.best_bleu = bleu, 9.0
        checkpoint.replace_train_state(directory, state)
    corrupt(run / BEST)
    train_in_process(run, *OVERRIDES, "train.max_steps=7")
    output = capsys.readouterr().out
    assert "had validation BLEU 9.00; step-000000004, with BLEU 7.00, replaces it" in output
    assert "Best validation BLEU 7.00" in output and read_metrics(run)[-1]["step"] == 7
    assert (run / BEST).read_bytes() == (checkpoints[1] / checkpoint.WEIGHTS).read_bytes()


@pytest.mark.parametrize("extra_names", [[], [".run.lock"]])
@pytest.mark.parametrize("name", ["run.json", "metrics.jsonl", "valid.json", "tokenizer.model"])
def test_train_rejects_directory_with_unrelated_file(tmp_path, name, extra_names):
    contents = dict.fromkeys([name, *extra_names], '{"owner": "someone"}')
    for file_name, content in contents.items():
        (tmp_path / file_name).write_text(content)
    with pytest.raises(InputError, match=f"not a run, and contains {name}"):
        train_in_process(tmp_path, *OVERRIDES)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == contents


def test_run_interrupted_before_its_metadata_restarts(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Run, "write_metadata", lambda _: exit())
        train_in_process(tmp_path, "train.max_steps=1")
    assert (tmp_path / "tokenizer.model").exists()
    assert read_metrics(train_in_process(tmp_path, "train.max_steps=1"))


@pytest.mark.parametrize(
    ("model", "keys", "value", "message"),
    [
        *((model, ["version"], "1", "version must be a positive") for model in (BUNDLE, RUN)),
        *((model, ["tokenizers"], MISSING, "tokenizers") for model in (BUNDLE, RUN)),
        *((model, ["tokenizers", "source"], MISSING, "source") for model in (BUNDLE, RUN)),
        *((model, ["tokenizers", "source"], "../a.model", "tokenizers") for model in (BUNDLE, RUN)),
        *((model, ["checksums", "tokenizer.model"], MISSING, "checks") for model in (BUNDLE, RUN)),
        (BUNDLE, ["max_length"], -1, "max_length"),
        (BUNDLE, ["state"], [], "state"),
        (BUNDLE, ["context"], ["unknown"], "unknown"),
        (BUNDLE, ["checksums", "weights.bin"], MISSING, "weights.bin"),
        (RUN, ["settings", "data.max_length"], -1, "data.max_length"),
        (RUN, ["settings", "model.heads"], MISSING, "model.heads"),
        (RUN, ["contents", "data.valid"], MISSING, "data.valid"),
    ],
)
def test_invalid_metadata_is_rejected(tmp_path, model, keys, value, message):
    name = "run.json" if model == RUN else "manifest.json"
    copy = copy_with_json_value(model, tmp_path / "model", name, keys, value)
    with pytest.raises(InputError, match=f"{name} is corrupt: .*{message}"):
        Translator(copy)


def test_invalid_manifest_does_not_affect_other_results(tmp_path):
    copy = copy_with_json_value(BUNDLE, tmp_path / "model", "manifest.json", ["languages"], MISSING)
    result = evaluate_models([copy, BUNDLE], INPUTS / "clean")
    assert [scores.model for scores in result.scores] == [str(BUNDLE)]
    assert "languages" in result.failures[0].error


@pytest.mark.parametrize("is_one_directory", [True, False])
def test_bundle_of_symlinks_loads_or_names_cause(tmp_path, translator, is_one_directory):
    (tmp_path / "bundle").mkdir()
    for index, path in enumerate(BUNDLE.iterdir()):
        (directory := tmp_path / ("blobs" if is_one_directory else str(index))).mkdir(exist_ok=True)
        (tmp_path / "bundle" / path.name).symlink_to(shutil.copy(path, directory / f"blob-{index}"))
    if is_one_directory:  # as in the cache of the Hugging Face Hub
        assert Translator(tmp_path / "bundle").translate(["Oui"]) == translator.translate(["Oui"])
    else:
        with pytest.raises(InputError, match=r"symlink .*weights\.bin .*cp -rL"):
            Translator(tmp_path / "bundle")
