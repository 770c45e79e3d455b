"""The schemas of run.json, checkpoint.json and manifest.json, and their migrations."""

import json
import shutil

import pytest
from helpers import BUNDLE, FIXTURES_V1, RUN

from mt_dist import InputError
from mt_dist.config.loader import STORED_FIELDS_BY_KEY
from mt_dist.storage import bundle, checkpoint, run
from mt_dist.storage.files import read_versioned_json, write_json

VERSION_2_RUN = FIXTURES_V1.with_name("v2") / "run"
VERSION_3_RUN = FIXTURES_V1.with_name("v3") / "interrupted" / "fine-tuned-mixed" / "run"
VERSION_4_RUN = FIXTURES_V1.with_name("v4") / "interrupted" / "filtered-augmented" / "run"
MANIFEST_PATH = BUNDLE / bundle.MANIFEST
CHECKPOINT_PATH = checkpoint.list_checkpoints(RUN)[-1] / checkpoint.METADATA


@pytest.mark.parametrize(
    ("directory", "missing_values"),
    [
        (RUN, run.VERSION_1_MISSING_VALUES),
        (VERSION_2_RUN, run.VERSION_2_MISSING_VALUES),
        (VERSION_3_RUN, run.VERSION_3_MISSING_VALUES),
        (VERSION_4_RUN, run.VERSION_4_MISSING_VALUES),
    ],
    ids=["v1", "v2", "v3", "v4"],
)
def test_every_missing_key_has_a_migration_value(directory, missing_values):
    stored_keys = json.loads((directory / run.METADATA).read_text())["settings"].keys()
    assert STORED_FIELDS_BY_KEY.keys() - stored_keys == missing_values.keys()


def test_version_2_checkpoint_takes_parent_bleu_from_metrics():
    fine_tuned, other = (
        checkpoint.read_train_state(checkpoint.list_checkpoints(directory)[-1])
        for directory in (VERSION_3_RUN, VERSION_2_RUN)
    )
    assert (fine_tuned.parent_bleu, other.parent_bleu) == (0.15166758354114085, None)


@pytest.mark.parametrize("fixture", [RUN, VERSION_2_RUN], ids=["v1", "v2"])
def test_stored_validation_corpus_becomes_one_set(tmp_path, fixture):
    directory = shutil.copytree(fixture, tmp_path / "run")
    document = json.loads((directory / run.METADATA).read_text())
    document["settings"]["data.valid"] = "news,2014"
    write_json(directory / run.METADATA, document)
    run.Run.open(directory).write_metadata()
    assert run.Run.open(directory).config.data.valid == ("news,2014",)


def test_version_1_run_takes_migration_value_instead_of_default(monkeypatch):
    monkeypatch.setitem(run.VERSION_1_MISSING_VALUES, "train.output_samples", 123)
    assert run.Run.open(RUN).config.train.output_samples == 123


def test_manifest_schema_round_trips_version_1_bytes(tmp_path):
    write_json(tmp_path / "copy.json", read_versioned_json(MANIFEST_PATH, bundle.Manifest, 1))
    assert (tmp_path / "copy.json").read_bytes() == MANIFEST_PATH.read_bytes()


def test_checkpoint_schema_preserves_every_version_1_value(tmp_path):
    metadata = read_versioned_json(CHECKPOINT_PATH, checkpoint.CheckpointMetadata, 1)
    write_json(tmp_path / "copy.json", metadata)
    actual, expected = (
        json.loads(x.read_text()) for x in (tmp_path / "copy.json", CHECKPOINT_PATH)
    )
    assert actual.pop("progress").items() >= expected.pop("progress").items()
    assert actual == expected


def test_schema_violation_names_key(tmp_path):
    directory = shutil.copytree(BUNDLE, tmp_path / "bundle")
    manifest = json.loads(MANIFEST_PATH.read_text())
    write_json(directory / bundle.MANIFEST, manifest | {"max_length": "long"})
    with pytest.raises(InputError, match=r"manifest\.json is corrupt: .*max_length"):
        bundle.read_manifest(directory)
