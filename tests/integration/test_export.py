import json
import shutil
import sys

import numpy as np
import onnx
import pytest
from helpers import (
    BUNDLE,
    INT8_BUNDLE,
    ROOT,
    RUN,
    assert_bundle_holds_weights,
    generate_pairs,
    list_candidates,
    run_cli,
    run_cli_expecting_error,
    run_command,
    train_in_process,
    write_corpus,
)

from mt_dist import InputError, Translator, export_model
from mt_dist.errors import CheckFailedError
from mt_dist.export import pipeline, verification
from mt_dist.inference.backends.onnx_backend import OnnxBackend
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.special_tokens import EOS, UNK

SOURCES = generate_pairs(40)[0]
# A barely trained model is all near-ties, and int8 moves its BLEU at random.
LENIENT_TOLERANCES = verification.Tolerances(0.05, 100, 100, 0.5)


def test_copied_run_exports_self_contained_bundle(tmp_path, translator):
    run = shutil.copytree(RUN, tmp_path / "run")
    script = [sys.executable, ROOT / "export" / "export_onnx.py"]
    out, _ = run_command([*script, run, "--out", tmp_path / "out"], env={"MT_DIST_CACHE": "/none"})
    assert "The check passed" in out
    shutil.rmtree(run)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert Translator(moved).translate(SOURCES) == translator.translate(SOURCES)
    manifest = json.loads((moved / "manifest.json").read_text())
    assert manifest["check"]["same_lines"] == 1 and manifest["model"]["width"] == 32
    assert not any(b".py" in path.read_bytes() for path in moved.glob("*.onnx"))
    assert f"{manifest['check']['onnx_bleu']:.2f}" in (moved / "README.md").read_text()
    assert not any(bytes(tmp_path) in path.read_bytes() for path in moved.iterdir())
    # Each weight once, although both graphs use the embeddings.
    assert (moved / "weights.bin").stat().st_size < (RUN / "best.safetensors").stat().st_size * 1.05


def test_int8_bundle_preserves_bleu_at_under_half_the_size(tmp_path):
    check = export_model(RUN, tmp_path / "out", int8=True).check
    assert check.pytorch_bleu > 90 and check.batch_invariance_rate == 1
    sizes = [(directory / "weights.bin").stat().st_size for directory in (tmp_path / "out", BUNDLE)]
    assert sizes[0] < sizes[1] / 2
    assert_bundle_holds_weights(tmp_path / "out", RUN)


def test_shortlist_is_per_sentence_and_contains_source_tokens(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    names = [[f"n{number}" for number in rng.integers(4000, size=4)] for _ in range(4000)]
    lines = [" ".join(words) for words in names]
    corpus = write_corpus(tmp_path / "names", lines, lines)
    overrides = f"data.train={corpus} data.max_pairs=null data.vocab_size=4000 train.max_steps=2"
    monkeypatch.setattr(verification, "INT8_TOLERANCES", LENIENT_TOLERANCES)
    export_model(
        train_in_process(tmp_path / "run", *overrides.split()), tmp_path / "out", int8=True
    )
    assert_bundle_holds_weights(tmp_path / "out", tmp_path / "run")
    backend = OnnxBackend(tmp_path / "out")
    sources = backend.tokenizers.source.encode(lines[:30])

    def compute_first_logits(batch):
        state = backend.encode(batch)
        logits = backend.step(state, np.ones((len(batch), 1), int)).values[0, 0]
        return {t: v for t, v in zip(state.candidates, logits, strict=True) if np.isfinite(v)}

    unbatched, all_candidates = (
        compute_first_logits(sources[:1]),
        backend.encode(sources, shortlist=False).candidates,
    )
    assert unbatched == compute_first_logits(sources)  # bit for bit
    assert (
        set(sources[0]) & set(all_candidates) <= set(unbatched)
        and len(unbatched) < len(all_candidates) / 4
    )
    shortlist = Shortlist.load(tmp_path / "run" / "shortlist.safetensors")
    expected = list_candidates(shortlist, [*sources[0], EOS]) | {*sources[0], EOS, UNK}
    assert set(unbatched) == expected & set(all_candidates)


@pytest.mark.parametrize(
    ("overrides", "int8"),
    [
        ("model.decoder=textbook data.tokenizer=tutorial model.bidirectional=false "
         "model.residual=false model.tied=false model.encoder_layers=2", False),
        ("model.decoder=textbook model.decoder_layers=3", False),
        ("model.decoder=textbook data.tokenizer=words model.tied=false", True),
        ("data.tokenizer=words model.bidirectional=false model.heads=1", False),
    ],
    ids=["tutorial", "textbook-subwords", "textbook-int8", "parallel-words"],
)  # fmt: skip
def test_every_architecture_passes_export_check(tmp_path, overrides, int8, monkeypatch):
    monkeypatch.setattr(verification, "INT8_TOLERANCES", LENIENT_TOLERANCES)
    run = train_in_process(tmp_path / "run", "train.max_steps=30", *overrides.split())
    export_model(run, tmp_path / "out", int8=int8)
    assert len(Translator(tmp_path / "out", beam=3).nbest(SOURCES[:2])[0]) == 3
    assert_bundle_holds_weights(tmp_path / "out", run)


def change_reset_gate(graphs):
    for node in graphs.models["encoder.onnx"].graph.node:
        for attribute in node.attribute:
            if attribute.name == "linear_before_reset":
                attribute.i = 0


def replace_operator(graphs):
    nodes = graphs.models["decoder_step.onnx"].graph.node
    next(node for node in nodes if node.op_type == "Tanh").op_type = "Softsign"


def disconnect_input(graphs):
    graphs.models["decoder_step.onnx"].graph.node[-1].input[0] = "nothing"


@pytest.fixture(scope="module")
def graphs():
    return pipeline.build_fp32_graphs(pipeline.load_reference(RUN)[0].model)


@pytest.mark.parametrize("corrupt", [change_reset_gate, replace_operator, disconnect_input])
def test_corrupt_graph_fails_check_and_writes_nothing(tmp_path, monkeypatch, graphs, corrupt):
    copies = {
        name: onnx.load_from_string(m.SerializeToString()) for name, m in graphs.models.items()
    }
    corrupted = type(graphs)(copies, graphs.context, graphs.state)
    corrupt(corrupted)
    monkeypatch.setattr(pipeline, "build_fp32_graphs", lambda _: corrupted)
    with pytest.raises(CheckFailedError, match="was not written"):
        export_model(RUN, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_bleu_check_detects_wrong_max_length(tmp_path):
    """The graphs are correct, but a wrong `max_length` splits sentences into segments."""
    copy = shutil.copytree(INT8_BUNDLE, tmp_path / "copy")
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"max_length": 4}))
    script = [sys.executable, ROOT / "export" / "check_bleu.py"]
    assert "BLEU fell too far" in run_command([*script, RUN, copy], status=1)[1]
    assert "The check passed" in run_cli("check", RUN, BUNDLE)


def test_export_overwrites_only_bundle_of_same_run(tmp_path, monkeypatch, graphs):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not a bundle of this run" in run_cli_expecting_error("export", RUN, "--out", tmp_path)
    earlier = shutil.copytree(INT8_BUNDLE, tmp_path / "earlier")
    (earlier / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        export_model(RUN, earlier)
    (earlier / "notes.txt").rename(earlier / "README.md")
    export_model(RUN, earlier)
    assert (earlier / "README.md").read_text() == "mine"
    assert json.loads((earlier / "manifest.json").read_text())["precision"] == "fp32"
