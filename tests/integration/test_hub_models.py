"""Uploads to and downloads from a Hub on loopback, through the real client."""

import json
import shutil
import socket
import sys
from pathlib import Path

import pytest
from helpers import (
    BUNDLE,
    INT8_BUNDLE,
    MT_DIST,
    ROOT,
    RUN,
    generate_pairs,
    run_cli,
    run_command,
    write_lines,
)
from huggingface_hub import constants
from loopback_hub import TOKEN, LoopbackHub, Repository

from mt_dist import InputError, Translator, check_bundle, evaluate_models, upload_bundle
from mt_dist.environment import get_cache_directory
from mt_dist.inference.models import compute_model_digest, find_bundle
from mt_dist.storage import hub
from mt_dist.storage.cache import clear_cache, list_entries
from mt_dist.training.parent import open_parent

NAME = "hf:owner/model"
BUNDLE_FILES = {path.name for path in BUNDLE.iterdir()}


def set_endpoint(monkeypatch, url):
    """The client reads the environment when it is imported, so its constants are set as well."""
    monkeypatch.setenv("HF_ENDPOINT", url)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", url)


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    server = LoopbackHub()
    set_endpoint(monkeypatch, server.url)
    settings = {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True, "HF_HUB_ETAG_TIMEOUT": 10}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(int(value)))
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MT_DIST_CACHE", str(tmp_path / "cache"))
    hub.clear_revision_cache()
    yield server
    server.stop()


@pytest.fixture
def repository(server):
    """`NAME`, which holds BUNDLE."""
    server.repositories["owner/model"] = Repository(is_private=True)
    server.repositories["owner/model"].add_commit(read_files(BUNDLE))
    return server.repositories["owner/model"]


@pytest.fixture
def warnings(monkeypatch):
    messages = []
    monkeypatch.setattr(hub.logger, "warning", messages.append)
    return messages


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def fetch_precision(name):
    """As a new command would, with an empty revision cache."""
    hub.clear_revision_cache()
    return json.loads((find_bundle(name) / "manifest.json").read_text())["precision"]


def test_bundle_comes_back_with_the_same_translations_also_offline(server):
    sources, _ = generate_pairs(20)
    expected = Translator(INT8_BUNDLE).translate(sources)
    stdout, stderr = run_command([*MT_DIST, "upload", INT8_BUNDLE, NAME])
    assert "(private)" in stdout and not stderr
    assert server.repositories["owner/model"].is_private
    assert Translator(NAME).translate(sources) == expected
    server.stop()
    assert run_cli("translate", NAME, stdin="\n".join(sources).encode()).splitlines() == expected


def test_upload_needs_no_torch():
    code = "import sys, mt_dist; mt_dist.upload_bundle(*sys.argv[1:]); print(*sys.modules)"
    assert "torch" not in run_command([sys.executable, "-c", code, BUNDLE, NAME])[0].split()


def test_upload_sends_only_the_bundle_and_its_card(server, tmp_path):
    directory = shutil.copytree(BUNDLE, tmp_path / "bundle")
    shutil.copy(RUN / "valid.json", directory)
    write_lines(directory / "train.fr", ["Texte confidentiel."])
    write_lines(directory / "README.md", ["# Edited"])
    result = upload_bundle(directory, NAME)
    files = server.repositories["owner/model"].get_files()
    assert files.keys() - {".gitattributes"} == BUNDLE_FILES | {"README.md"} == {*result.file_names}
    assert files["README.md"].startswith(b"---\nlanguage:\n- fr\n- en\n")
    assert files["README.md"].endswith(b"\n# Edited\n")


def test_download_fetches_only_the_bundle_and_asks_once(server, repository):
    repository.add_commit({"README.md": b"# Card", "model.py": b"", "other.bin": b"large"})
    Translator(NAME), compute_model_digest(NAME), Translator(Path(NAME))
    paths = [request for request in server.requests if request.startswith("GET /owner")]
    assert sorted(Path(path).name for path in paths) == sorted(BUNDLE_FILES | {"README.md"})
    assert sum("/api/models/" in request for request in server.requests) == 1
    assert [entry.description[:15] for entry in list_entries(get_cache_directory())] == [NAME + "@"]
    clear_cache(get_cache_directory())
    assert not list_entries(get_cache_directory())
    assert fetch_precision(NAME) == "fp32"


