"""Shared test helpers: small models, corpora, CLI calls and launcher commands."""

import os
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import torch

from mt_dist import log_to_console, train_model
from mt_dist.config import ModelConfig, parse_overrides
from mt_dist.data.readers.synthetic import generate_pair
from mt_dist.model.bundle_reader import read_bundle_model
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.model.weights import load_model
from mt_dist.storage import bundle, metrics
from mt_dist.storage.run import Run
from mt_dist.storage.shortlist import THRESHOLD, Shortlist
from mt_dist.text.special_tokens import pad_with_eos
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.text.words import WordTokenizer
from mt_dist.training.criterion import compute_loss

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests" / "inputs"
FIXTURES_V1 = ROOT / "tests" / "fixtures" / "v1"
RUN, BUNDLE, INT8_BUNDLE = FIXTURES_V1 / "run", FIXTURES_V1 / "bundle", FIXTURES_V1 / "int8-bundle"
MT_DIST = [sys.executable, "-m", "mt_dist"]
LAUNCH = [sys.executable, "-m", "accelerate.commands.launch"]
CPU_ONLY = {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""}
TINY = [
    *("--config", "demo", "data.max_pairs=300", "data.valid_pairs=12", "model.width=16"),
    *("train.batch_tokens=400", "train.log_every=1", "train.threads=1", "train.precision=fp32"),
]

SMALL = {"width": 16, "heads": 2, "attention_width": 10}
PLAIN = {"residual": False, "tied": False, "bidirectional": False}
MODELS = {
    "default": ModelConfig(**SMALL, encoder_layers=2, decoder_layers=2),
    "plain-parallel": ModelConfig(**SMALL, **PLAIN, encoder_layers=1, decoder_layers=3),
    "tutorial": ModelConfig(**SMALL, **PLAIN, decoder="textbook"),
    "one-layer-textbook": ModelConfig(**SMALL, **PLAIN, decoder="textbook", decoder_layers=1),
    "deep-textbook": ModelConfig(**SMALL, decoder="textbook", encoder_layers=1),
}


def build_word_tokenizers(vocab_size=30):
    words = WordTokenizer("words", [f"w{index}" for index in range(4, vocab_size)])
    return Tokenizers(words, words)


def build_random_model(config, vocab_size=30, output_token_ids=None, seed=0):
    torch.manual_seed(seed)
    ids = np.arange(2, vocab_size) if output_token_ids is None else output_token_ids
    return Seq2Seq(config, build_word_tokenizers(vocab_size), torch.from_numpy(ids))


def generate_token_ids(count, seed, vocab_size=30, max_length=9):
    rng = np.random.default_rng(seed)
    return [
        rng.integers(4, vocab_size, rng.integers(1, max_length + 1)).tolist() for _ in range(count)
    ]


def pad_batch(sources, targets):
    return [torch.from_numpy(pad_with_eos(sentences)) for sentences in (sources, targets)]


def generate_batch(batch_size, seed):
    """Source ids and target ids."""
    return pad_batch(generate_token_ids(batch_size, seed), generate_token_ids(batch_size, seed + 1))


def compute_batch_loss(model, source_ids, target_ids, smoothing=0.0, sample=None):
    return compute_loss(model, model(source_ids, target_ids), target_ids, smoothing, sample)


def compute_random_gradients(output, inputs):
    """The gradients of a seeded random projection of `output`."""
    torch.manual_seed(1)
    grad_output = torch.randn(output.shape, dtype=output.dtype)
    return torch.autograd.grad(output, inputs, grad_output)


def list_candidates(shortlist, source):
    scores = np.bincount(shortlist.table[source].ravel(), shortlist.weights[source].ravel())
    return {*shortlist.common.tolist(), *np.flatnonzero(scores >= THRESHOLD).tolist()}


def assert_bundle_holds_weights(bundle_directory, run_directory):
    """Read back with the manifest's model config, and with one inferred from the graphs."""
    manifest, run = bundle.read_manifest(bundle_directory), Run.open(run_directory)
    expected = load_model(run.config.model, run.tokenizers, run_directory / "best.safetensors")
    for model_config in manifest.model, None:
        manifest = msgspec.structs.replace(manifest, model=model_config)
        _, model, shortlist = read_bundle_model(bundle_directory, manifest)
        run_shortlist = Shortlist.load(run_directory / "shortlist.safetensors")
        for source in np.random.default_rng(0).integers(4, len(run.tokenizers.source), (20, 5)):
            missing = list_candidates(run_shortlist, source) - list_candidates(shortlist, source)
            assert missing.isdisjoint(expected.output_token_ids.tolist())
        assert model.embedding.scale == expected.embedding.scale
        actual_weights, expected_weights = (
            x.state_dict()
            | dict(zip(["untied_output_weight", "output_bias"], x.get_output_layer(), strict=True))
            for x in (model, expected)
        )
        for name, tensor in expected_weights.items():
            # Rounding to 7 bits moves a weight by at most 1/126 of its row's maximum.
            is_quantized = manifest.precision == "int8" and tensor.dim() == 2
            tolerance = tensor.abs().max().item() / 125 if is_quantized else 1e-4
            torch.testing.assert_close(actual_weights[name], tensor, rtol=0, atol=tolerance)


def run_command(command, status=0, stdin=b"", env=CPU_ONLY, **options):
    """Returns stdout and stderr as text. `status=None` accepts any nonzero exit status."""
    process = subprocess.run(
        [str(argument) for argument in command],
        input=stdin,
        capture_output=True,
        env=os.environ | env,
        timeout=300,
        **options,
    )
    stdout, stderr = process.stdout.decode(), process.stderr.decode()
    assert process.returncode != 0 if status is None else process.returncode == status, (
        stdout + stderr
    )
    return stdout, stderr


def run_cli(*arguments, **options):
    return run_command([*MT_DIST, *arguments], **options)[0]


def run_cli_expecting_error(*arguments, **options):
    """The stderr of a command that must exit with status 2 and at most two lines of message."""
    _, stderr = run_command([*MT_DIST, *arguments], status=2, **options)
    assert "Traceback" not in stderr and len(stderr.splitlines()) <= 2, stderr
    return stderr


def train_in_process(run_directory, *overrides):
    """Train in this process, which avoids the start-up time of a subprocess."""
    log_to_console()
    train_model("demo", parse_overrides([*TINY[2:], *overrides]), run_directory=run_directory)
    return run_directory


def generate_pairs(count, seed=1):
    rng = random.Random(seed)
    return [list(side) for side in zip(*(generate_pair(rng) for _ in range(count)), strict=True)]


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def write_corpus(prefix, sources, targets):
    write_lines(Path(f"{prefix}.fr"), sources)
    write_lines(Path(f"{prefix}.en"), targets)
    return str(prefix)


def build_launch_command(world_size, *options, script=ROOT / "train.py"):
    if world_size == 1:
        return [*LAUNCH, "--num_processes", 1, *options, script]
    config = ROOT / "launch" / "cpu-two-ranks.yaml"
    return [*LAUNCH, "--config_file", config, "--num_processes", world_size, *options, script]


def read_metrics(run_directory, key="loss"):
    """The lines of metrics.jsonl that have `key`."""
    if not (run_directory / metrics.METRICS).exists():
        return []
    return [record for record in metrics.read_metrics(run_directory) if key in record]
