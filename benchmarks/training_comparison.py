"""mt-dist and Eole behind one interface: train for a number of updates, and report the cost."""

import argparse
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from benchmarks.eole_baseline import Eole, EoleConfig
from benchmarks.measure import (
    ACCELERATE,
    MT_DIST,
    ROOT,
    add_config_arguments,
    create_parser,
    get_or_compute_result,
    measure_command,
)
from mt_dist.config import load_config
from mt_dist.data.prepare import prepare
from mt_dist.storage.metrics import read_metrics


def create_comparison_parser(description: str) -> argparse.ArgumentParser:
    parser = create_parser(description)
    add_config_arguments(parser, "europarl-small")
    parser.add_argument("--peers", type=Path, help="an environment with eole")
    parser.add_argument("--gpu", action="store_true")
    return parser


def compute_steady_state_speed(training: list[dict]) -> float:
    """Target tokens a second, without the first line, which holds the warm-up."""
    seconds = training[-1]["seconds"] - training[0]["seconds"]
    return sum(line["tokens"] for line in training[1:]) / seconds


def measure_train_command(
    config: Sequence[str], budget: Sequence[str], directory: Path, ranks: int = 1, gpu: bool = False
) -> dict:
    """The whole command. Its one validation is not timed, and neither is Eole's scoring.

    `config` is a preset and its overrides. The overrides in `budget` replace its stopping rules.
    """
    shutil.rmtree(directory, ignore_errors=True)
    launch_config = ROOT / "launch" / ("many-gpus.yaml" if gpu else "cpu-two-ranks.yaml")
    launch = [*ACCELERATE, "--config_file", launch_config, "--num_processes", ranks]
    command = [*MT_DIST, "train"] if ranks == 1 else [*launch, ROOT / "train.py"]
    command += ["--run-dir", directory, "--config", *config]
    command += ["train.max_minutes=null", "train.max_epochs=null"]
    command += ["train.valid_every=10000000", "train.log_every=25", *budget]
    environment = {} if gpu else {"CUDA_VISIBLE_DEVICES": ""}
    run = measure_command(command, None if gpu else ranks, **environment)
    *training, validation = read_metrics(directory)
    scoring = validation["seconds"] - training[-1]["seconds"]
    return {
        "parameters": int(run.output.split("Model: ")[1].split()[0].replace(",", "")),
        "tokens": sum(line["tokens"] for line in training),
        "tokens_per_second": compute_steady_state_speed(training),
        "seconds": run.seconds - scoring,
        "core_seconds": run.core_seconds - ranks * scoring,
        "peak_mb": run.peak_private_mb,
        "bleu": validation["valid_bleu"],
        "valid_loss": validation["valid_loss"],
    }


class TrainingComparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.work = options, options.work
        self.config = load_config(options.config, options.overrides)
        self.data = prepare(self.config.data)  # so that no timed run has to
        self.cores = None if options.gpu else 1
        self.key = [self.data.digests, options.config, options.gpu]

    @cached_property
    def eole(self) -> Eole:
        return Eole(self.options.peers, self.work, self.data, self.options.gpu)

    def train_eole(
        self,
        eole_config: EoleConfig,
        precision: str,
        steps: int,
        cached: bool = False,
        scored: bool = False,
    ) -> dict:
        def compute() -> dict:
            result = self.eole.train(eole_config, precision, steps, seed=1, cores=self.cores)
            return result | ({"bleu": self.eole.compute_bleu(self.cores)} if scored else {})

        key = [*self.key, "eole", asdict(eole_config), precision, steps]
        return get_or_compute_result(self.work, key, compute) if cached else compute()

    def train_mt_dist(self, *overrides: str, ranks: int = 1, cached: bool = True) -> dict:
        def compute() -> dict:
            options = self.options
            arguments = [options.config, *options.overrides]
            return measure_train_command(
                arguments, overrides, self.work / "run", ranks, options.gpu
            )

        key = [*self.key, "mt-dist", overrides, ranks]
        return get_or_compute_result(self.work, key, compute) if cached else compute()