def test_revisions_select_branches_commits_and_pull_requests(server):
    first = upload_bundle(BUNDLE, NAME)
    upload_bundle(INT8_BUNDLE, f"{NAME}@int8+shortlist")
    server.repositories["owner/model"].add_commit(read_files(INT8_BUNDLE), "refs/pr/1")
    assert fetch_precision(f"{NAME}@int8+shortlist") == "int8"
    assert fetch_precision(Path(f"{NAME}@refs/pr/1")) == "int8"
    old_digest = compute_model_digest(NAME)
    upload_bundle(INT8_BUNDLE, NAME)
    assert old_digest != compute_model_digest(NAME) == compute_model_digest(INT8_BUNDLE)
    server.requests.clear()
    assert fetch_precision(first.model) == "fp32" and not server.requests


@pytest.mark.parametrize("failure", ["status 503", "unreachable", "timed out", "offline"])
def test_cached_bundle_is_used_if_the_hub_fails(server, repository, monkeypatch, warnings, failure):
    fetch_precision(NAME)
    with socket.create_server(("127.0.0.1", 0)) as silent_socket:
        if failure == "status 503":
            server.failure_status = 503
        elif failure == "unreachable":
            server.stop()
        elif failure == "timed out":
            set_endpoint(monkeypatch, f"http://127.0.0.1:{silent_socket.getsockname()[1]}")
            monkeypatch.setattr(hub, "TIMEOUT_SECONDS", 0.1)
        else:
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert fetch_precision(NAME) == "fp32"
        assert [failure in text for text in warnings] == ([] if failure == "offline" else [True])
        with pytest.raises(InputError, match=f"(?i)hf:owner/other is not cached, and .*{failure}"):
            Translator("hf:owner/other")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"weights.bin": b"truncated"}, "weights.bin is corrupt: its checksum has changed"),
        ({"encoder.onnx": None}, "it is not an mt-dist bundle: it has no encoder.onnx"),
        ({"manifest.json": None}, "it is not an mt-dist bundle: it has no manifest.json"),
        ({"manifest.json": b"{}"}, "manifest.json does not describe an mt-dist bundle"),
        (
            {"manifest.json": read_files(BUNDLE)["manifest.json"].replace(b'"weig', b'"../weig')},
            "manifest.json is corrupt",
        ),
    ],
)
def test_invalid_update_is_rejected_and_keeps_the_last_download(server, repository, files, message):
    fetch_precision(NAME)
    repository.add_commit(files)
    with pytest.raises(InputError, match=f"^cannot download {NAME}: {message}"):
        fetch_precision(NAME)
    server.stop()
    assert Translator(NAME).translate(generate_pairs(1)[0]) != [""]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf:owner/absent", "the Hub has no such repository"),
        (f"{NAME}@absent", "no such revision"),
        ("hf:model", "expected hf:OWNER/NAME"),
        (f"{NAME}@", "expected hf:OWNER/NAME"),
        ("hf:owner/..", "its name is not valid"),
        (f"{NAME}+{RUN}", f"{NAME} is a bundle, and an ensemble takes only runs"),
    ],
)
def test_invalid_name_is_rejected(repository, name, message):
    with pytest.raises(InputError, match=message):
        Translator(name)


def test_missing_token_is_named(repository, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="For a private one, set HF_TOKEN"):
        Translator(NAME)
    with pytest.raises(InputError, match=r"cannot upload to .* status 401 .* set HF_TOKEN"):
        upload_bundle(BUNDLE, "hf:owner/new")


