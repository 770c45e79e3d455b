"""The commands of docs/recipes.md, with a tiny model in place of the preset."""

import argparse
import importlib
import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, generate_pairs, write_corpus, write_lines

from mt_dist import Translator
from mt_dist.storage.run import Run

TINY_CONFIG = (
    "--config demo model.width=32 model.decoder_layers=1 train.max_steps=40 train.warmup_steps=5 "
    "train.learning_rate=0.02 train.batch_tokens=400 train.threads=1 train.precision=fp32 "
    "train.kernels=plain"
)
SOURCES, TARGETS = generate_pairs(120)
MONOLINGUAL = generate_pairs(80, seed=3)[1]


@pytest.fixture(autouse=True)
def write_corpora(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus("parallel", SOURCES, TARGETS)
    write_corpus("dev", *generate_pairs(10, seed=2))
    write_lines(Path("monolingual.en"), MONOLINGUAL)


def run_recipe(heading):
    """Run the section's commands in this process, which avoids their start-up time."""
    page = (ROOT / "docs" / "recipes.md").read_text("utf-8")
    for line in re.search(f"## {heading}\n.*?```sh\n(.*?)```", page, re.S)[1].splitlines():
        program, command, *argv = shlex.split(line.replace("--config europarl-small", TINY_CONFIG))
        assert program == "mt-dist"
        if command != "train":  # on busy cores, several threads make a tiny model much slower
            argv += ["--threads", "1"]
        module, parser = (
            importlib.import_module(f"mt_dist.cli.{command}"),
            argparse.ArgumentParser(),
        )
        module.add_arguments(parser)
        module.run_command(parser.parse_intermixed_args(argv))


def compute_log_probability(model, sources, targets):
    return sum(x.log_probability for x in Translator(model, threads=1).score(sources, targets))


def test_distilled_student_learns_the_translations_of_an_ensemble(capsys):
    run_recipe("Ensembles")
    assert re.search(r"^runs/seed1\+runs/seed2 +dev +\d", capsys.readouterr().out, re.M)
    run_recipe("Sequence-level distillation")
    distilled = Path("distilled.en").read_text("utf-8").splitlines()
    student, member = (
        compute_log_probability(run, SOURCES, distilled) for run in ("runs/student", "runs/seed1")
    )
    assert student > member


def test_back_translation_trains_on_real_and_sampled_pairs(capsys):
    run_recipe("Back-translation")
    sampled = Path("sampled.fr").read_text("utf-8").splitlines()
    assert sampled != Translator("runs/reverse", threads=1).translate(MONOLINGUAL)
    french, english = (set(" ".join(lines).split()) for lines in (SOURCES, TARGETS))
    words = set(" ".join(sampled).split())
    assert len(words & french) > 2 * len(words & english)
    assert f"{len(SOURCES) + len(MONOLINGUAL)} read" in capsys.readouterr().out
    assert Run.open(Path("runs/augmented")).config.data.weights == (1, 1)
