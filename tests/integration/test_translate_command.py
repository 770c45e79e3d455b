import gzip
import json
import shutil
import subprocess
import sys

import pytest
from helpers import (
    BUNDLE,
    INPUTS,
    INT8_BUNDLE,
    MT_DIST,
    ROOT,
    generate_pairs,
    run_cli,
    run_cli_expecting_error,
    run_command,
    write_lines,
)
from translate_command import run_translate

from mt_dist import InputError

SOURCES, TARGETS = generate_pairs(30)
TEXT = "".join(f"{line}\n" for line in SOURCES).encode()


@pytest.fixture(scope="module")
def clean_output():
    return run_translate("-i", INPUTS / "clean.fr")


@pytest.mark.parametrize(
    "name", ["notepad", "inner-breaks", "decomposed", "windows-1252", "utf-16"]
)
def test_file_variant_translates_like_clean_file(name, clean_output):
    arguments = ["-i", INPUTS / f"{name}.fr"]
    if name[-1].isdigit():
        with pytest.raises(InputError, match=r"line 1.*--encoding"):
            run_translate(*arguments)
        arguments += ["--encoding", name]
    assert run_translate(*arguments) == clean_output


def test_standard_streams_are_utf8_in_any_locale(translator):
    lines, locale = (
        ["Le ministre cherche 東京 à Noël."],
        {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"},
    )
    output = run_cli("translate", BUNDLE, stdin=lines[0].encode(), env=locale)
    assert output.splitlines() == translator.translate(lines) and "東京" in output


def test_blank_and_unusual_lines_stay_aligned():
    lines = run_translate("-i", INPUTS / "to-translate.fr").split("\n")[:-1]
    assert [bool(line) for line in lines] == [True, False, False, False, True, True, True, True]
    assert run_translate("-i", INPUTS / "blank-rows.fr").count("\n") == 10


def test_pipe_is_translated_line_by_line_and_may_close(translator):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([*MT_DIST, "translate", BUNDLE], bufsize=0, **pipes)
    for line in SOURCES[:2]:
        process.stdin.write(f"{line}\n".encode())
        assert process.stdout.readline().decode() == translator.translate([line])[0] + "\n"
    process.stdout.close()
    process.stdin.write(TEXT)
    assert process.wait(60) == 0 and process.stderr.read() == b""


def test_failed_job_preserves_existing_output(tmp_path):
    (tmp_path / "in").write_bytes(TEXT + b"\n" * 1_100_000 + b"\xff")
    output = write_lines(tmp_path / "out", ["old"])
    assert "line 1100031" in run_cli_expecting_error(
        "translate", BUNDLE, "-i", tmp_path / "in", "-o", output
    )
    assert output.read_text() == "old\n" and len(list(tmp_path.iterdir())) == 2


def test_output_equal_to_input_is_rejected(tmp_path):
    path = write_lines(tmp_path / "text", SOURCES)
    assert "also an input" in run_cli_expecting_error("translate", BUNDLE, "-i", path, "-o", path)
    assert path.read_bytes() == TEXT


def test_nbest_rows_in_compressed_output(tmp_path, translator):
    run_translate(
        "--nbest", 2, "-i", write_lines(tmp_path / "in", SOURCES), "-o", tmp_path / "out.gz"
    )
    rows = [
        row.split("\t")
        for row in gzip.decompress((tmp_path / "out.gz").read_bytes()).decode().splitlines()
    ]
    assert [int(row[0]) for row in rows] == sorted([*range(1, 31)] * 2)
    assert rows[0][2] == translator.translate(SOURCES[:1])[0] and float(rows[0][1]) > float(
        rows[1][1]
    )


def test_score_command_matches_translator(tmp_path, translator):
    source, target = write_lines(tmp_path / "s", SOURCES), write_lines(tmp_path / "t", TARGETS)
    rows = run_cli("score", BUNDLE, "--source", source, "--target", target).splitlines()
    expected = [score.log_probability for score in translator.score(SOURCES, TARGETS)]
    assert [float(row.split("\t")[0]) for row in rows] == pytest.approx(expected, abs=1e-3)


def test_invalid_model_or_option_is_rejected(tmp_path):
    assert "no such model" in run_cli_expecting_error("translate", tmp_path / "missing")
    assert "No such file" in run_cli_expecting_error(
        "translate", BUNDLE, "-i", tmp_path / "missing"
    )
    with pytest.raises(InputError, match="not a model"):
        run_translate(model=tmp_path)
    with pytest.raises(InputError, match="beam"):
        run_translate("--beam", 0)
    copy = shutil.copytree(BUNDLE, tmp_path / "copy")
    (copy / "weights.bin").write_bytes((copy / "weights.bin").read_bytes()[:-1])
    with pytest.raises(InputError, match=r"weights\.bin is corrupt"):
        run_translate(model=copy)


@pytest.mark.parametrize("bundle", [BUNDLE, INT8_BUNDLE], ids=lambda path: path.name)
def test_export_scripts_match_translate_command(tmp_path, bundle):
    path = write_lines(tmp_path / "in", [*SOURCES, ""])
    for script, options in ("translate_onnx.py", []), ("minimal_decoder.py", ["--raw"]):
        expected = run_translate("-i", path, *options, model=bundle)
        command = [sys.executable, "-X", "importtime", ROOT / "export" / script, bundle]
        output, imports = run_command(command, stdin=TEXT + b"\n")
        assert output == expected and " torch\n" not in imports
    assert "mt_dist.inference" not in imports


def test_glossary_option_forces_terms_and_rejects_malformed_file(tmp_path):
    glossary = write_lines(tmp_path / "terms.tsv", ["jardin\tyard"])
    for name in "a.txt", "a.html":
        path = write_lines(tmp_path / name, ["Le ministre cherche le jardin."])
        assert "yard" in run_translate("--glossary", glossary, "-i", path)
    write_lines(glossary, ["jardin\tyard", "voiture car"])
    error = run_cli_expecting_error("translate", BUNDLE, "--glossary", glossary)
    assert "terms.tsv, line 2" in error


def test_details_are_json_lines_with_same_text(tmp_path, translator):
    lines = [*SOURCES[:2], ""]
    output = run_translate("--details", "-i", write_lines(tmp_path / "in", lines))
    records = list(map(json.loads, output.splitlines()))
    assert [record["text"] for record in records] == translator.translate(lines)
    assert set(records[0]) == {"text", "alignment", "confidence", "word_confidences", "warnings"}
    assert records[0]["alignment"] and 0 <= records[0]["confidence"] <= 1
