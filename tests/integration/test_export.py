import copy
import functools
import json
import shutil

import numpy as np
import pytest
import torch
from helpers import (
    BUNDLE,
    INT8_BUNDLE,
    ROOT,
    RUN,
    assert_bundle_holds_weights,
    generate_pairs,
    list_candidates,
    train_in_process,
    write_corpus,
)
from in_process import run_main, run_main_expecting_error
from torch.onnx._internal.exporter._registration import ONNXRegistry

from mt_dist import InputError, Translator, export_model
from mt_dist.errors import CheckFailedError
from mt_dist.export import pipeline, verification
from mt_dist.inference.backends.onnx_backend import OnnxBackend
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.special_tokens import EOS, UNK

SOURCES = generate_pairs(40)[0]
# A barely trained model is all near-ties, and int8 moves its BLEU at random.
LENIENT_TOLERANCES = verification.Tolerances(0.05, 100, 100, 0.5)


@pytest.fixture(scope="module", autouse=True)
def share_operator_registry():
    """The exporter builds its registry again for each graph, in a third of its time."""
    get_registry = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ONNXRegistry, "from_torchlib", get_registry)
        yield


@pytest.fixture(scope="module")
def traced_graphs():
    return pipeline.build_fp32_graphs(pipeline.load_reference(RUN)[0].model)


@pytest.fixture
def graphs(traced_graphs, monkeypatch):
    """A copy of RUN's graphs, which an fp32 export takes instead of tracing them again."""
    graphs = copy.deepcopy(traced_graphs)
    monkeypatch.setattr(pipeline, "build_fp32_graphs", lambda _: graphs)
    return graphs


@pytest.mark.usefixtures("graphs")
def test_copied_run_exports_self_contained_bundle(tmp_path, translator, monkeypatch, capsys):
    run = shutil.copytree(RUN, tmp_path / "run")
    monkeypatch.setenv("MT_DIST_CACHE", str(tmp_path / "no-cache"))
    thread_counts = []
    monkeypatch.setattr(torch, "set_num_threads", thread_counts.append)
    script = ROOT / "export" / "export_onnx.py"
    assert run_main(run, "--out", tmp_path / "out", "--threads", 7, script=script) == 0
    assert "The check passed" in capsys.readouterr().out and thread_counts == [7]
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


@pytest.mark.parametrize("corrupt", [change_reset_gate, replace_operator, disconnect_input])
def test_corrupt_graph_fails_check_and_writes_nothing(tmp_path, graphs, corrupt):
    corrupt(graphs)
    with pytest.raises(CheckFailedError, match="was not written"):
        export_model(RUN, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_bleu_check_detects_wrong_max_length(tmp_path, capsys):
    """The graphs are correct, but a wrong `max_length` splits sentences into segments."""
    bundle = shutil.copytree(INT8_BUNDLE, tmp_path / "copy")
    manifest = json.loads((bundle / "manifest.json").read_text())
    (bundle / "manifest.json").write_text(json.dumps(manifest | {"max_length": 4}))
    assert run_main(RUN, bundle, script=ROOT / "export" / "check_bleu.py") == 1
    assert "BLEU fell too far" in capsys.readouterr().err


def test_check_says_that_its_bleu_is_raw(capsys):
    assert run_main("check", RUN, BUNDLE) == 0
    output = capsys.readouterr().out
    assert output.startswith("Raw BLEU") and "--raw" in output and "The check passed" in output


@pytest.mark.usefixtures("graphs")
def test_export_overwrites_only_bundle_of_same_run(tmp_path, capsys):
    (tmp_path / "thesis.txt").write_text("mine")
    message = run_main_expecting_error(capsys, "export", RUN, "--out", tmp_path)
    assert "not a bundle of this run" in message
    earlier = shutil.copytree(INT8_BUNDLE, tmp_path / "earlier")
    (earlier / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        export_model(RUN, earlier)
    (earlier / "notes.txt").rename(earlier / "README.md")
    export_model(RUN, earlier)
    assert (earlier / "README.md").read_text() == "mine"
    assert json.loads((earlier / "manifest.json").read_text())["precision"] == "fp32"
