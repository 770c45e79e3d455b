import random
from functools import cache

import pytest
from gpu_helpers import HAS_REAL_GPU
from helpers import write_corpus
from processes import train_on_ranks


@pytest.fixture(scope="session", autouse=True)
def speed_up_interpreter():
    if not HAS_REAL_GPU:
        pytest.importorskip("interpreter_overhead").remove_interpreter_overhead()  # needs Triton


@pytest.fixture(scope="session")
def overrides(tmp_path_factory):
    """Four updates in two batch shapes, on the smallest model that the Triton kernels cover."""
    rng = random.Random(0)
    sources, targets = (
        [" ".join(rng.choices("abcdefgh", k=rng.randint(1, n))) for _ in range(12)] for n in (5, 3)
    )
    corpus = write_corpus(tmp_path_factory.mktemp("corpus") / "letters", sources, targets)
    return (
        *(f"data.train={corpus}", "data.tokenizer=words", "model.width=64", "model.heads=1"),
        *("model.bidirectional=false", "model.decoder_layers=1", "train.batch_tokens=24"),
        *("train.max_steps=4", "train.learning_rate=0.01", "train.warmup_steps=2"),
        *("train.decay_share=0", "train.average_steps=3", "train.dropout=0"),
        *("train.precision=bf16", "train.kernels=auto"),
    )


@pytest.fixture(scope="session")
def get_run(tmp_path_factory, overrides):
    """Trains once for each list of arguments, and returns the run directory and the output."""

    @cache
    def train_once(*extra_overrides, device="cuda", **options):
        run = tmp_path_factory.mktemp("run")
        return run, train_on_ranks(run, *overrides, *extra_overrides, device=device, **options)

    return train_once


@pytest.fixture(scope="session")
def cpu_run(get_run):
    return get_run("train.precision=fp32", "train.kernels=plain", device="cpu")[0]
