import csv
import json
import shutil
import sys
from html.parser import HTMLParser

import pytest
from helpers import (
    BUNDLE,
    INPUTS,
    INT8_BUNDLE,
    MT_DIST,
    ROOT,
    RUN,
    generate_pairs,
    run_cli,
    run_cli_expecting_error,
    run_command,
    write_corpus,
    write_lines,
)

from mt_dist.evaluation.metrics import BLOCK_LINES
from mt_dist.evaluation.tutorial_score import compute_tutorial_score

SOURCES, TARGETS = generate_pairs(60)
DEGRADED_HYPOTHESES = [line.replace("the ", "a ").replace("s ", " ") for line in TARGETS]
FILES = ["--source", "set.fr", "--reference", "set.en"]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MT_DIST_CACHE", str(tmp_path / "cache"))
    write_corpus(tmp_path / "set", SOURCES, TARGETS)
    write_lines(tmp_path / "worse.txt", DEGRADED_HYPOTHESES)


def run_evaluate(*arguments, **options):
    run_cli("evaluate", *arguments, "--json", "out.json", **options)
    with open("out.json", encoding="utf-8") as file:  # noqa: PTH123
        return json.load(file)


def run_sacrebleu(*arguments):
    command = [sys.executable, "-m", "sacrebleu", *arguments, "--width", 6]
    return json.loads(run_command(command)[0])


def test_scores_match_sacrebleu_cli(tmp_path):
    write_lines(tmp_path / "second.en", [line.replace("e ", "é ") for line in DEGRADED_HYPOTHESES])
    checkpoint = next((RUN / "checkpoints").iterdir())
    options = ["--reference", "second.en", "--ter", "--confidence"]
    results = run_evaluate(checkpoint, INT8_BUNDLE, "worse.txt", *FILES, *options)["results"]
    assert [result["test_set"] for result in results] == ["set"] * 3
    for result in results:
        arguments = [
            "set.en",
            "second.en",
            "-i",
            tmp_path / "cache" / result["translations"] if "threads" in result else "worse.txt",
            "-m",
            "bleu",
            "chrf",
            "ter",
        ]
        for name, expected in zip(
            ["bleu", "chrf", "ter"], run_sacrebleu(*arguments, "--confidence"), strict=True
        ):
            assert result[name] == pytest.approx(expected["score"], abs=1e-6)
            assert result[f"{name}_interval"] == pytest.approx(expected["confidence_var"], abs=1e-5)
            assert result.get(f"{name}_signature", result["signature"]) == expected["signature"]
    assert sum(bucket["sentences"] for bucket in results[0]["bleu_by_source_length"].values()) == 60


def test_multi_block_test_set_matches_sacrebleu_cli(tmp_path):
    sources, targets = generate_pairs(2 * BLOCK_LINES + 7)
    write_corpus(tmp_path / "set", sources, targets)
    write_lines(tmp_path / "worse.txt", [line.replace("the ", "a ") for line in targets])
    (result,) = run_evaluate("worse.txt", *FILES)["results"]
    expected = [
        output["score"]
        for output in run_sacrebleu("set.en", "-i", "worse.txt", "-m", "bleu", "chrf")
    ]
    assert [result["bleu"], result["chrf"]] == pytest.approx(expected, abs=1e-6)


def test_p_values_match_sacrebleu_and_are_1_for_identical_systems(tmp_path):
    write_lines(tmp_path / "duplicate.txt", DEGRADED_HYPOTHESES)
    write_lines(tmp_path / "close.txt", TARGETS[:3] + DEGRADED_HYPOTHESES[3:])
    arguments = ["duplicate.txt", "close.txt", "set.en", "--baseline", "worse.txt", *FILES]
    _, duplicate, close, perfect = run_evaluate(*arguments)["results"]
    assert (
        duplicate["bleu_p_value"] == duplicate["chrf_p_value"] == 1
        and perfect["bleu_p_value"] < 0.01
    )
    expected = run_sacrebleu("set.en", "-i", "worse.txt", "close.txt", "--paired-bs")
    assert close["bleu_p_value"] == pytest.approx(expected[1]["BLEU"]["p_value"])


