"""The schemas of run.json, checkpoint.json and manifest.json, and their migrations."""

import json
import shutil

import pytest
from helpers import BUNDLE, FIXTURES_V1, RUN

from mt_dist import InputError
from mt_dist.config.loader import FIELDS_BY_KEY
from mt_dist.storage import bundle, checkpoint, run
from mt_dist.storage.files import read_versioned_json, write_json

VERSION_2_RUN = FIXTURES_V1.with_name("v2") / "run"
MANIFEST_PATH = BUNDLE / bundle.MANIFEST
CHECKPOINT_PATH = checkpoint.list_checkpoints(RUN)[-1] / checkpoint.METADATA


def test_every_key_missing_from_version_1_has_a_migration_value():
    stored_keys = json.loads((RUN / run.METADATA).read_text())["settings"].keys()
    assert FIELDS_BY_KEY.keys() - stored_keys == run.VERSION_1_MISSING_VALUES.keys()


def test_every_key_missing_from_version_2_has_a_migration_value():
    stored_keys = json.loads((VERSION_2_RUN / run.METADATA).read_text())["settings"].keys()
    assert FIELDS_BY_KEY.keys() - stored_keys == run.VERSION_2_MISSING_VALUES.keys()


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
