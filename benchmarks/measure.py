"""Shared benchmark code: options, the CPU's name, and process measurement."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import psutil

from mt_dist.storage.files import compute_cache_key, write_json

ROOT = Path(__file__).parent.parent
MT_DIST = [sys.executable, "-m", "mt_dist"]
ACCELERATE = [sys.executable, "-m", "accelerate.commands.launch"]
# What mt-dist sets for itself. Baselines get it through the environment.
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": "1000000000",
    "MALLOC_TRIM_THRESHOLD_": "2000000000",
}


def create_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--work", type=Path, default=ROOT / "benchmarks" / "work")
    return parser


def add_config_arguments(parser: argparse.ArgumentParser, preset: str) -> None:
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="data.train at least")
    parser.add_argument("--config", default=preset)


def get_cpu_name() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name, family = (re.search(rf"{key}\s*: (.*)", info)[1] for key in ("model name", "cpu family"))
    features = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in info]
    return f"{name}, family {family} ({', '.join(features)})"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    core_seconds: float  # processor time, summed over the process tree
    peak_mb: float  # of the process tree, with each shared page counted once
    peak_private_mb: float  # the same without mapped files
    output: str


def measure_command(
    command: Sequence[Any], cores: int | None = None, **environment: str
) -> Measurement:
    """Run a command on the first `cores` cores that this process may use."""
    allowed_cores = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryFile("w+") as output:
        start, start_core_seconds = time.perf_counter(), _get_children_core_seconds()
        process = psutil.Popen(
            [str(argument) for argument in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"OMP_NUM_THREADS": str(len(allowed_cores))} | environment,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed_cores),
        )
        peak = private = next_sample_age = 0.0
        while process.poll() is None:
            elapsed = time.perf_counter() - start
            if elapsed >= next_sample_age:
                now = _sample_memory_mb(process)
                peak, private = max(peak, now[0]), max(private, now[1])
                # Sampling a large process is slow and blocks it, so it gets 1% of the time.
                pause = max(0.05, 100 * (time.perf_counter() - start - elapsed))
                next_sample_age = elapsed + (0.01 if elapsed < 1 else pause)  # for short runs
            time.sleep(min(0.1, 0.002 + elapsed / 500))
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{text[-3000:]}")
    return Measurement(
        seconds, _get_children_core_seconds() - start_core_seconds, peak, private, text
    )


def _get_children_core_seconds() -> float:
    return os.times().children_user + os.times().children_system


def _sample_memory_mb(root: psutil.Process) -> tuple[float, float]:
    try:
        tree = [root, *root.children(recursive=True)]
        text = "".join(Path(f"/proc/{p.pid}/smaps_rollup").read_text() for p in tree)
    except (OSError, psutil.Error):  # a process ended meanwhile
        return 0, 0
    total, private = (re.findall(rf"^{key}:\s*(\d+)", text, re.M) for key in ("Pss", "Pss_Anon"))
    return sum(map(int, total)) / 1024, sum(map(int, private)) / 1024


def time_interleaved(rounds: list[list[Callable[[], float]]], repeats: int) -> np.ndarray:
    """Each side's total seconds. They alternate, so that drift in machine speed affects all."""
    seconds = [[[run() for run in calls] for calls in rounds] for _ in range(repeats)]
    return np.min(seconds, 0).sum(0)


def get_or_compute_result(work_directory: Path, key: Any, compute: Callable[[], dict]) -> dict:
    """Cache the result of a long run, so that an interrupted benchmark resumes."""
    path = work_directory / "results" / f"{compute_cache_key(key)}.json"
    if not path.exists():
        result = msgspec.to_builtins(compute(), enc_hook=lambda scalar: scalar.item())  # numpy's
        write_json(path, {"key": key, **result})
    return json.loads(path.read_text())


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """As Markdown, ready for the docs."""
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
