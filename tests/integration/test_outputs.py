"""No command loses a user's file, leaks data, or hides why it cannot write."""

import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import (
    BUNDLE,
    INPUTS,
    INT8_BUNDLE,
    MT_DIST,
    RUN,
    run_cli_expecting_error,
    run_command,
)

from mt_dist import InputError, Translator, evaluate_models
from mt_dist.storage.outputs import open_output

TRANSLATE = shlex.join([*MT_DIST, "translate", str(BUNDLE)])
TEST_SET = INPUTS / "clean"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MT_DIST_CACHE", str(tmp_path / "cache"))
    shutil.copyfile(INPUTS / "clean.fr", "a.fr")


def run_shell(script, status=0):
    return run_command(["bash", "-c", script], status)[1]


@pytest.mark.parametrize("value", [None, "0"])
def test_onnxruntime_telemetry_is_off_unless_user_sets_it(tmp_path, value):
    (home := tmp_path / "home").mkdir()
    # Without the variables of CI, under which onnxruntime turns telemetry off by itself.
    env = {"HOME": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    code = "import mt_dist, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    if value is None:
        code += f"; mt_dist.Translator({str(BUNDLE)!r}).translate(['Oui'])"
    else:
        env["ORT_DISABLE_TELEMETRY"] = value
    output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert output.strip() == (value or "1") and not list(home.iterdir())


def test_output_equal_to_stdin_is_rejected():
    assert "also an input" in run_shell(f"{TRANSLATE} -o a.fr < a.fr", 2)
    assert Path("a.fr").read_bytes() == (INPUTS / "clean.fr").read_bytes()


@pytest.mark.parametrize("model", [BUNDLE, RUN], ids=lambda path: path.name)
def test_output_onto_file_of_model_is_rejected(tmp_path, model):
    copy = shutil.copytree(model, tmp_path / "model")
    for path in filter(Path.is_file, copy.rglob("*")):
        with pytest.raises(InputError, match="part of a model"), open_output(path):
            pass
    for path in [copy / "notes.txt", tmp_path / "run.json"] * 2:
        with open_output(path) as file:
            file.write("{}")


def test_two_reports_in_one_file_are_rejected(tmp_path):
    with pytest.raises(InputError, match="two reports"):
        evaluate_models(BUNDLE, TEST_SET, {"json": "f", "csv": tmp_path / "f"})
    assert not Path("f").exists()


def test_regular_file_under_dev_is_replaced():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        for text in "first", "second":
            with open_output(Path(directory, "out")) as file:
                file.write(text)
        assert Path(directory, "out").read_text() == "second"


@pytest.mark.parametrize("redirection", ["/proc/self/fd/1 >> log", "/dev/fd/7 7>> log"])
def test_output_to_inherited_descriptor_appends(redirection):
    Path("log").write_text("earlier\n")
    run_shell(f"{TRANSLATE} -i a.fr -o {redirection}")
    lines = Path("log").read_text().splitlines()
    assert lines[0] == "earlier" and len(lines) == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("<&-", "standard input is closed"),
        ("-i a.fr >&-", "standard output is closed"),
        ("-i a.fr > /dev/full", "standard output: No space left on device"),
        ("-i a.fr -o /dev/full", "/dev/full: No space left on device"),
    ],
)
def test_unusable_stream_is_named(arguments, message):
    assert run_shell(f"{TRANSLATE} {arguments}", 2) == f"mt-dist: error: {message}\n"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_failed_print_names_stdout(unbuffered):
    script = f"PYTHONUNBUFFERED={unbuffered} {shlex.join(MT_DIST)} cache list > /dev/full"
    assert run_shell(script, 2) == "mt-dist: error: standard output: No space left on device\n"


def test_failed_write_names_output_file():
    message = run_cli_expecting_error(
        *("translate", BUNDLE, "-i", "a.fr", "-o", "out.en"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
    )
    assert "out.en: File too large" in message and not list(Path().glob("*out.en*"))


def test_tilde_is_expanded_in_every_path_of_a_job(tmp_path, monkeypatch):
    home = shutil.copytree(INPUTS, tmp_path / "home")
    shutil.copytree(BUNDLE, home / "bundle")
    monkeypatch.setenv("HOME", str(home))
    (home / "job.yaml").write_text(
        "models: [~/bundle]\nbaseline: ~/clean.en\ncache_dir: ~/cache\n"
        "test_sets: [~/clean, {source: ~/notepad.fr, references: ~/notepad.en}]\n"
        "json: ~/r.json\ncsv: ~/r.csv\nhtml: ~/r.html\n"
    )
    result = evaluate_models(job_file="~/job.yaml")
    assert len(result.scores) == 4 and len(list(home.glob("r.*"))) == 3
    assert (home / "cache").is_dir() and not Path("~").exists()


def test_reports_contain_no_cache_directory(tmp_path):
    shutil.copytree(BUNDLE, "bundle")
    evaluate_models("bundle", TEST_SET, {name: f"r.{name}" for name in ("json", "csv", "html")})
    assert all(str(tmp_path) not in path.read_text("utf-8") for path in Path().glob("r.*"))
    (record,) = json.loads(Path("r.json").read_text())["results"]
    assert (tmp_path / "cache" / record["translations"]).is_file()


def test_cached_cpu_result_is_not_served_for_missing_device():
    assert evaluate_models(BUNDLE, TEST_SET).scores
    result = evaluate_models(BUNDLE, TEST_SET, {"device": "cuda"})
    assert not result.scores and "onnxruntime-gpu[cuda,cudnn]" in result.failures[0].error


@pytest.mark.parametrize("pattern", ["translations-*.txt", "translations-*.json", "corpus-*"])
def test_truncated_evaluation_cache_file_is_rebuilt(tmp_path, pattern):
    (expected,) = evaluate_models(BUNDLE, TEST_SET).scores
    (path,) = tmp_path.glob(f"cache/evaluations/{pattern}")
    os.truncate(path, path.stat().st_size - 3)
    assert [scores.chrf for scores in evaluate_models(BUNDLE, TEST_SET).scores] == [expected.chrf]


def test_int8_bundle_is_rejected_on_cuda():
    with pytest.raises(InputError, match="int8 bundle, whose operators have no CUDA kernels"):
        Translator(INT8_BUNDLE, device="cuda:0")
