"""`mt-dist translate` on documents and directories, and the shipped model on each format."""

import gzip
import json
import os
import pty
import stat
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import BUNDLE, MT_DIST, ROOT, run_cli, run_cli_expecting_error, run_command
from scripted_translators import DOCUMENTS, read_sample
from translate_command import run_translate

from benchmarks.document_structure import MARKDOWN, read_html_structure
from mt_dist import InputError, Translator
from mt_dist.documents import detect_format

SENTENCE = "Le ministre cherche le jardin."


@pytest.fixture(autouse=True)
def create_input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in/guide/empty").mkdir(parents=True)
    Path("in/guide/a.md").write_text(f"# {SENTENCE}\n", "utf-8")
    Path("in/b.txt").write_text(f"<b>{SENTENCE}</b>\n", "utf-8")
    Path("in/logo.png").write_bytes(b"\x89PNG\0")


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*"))


def test_suffix_selects_format_and_option_overrides_it(translator):
    Path("a.JSON.gz").write_bytes(
        gzip.compress(source := json.dumps({SENTENCE: SENTENCE}).encode())
    )
    run_translate("-i", "a.JSON.gz", "-o", "out")
    expected = {SENTENCE: translator.translate([SENTENCE])[0]}
    assert json.loads(Path("out").read_bytes()) == expected
    run_translate("-i", "a.JSON.gz", "-o", "out", "--format", "text")
    assert Path("out").read_text("utf-8").splitlines() == translator.translate([source.decode()])
    assert json.loads(run_cli("translate", BUNDLE, "--format", "json", stdin=source)) == expected


def test_malformed_document_names_its_line_and_writes_nothing():
    Path("in/z.json").write_text('{\n"a": }')
    message = run_cli_expecting_error("translate", BUNDLE, "-i", "in/z.json", "-o", "out")
    assert "z.json, line 2: invalid JSON" in message
    with pytest.raises(InputError, match=r"z\.json, line 2"):
        run_translate("-i", "in", "-o", "out")
    assert os.listdir() == ["in"]  # noqa: PTH208


def test_directory_is_mirrored(translator):
    Path("in/.hidden.json").write_text("not JSON")
    Path("in/index.md").symlink_to(Path("in/guide/a.md").resolve())
    Path("in/loop").symlink_to("loop")
    Path("in/b.txt").chmod(0o600)
    for _ in range(2):
        run_translate("-i", "in", "-o", "out")
    assert list_files("out") == list_files("in")
    assert Path("out/index.md").readlink() == Path("guide/a.md")
    assert Path("out/index.md").read_text("utf-8") == f"# {translator.translate([SENTENCE])[0]}\n"
    lines = Path("out/b.txt").read_text("utf-8").splitlines()
    assert lines == translator.translate([f"<b>{SENTENCE}</b>"])
    assert stat.S_IMODE(Path("out/b.txt").stat().st_mode) == 0o600
    for name in "logo.png", ".hidden.json":
        assert Path("out", name).read_bytes() == Path("in", name).read_bytes()


def test_format_option_applies_to_directory_of_one_format(translator):
    Path("notes").mkdir()
    Path("notes/a.txt").write_text(source := f"{SENTENCE}\n\n    {SENTENCE}\n", "utf-8")
    run_translate("-i", "notes", "-o", "out", "--format", "markdown")
    expected = f"{translator.translate([SENTENCE])[0]}\n\n    {SENTENCE}\n"  # code is copied
    assert Path("out/a.txt").read_text("utf-8") == expected != source


def test_output_within_input_directory_is_not_translated_again():
    expected = list_files("in")
    for _ in range(2):
        run_translate("-i", "in", "-o", "in/en")
    assert list_files("in/en") == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-i in", "name the output directory"),
        ("-i in -o in", "also an input"),
        ("-i in -o alias", "also an input"),
        ("-i in -o in/b.txt", "must be a directory"),
        ("-i in/guide/empty -o out", "no file with the suffix"),
        ("-i in/guide/a.md -o in/guide/a.md", "also an input"),
        ("-i in/guide/a.md --details", "--format text"),
        ("-i in -o out --format html", r"several formats in in \(markdown, text\)"),
        ("-i in -o out --raw", "--raw needs plain text"),
    ],
)
def test_invalid_paths_and_options_change_nothing(arguments, message):
    Path("alias").mkdir()
    Path("alias/guide").symlink_to("../in/guide")
    files = list_files(".")
    with pytest.raises(InputError, match=message):
        run_translate(*arguments.split())
    assert list_files(".") == files and SENTENCE in Path("in/guide/a.md").read_text("utf-8")


def test_directory_shows_progress_on_terminal():
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*MT_DIST, "translate", BUNDLE, "-i", "in", "-o", "out"], stderr=terminal)
    os.close(terminal)
    display = b""
    with os.fdopen(reader, "rb", buffering=0) as stream, suppress(OSError):  # Linux ends with EIO
        while block := stream.read(4096):
            display += block
    assert b"0/2" in display and b"Files translated: 2, copied: 1" in display


def test_plain_text_imports_no_adapter():
    code = (
        "import sys; from mt_dist.cli.main import main; main('translate'); "
        "print(*sys.modules, file=sys.stderr)"
    )
    command = [sys.executable, "-c", code, BUNDLE, "-i", "in/b.txt"]
    modules = set(run_command(command)[1].split())
    assert "onnxruntime" in modules
    assert not modules & {"mt_dist.documents.inline", "polib", "pyromark", "turbohtml"}


def test_shipped_model_keeps_structure_of_samples():
    model = Translator("europarl-fr-en")
    sources = {path.name: read_sample(path.name) for path in DOCUMENTS.iterdir()}
    sources["rapport.md"] = (ROOT / "examples" / "rapport.md").read_text("utf-8")
    outputs = {
        name: model.translate_document(x, detect_format(name)) for name, x in sources.items()
    }
    assert all(outputs[name] != source for name, source in sources.items())
    for name, render in (
        ("page.html", str),
        ("notes.md", MARKDOWN.render),
        ("rapport.md", MARKDOWN.render),
    ):
        assert read_html_structure(render(outputs[name])) == read_html_structure(
            render(sources[name])
        )
    assert outputs["cues.srt"].count("\r\n") == sources["cues.srt"].count("\r\n")
    assert "Zoé" in json.loads(outputs["locale.json"])["vote"]["merci"].format(name="Zoé")
    assert outputs["units.xlf"].count('<g id="a">') == 2