def test_bleu_tokenizer_follows_language_and_lowercase_ignores_case(tmp_path):
    write_lines(tmp_path / "upper.txt", map(str.upper, TARGETS))
    (result,) = run_evaluate("upper.txt", *FILES, "--lowercase", "--languages", "fr-zh")["results"]
    assert result["bleu"] == pytest.approx(100) and "case:lc|eff:no|tok:zh" in result["signature"]


@pytest.mark.parametrize(
    "name", ["notepad", "inner-breaks", "decomposed", "windows-1252", "utf-16"]
)
def test_file_variant_scores_like_clean_file(name):
    def get_or_compute_scores(name, *options):
        files = ["--source", INPUTS / f"{name}.en", "--reference", INPUTS / f"{name}.fr"]
        if not options:
            return run_evaluate(INPUTS / "clean.fr", INPUTS / f"{name}.fr", *files)["results"]
        assert "--encoding" in run_cli_expecting_error("evaluate", INPUTS / f"{name}.fr", *files)
        return run_evaluate(INPUTS / f"{name}.fr", *files, *options)["results"]

    for result in get_or_compute_scores(
        name, *(["--encoding", name] if name[-1].isdigit() else [])
    ):
        assert (result["bleu"], result["chrf"]) == pytest.approx((100, 100))


def test_unequal_line_counts_are_rejected():
    short = ["--source", INPUTS / "one-short.fr", "--reference", INPUTS / "one-short.en"]
    assert "has 6 lines, but" in run_cli_expecting_error("evaluate", BUNDLE, *short)
    assert "has 60 lines, but" in run_cli_expecting_error("evaluate", INPUTS / "clean.en", *FILES)


def test_failed_gate_exits_with_status_1():
    assert (
        "below the minimum"
        in run_command([*MT_DIST, "evaluate", "worse.txt", *FILES, "--min-bleu", 90], 1)[1]
    )
    arguments = [*MT_DIST, "evaluate", "worse.txt", "--baseline", "set.en", *FILES, "--max-drop"]
    assert "below the baseline" in run_command([*arguments, 1], 1)[1]
    run_command([*arguments, 99, "--min-bleu", 5])


def test_failed_model_does_not_affect_other_results(tmp_path):
    broken = shutil.copytree(RUN, tmp_path / "broken")
    (broken / "best.safetensors").write_bytes(b"invalid")
    output = run_evaluate("missing", "broken", BUNDLE, *FILES, status=2)
    assert [result["model"] for result in output["results"]] == [str(BUNDLE)]
    assert [failure["model"] for failure in output["failures"]] == ["missing", "broken"]


def test_sharded_job_merges_and_reuses_cache(tmp_path):
    def get_cached_translations():
        return {p: p.stat().st_mtime_ns for p in tmp_path.glob("cache/*/translations-*.txt")}

    write_corpus(tmp_path / "other", *generate_pairs(10, seed=2))
    shutil.copytree(BUNDLE, "model")
    (tmp_path / "job.yaml").write_text(
        "models: [model]\n"
        "test_sets:\n- set\n- {name: mine, source: other.fr, references: other.en}\n"
    )
    for part in 1, 2:
        run_cli("evaluate", "--job", "job.yaml", "--part", f"{part}/2")
        assert len(before := get_cached_translations()) == part
    assert [r["test_set"] for r in run_evaluate("--job", "job.yaml")["results"]] == ["set", "mine"]
    assert get_cached_translations() == before

    run_evaluate("--job", "job.yaml", "--beam", 2)
    shutil.rmtree("model")
    shutil.copytree(INT8_BUNDLE, "model")
    run_evaluate("--job", "job.yaml")
    assert (
        len(get_cached_translations()) == 6 and before.items() < get_cached_translations().items()
    )


