"""Train the models of `benchmarks.tradeoff` on one core, and convert each of them to int8."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.ctranslate2_peer import convert_eole_model
from benchmarks.eole_baseline import Eole, TransformerConfig
from benchmarks.measure import MT_DIST, get_or_compute_result, measure_command
from mt_dist.config import load_config
from mt_dist.data.prepare import prepare
from mt_dist.storage.files import atomic_path, compute_cache_key
from mt_dist.storage.metrics import read_metrics


class ModelSpec(msgspec.Struct, forbid_unknown_fields=True):
    """A model of mt-dist, or with `transformer` one of Eole's, on the pairs of the same config."""

    updates: int
    config: str = "europarl-small"
    overrides: list[str] = []
    transformer: TransformerConfig | None = None


@dataclass(frozen=True)
class TrainedModel:
    name: str
    is_peer: bool
    run_directory: Path
    int8_directory: Path
    core_minutes: float
    token_count: int
    parameter_count: int


def get_or_train_model(name: str, spec: ModelSpec, options: Namespace) -> TrainedModel:
    overrides = [*options.overrides, *spec.overrides]
    data = prepare(load_config(spec.config, overrides).data)  # so that no timed run has to
    key = [data.digests["data.train"], msgspec.to_builtins(spec)]
    directory = options.work.resolve() / "tradeoff" / compute_cache_key(key)
    directory.mkdir(parents=True, exist_ok=True)
    run_directory, int8_directory = directory / "run", directory / "int8"

    def train_model() -> dict:
        if spec.transformer:
            eole = Eole(options.peers, options.work, data)
            return eole.train(spec.transformer, "fp32", spec.updates, 1, 1, run_directory)
        return train_mt_dist(spec, overrides, run_directory)

    result = get_or_compute_result(options.work, key, train_model)
    if spec.transformer and not int8_directory.exists():
        with atomic_path(int8_directory) as temporary_directory:
            convert_eole_model(options.peers, run_directory, temporary_directory)
    elif not int8_directory.exists():
        measure_command([*MT_DIST, "export", run_directory, "--int8", "--out", int8_directory], 1)
    costs = result["core_seconds"] / 60, round(result["tokens"]), result["parameters"]
    return TrainedModel(name, bool(spec.transformer), run_directory, int8_directory, *costs)


def train_mt_dist(spec: ModelSpec, overrides: list[str], run_directory: Path) -> dict:
    """The cost includes the start-up and one validation."""
    command = [*MT_DIST, "train", "--config", spec.config, "--run-dir", run_directory, *overrides]
    command += ["train.max_minutes=null", "train.precision=fp32"]
    command += [f"train.{key}={spec.updates}" for key in ("max_steps", "valid_every")]
    run = measure_command(command, 1, CUDA_VISIBLE_DEVICES="")
    return {
        "core_seconds": run.core_seconds,
        "tokens": sum(record.get("tokens", 0) for record in read_metrics(run_directory)),
        "parameters": int(run.output.split("Model: ")[1].split()[0].replace(",", "")),
    }
