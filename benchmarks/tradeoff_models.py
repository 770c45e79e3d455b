"""Train the models of `benchmarks.tradeoff` on one core, and convert each of them to int8."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.ctranslate2_peer import convert_eole_model
from benchmarks.eole_baseline import Eole
from benchmarks.eole_transformer import TransformerConfig
from benchmarks.measure import MT_DIST, get_or_compute_result, measure_command
from benchmarks.training_comparison import measure_train_command
from mt_dist.config import load_config
from mt_dist.data.prepare import prepare
from mt_dist.storage.files import atomic_path, compute_cache_key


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
    config = load_config(spec.config, overrides)
    data = prepare(config.data)  # so that no timed run has to
    settings = msgspec.to_builtins(spec.transformer or [config.model, config.train])
    key = [data.digests["data.train"], spec.updates, settings]
    directory = options.work.resolve() / "tradeoff" / compute_cache_key(key)
    directory.mkdir(parents=True, exist_ok=True)
    run_directory, int8_directory = directory / "run", directory / "int8"

    def train_model() -> dict:
        if spec.transformer:
            eole = Eole(options.peers, options.work, data)
            return eole.train(spec.transformer, "fp32", spec.updates, 1, 1, run_directory)
        budget = [f"train.max_steps={spec.updates}", "train.precision=fp32"]
        return measure_train_command([spec.config, *overrides], budget, run_directory)

    result = get_or_compute_result(options.work, key, train_model)
    if spec.transformer and not int8_directory.exists():
        with atomic_path(int8_directory) as temporary_directory:
            convert_eole_model(options.peers, run_directory, temporary_directory)
    elif not int8_directory.exists():
        measure_command([*MT_DIST, "export", run_directory, "--int8", "--out", int8_directory], 1)
    costs = result["core_seconds"] / 60, round(result["tokens"]), result["parameters"]
    return TrainedModel(name, bool(spec.transformer), run_directory, int8_directory, *costs)