@pytest.mark.parametrize("is_public", [False, True])
def test_upload_requires_the_visibility_of_an_existing_repository(server, is_public):
    upload_bundle(BUNDLE, NAME, public=is_public)
    with pytest.raises(InputError, match=f"repository is {'public' if is_public else 'private'}"):
        upload_bundle(INT8_BUNDLE, NAME, public=not is_public)
    assert server.repositories["owner/model"].is_private != is_public
    assert read_files(INT8_BUNDLE)["weights.bin"] not in server.lfs_objects.values()


@pytest.mark.parametrize(
    "files",
    [{"config.json": b"{}"}, {"manifest.json": b'{"name": "web app"}'}, {"manifest.json": b"\xff"}],
)
@pytest.mark.parametrize(
    ("occupied_revision", "revision"),
    [("main", "main"), ("main", "new"), ("other", "other"), ("refs/pr/1", "refs/pr/1")],
)
def test_upload_does_not_overwrite_another_model(server, files, occupied_revision, revision):
    repository = server.repositories["owner/model"] = Repository(is_private=True)
    repository.add_commit(files, occupied_revision)
    refs = dict(repository.refs)
    with pytest.raises(InputError, match=f"holds {min(files)} and no mt-dist bundle"):
        upload_bundle(BUNDLE, f"{NAME}@{revision}")
    assert repository.refs == refs


@pytest.mark.parametrize("metadata", ["license: [mit", "- a list", "license: unregistered"])
def test_invalid_card_creates_no_repository(server, tmp_path, metadata):
    directory = shutil.copytree(BUNDLE, tmp_path / "bundle")
    write_lines(directory / "README.md", ["---", metadata, "---", "# Card"])
    with pytest.raises(InputError, match=r"^[^\n]*README\.md has invalid metadata: [^\n]+$"):
        upload_bundle(directory, NAME)
    assert not server.repositories


@pytest.mark.parametrize("revision", ["main", "commit", "alias"])
@pytest.mark.parametrize("file_name", ["weights.bin", "manifest.json"])
def test_corrupt_download_is_downloaded_again(repository, warnings, file_name, revision):
    commit = repository.refs["alias"] = repository.refs["main"]
    path = find_bundle(NAME) / file_name
    # The same size, and a manifest that is still valid.
    path.write_bytes(path.read_bytes().replace(b"fr" if "json" in file_name else b"\0\0", b"de"))
    fetch_precision(f"{NAME}@{commit if revision == 'commit' else revision}")
    assert path.read_bytes() == (BUNDLE / file_name).read_bytes()
    assert [f"{file_name} is corrupt" in text for text in warnings] == [True]


def test_upload_rejects_invalid_input_before_any_request(server, tmp_path):
    corrupt = shutil.copytree(BUNDLE, tmp_path / "corrupt")
    (corrupt / "weights.bin").write_bytes(b"")
    for model, name, message in [
        (RUN, NAME, "is a run, not a bundle: export it first"),
        (corrupt, NAME, "weights.bin is corrupt"),
        (BUNDLE, "owner/model", "expected hf:OWNER/NAME"),
        (BUNDLE, f"{NAME}@{'0' * 40}", "must be a branch"),
    ]:
        with pytest.raises(InputError, match=message):
            upload_bundle(model, name)
    assert not server.requests


def test_check_and_fine_tuning_take_a_hub_name(repository):
    assert check_bundle(RUN, NAME).exact_match_rate == 1
    assert open_parent(NAME).tokenizers.digest == open_parent(str(RUN)).tokenizers.digest


def test_evaluation_resolves_each_name_once_for_all_workers(server, repository, tmp_path):
    repository.add_commit(read_files(INT8_BUNDLE), "refs/pr/1")
    job = write_lines(tmp_path / "job.yaml", [f"models: [{NAME}, {NAME}@refs/pr/1, hf:a/absent]"])
    result = evaluate_models(test_sets=ROOT / "examples" / "synthetic", job_file=job)
    assert [x.model for x in result.scores if x.bleu > 50] == [NAME, f"{NAME}@refs/pr/1"]
    assert [failure.model for failure in result.failures] == ["hf:a/absent"]
    assert sum("/api/models/owner/" in request for request in server.requests) == 2
