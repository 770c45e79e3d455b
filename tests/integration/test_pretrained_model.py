"""The pretrained model in the package."""

import json
import shutil

from helpers import BUNDLE, ROOT, generate_pairs, run_cli

from mt_dist import Translator
from mt_dist.inference.models import PRETRAINED_MODELS

NAME = "europarl-fr-en"
EXAMPLES = ROOT / "examples" / "real"


def test_pretrained_model_with_card_fits_in_8_mb():
    sizes = {path.name: path.stat().st_size for path in PRETRAINED_MODELS[NAME].iterdir()}
    assert "README.md" in sizes and sum(sizes.values()) <= 8_000_000


def test_pretrained_name_is_accepted_as_model():
    out = run_cli("translate", NAME, stdin=b"Reprise de la session\n")
    assert out == Translator(NAME).translate(["Reprise de la session"])[0] + "\n"
    files = ["--source", f"{EXAMPLES}.fr", "--target", f"{EXAMPLES}.en"]
    means = [float(row.split()[2]) for row in run_cli("score", NAME, *files).splitlines()]
    assert len(means) == 3 and min(means) > -2


def test_pretrained_model_translates_real_french(tmp_path):
    run_cli("evaluate", NAME, "--test-set", EXAMPLES, "--json", tmp_path / "scores.json")
    (record,) = json.loads((tmp_path / "scores.json").read_text())["results"]
    assert record["model"] == NAME and record["bleu"] > 40


def test_local_directory_shadows_pretrained_name(tmp_path, monkeypatch, translator):
    shutil.copytree(BUNDLE, tmp_path / NAME)
    monkeypatch.chdir(tmp_path)
    sources = generate_pairs(5)[0]
    assert Translator(NAME).translate(sources) == translator.translate(sources)