def test_named_test_set_is_read_from_sacrebleu_directory(tmp_path):
    (tmp_path / "wmt14").mkdir()
    for field, lines in {"src": SOURCES, "ref": TARGETS}.items():
        write_lines(tmp_path / "wmt14" / f"wmt14.fr-en.{field}", lines)
    for field in "docid", "genre", "origlang":
        write_lines(tmp_path / "wmt14" / f"wmt14.fr-en.{field}", ["-"] * len(SOURCES))
    write_lines(tmp_path / "ready.wmt14.txt", TARGETS)
    arguments = [BUNDLE, "ready.{test_set}.txt", "--test-set", "sacrebleu:wmt14"]
    results = run_evaluate(*arguments, env={"SACREBLEU": str(tmp_path)})["results"]
    assert [(r["test_set"], r["bleu"] > 90) for r in results] == [("wmt14", True)] * 2
    assert "'wmt14'" in run_cli_expecting_error(
        "evaluate", BUNDLE, "--test-set", "sacrebleu:wmt14x"
    )


def test_html_and_csv_reports_escape_text(tmp_path):
    lines = (INPUTS / "clean.en").read_text("utf-8").splitlines()
    write_lines(tmp_path / "=<i>.txt", [*lines[:-1], "<script>alert(1)</script> &amp;"])
    outputs = ["--html", "out.html", "--csv", "out.csv", "--languages", "fr-en"]
    run_evaluate("=<i>.txt", INPUTS / "clean.en", "--test-set", INPUTS / "clean", *outputs)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(page := (tmp_path / "out.html").read_text("utf-8"))
    assert lines[-1] in texts and "<script>alert(1)</script> &amp;" in texts and "=<i>.txt" in texts
    assert "svg" in tags and "script" not in tags and "http" not in page
    with (tmp_path / "out.csv").open() as file:
        assert next(csv.DictReader(file))["model"] == "'=<i>.txt"
    assert "also an input" in run_cli_expecting_error(
        "evaluate", "worse.txt", *FILES, "--json", "set.en"
    )


def test_evaluating_bundle_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", ROOT / "export/evaluate_bleu.py", BUNDLE, *FILES]
    out, imports = run_command([*command, "--tutorial-score"])
    assert "not sacreBLEU" in out and " onnxruntime\n" in imports and " torch\n" not in imports


def test_tutorial_score_matches_published_values():
    assert compute_tutorial_score("resumption of the session", "resumption of the session") == 1
    output = "i congratulate the rapporteur for the rapporteur ."
    reference = "i congratulate him on his excellent report ."
    assert round(compute_tutorial_score(output, reference), 3) == 0.343
    assert compute_tutorial_score("", reference) == 0


def test_plots_contain_their_labels(tmp_path):
    from mt_dist import Translator
    from mt_dist.evaluation.reports import plots

    attention = Translator(BUNDLE).attention("Le $prix$ est vert.")
    axes = plots.plot_attention(attention).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == attention.source
    assert [len(panel.lines) for panel in plots.plot_curves([RUN, RUN]).axes] == [2, 2, 2]
    run_cli("plot", "attention", BUNDLE, SOURCES[0], "-o", "attention.png")
    run_cli("plot", "curves", RUN, "-o", "curves.svg")
    assert (tmp_path / "attention.png").read_bytes().startswith(b"\x89PNG")
    assert "Validation BLEU" in (tmp_path / "curves.svg").read_text()


def test_raw_scores_the_bare_model_and_has_its_own_cache_entry(tmp_path):
    write_corpus(tmp_path / "set", [x.upper() for x in SOURCES], [x.upper() for x in TARGETS])
    default, raw = (run_evaluate(BUNDLE, *FILES, *x)["results"][0] for x in ([], ["--raw"]))
    assert default["bleu"] > 50 and raw["bleu"] < 5
