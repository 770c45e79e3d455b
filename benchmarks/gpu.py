"""Every GPU check in one command: tests, training speed, a profile, loss curves and decoding.

Each part runs in a process of its own, with a timeout, and writes its own file, so a failed part
loses no other result. Without a GPU the same parts run on the CPU, to show that they work.
"""

import json
import logging
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import torch

from benchmarks.bare_loop import BareLoop
from benchmarks.eole_baseline import REPORT_EVERY, Eole, EoleConfig
from benchmarks.measure import (
    ACCELERATE,
    ROOT,
    add_config_arguments,
    create_parser,
    get_cpu_name,
    measure_command,
)
from mt_dist import Translator, log_to_console
from mt_dist.config import Config, load_config
from mt_dist.data.prepare import prepare
from mt_dist.environment import set_torch_environment
from mt_dist.storage.files import write_json
from mt_dist.storage.metrics import read_metrics
from mt_dist.storage.run import Run
from mt_dist.training.memory import get_peak_memory_mb
from mt_dist.training.precision import choose_precision

IS_GPU = torch.cuda.is_available()
CURVE_POINT_COUNT = 8
PROFILE_STEPS, PROFILE_ROWS = 20, 40


def load_benchmark_config(options: Namespace, *overrides: str) -> Config:
    return load_config(options.config, [*options.overrides, *overrides])


def run_tests(options: Namespace) -> dict:
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--numprocesses",
        4 * IS_GPU,
        ROOT / "tests/gpu",
    ]
    return {"summary": measure_command(command).output.splitlines()[-1]}


def measure_training(options: Namespace, *overrides: str) -> tuple[dict, BareLoop]:
    """The loss curve of `--steps` updates, then the speed of `--steps` / 2 on the same batches."""
    start = time.perf_counter()
    loop = BareLoop(load_benchmark_config(options, *overrides), options.work)
    setup_seconds, losses = time.perf_counter() - start, []
    interval = max(1, options.steps // CURVE_POINT_COUNT)
    for first in range(0, options.steps, interval):
        loop.measure_seconds(loop.run_update, range(first, first + interval))
        totals = loop.train_step.read_totals()
        losses.append(round(totals.nll / totals.target_tokens, 4))
    speed = loop.measure_tokens_per_second(loop.run_update, options.steps // 2)
    return {
        "hardware": loop.hardware.format_summary(),
        "parameters": sum(parameter.numel() for parameter in loop.model.parameters()),
        "tokens_per_second": round(speed),
        "setup_seconds": round(setup_seconds, 1),
        "peak_memory_mb": round(get_peak_memory_mb(loop.context.device)),
        "losses": losses,
    }, loop


def measure_fused(options: Namespace) -> dict:
    result, loop = measure_training(options, "train.kernels=fused")
    activity = (
        torch.profiler.ProfilerActivity.CUDA if IS_GPU else torch.profiler.ProfilerActivity.CPU
    )
    with torch.profiler.profile(activities=[activity]) as profiler:
        seconds = loop.measure_seconds(loop.run_update, range(PROFILE_STEPS))
    rows = [
        (
            event.self_device_time_total if IS_GPU else event.self_cpu_time_total,
            event.count,
            event.key,
        )
        for event in profiler.key_averages()
    ]
    profile = [
        f"{microseconds / PROFILE_STEPS:.0f} us, {count / PROFILE_STEPS:.0f} calls: {name[:160]}"
        for microseconds, count, name in sorted(rows, reverse=True)[:PROFILE_ROWS]
    ]
    busy_fraction = sum(row[0] for row in rows) / 1e6 / seconds
    return result | {"device_busy_fraction": round(busy_fraction, 3), "profile": profile}


def measure_fused_fp16(options: Namespace) -> dict:
    return measure_training(options, "train.kernels=fused", "train.precision=fp16")[0]


def measure_plain(options: Namespace) -> dict:
    return measure_training(options, "train.kernels=plain")[0]


def measure_eole(options: Namespace) -> dict:
    """With our depth and its fastest attention. It needs more width for as many parameters."""
    config = load_benchmark_config(options)
    eole = Eole(options.peers, options.work, prepare(config.data), IS_GPU)
    shape = config.model.width * 17 // 16, config.model.decoder_layers
    native = choose_precision("auto", IS_GPU)
    variants = {}
    for precision, batch_factor in [(native, 1), *[("fp16", 1), ("fp16", 3)] * IS_GPU]:
        eole_config = EoleConfig(
            batch_factor * config.train.batch_tokens, 0.001, "general", 0, *shape
        )
        steps = REPORT_EVERY + max(REPORT_EVERY, options.steps // 4)  # report 1 is not timed
        result = eole.train(eole_config, precision, steps, seed=1, cores=None)
        variants[f"{precision}, {eole_config.batch_size} tokens"] = round(
            result["tokens_per_second"]
        )
    best = max(variants.values())
    return {"parameters": result["parameters"], "tokens_per_second": best, "variants": variants}


def measure_launch(options: Namespace) -> dict:
    """Through the multi-GPU launcher, so that even one GPU all-reduces over NCCL."""
    shutil.rmtree(run_directory := options.work / "gpu-run", ignore_errors=True)
    command = [*ACCELERATE, "--config_file", ROOT / "launch/many-gpus.yaml", "--num_processes"]
    command += [max(1, torch.cuda.device_count()), ROOT / "train.py", "--run-dir", run_directory]
    command += [
        "--config",
        options.config,
        *options.overrides,
        f"train.max_steps={8 * options.steps}",
    ]
    process = measure_command(command)
    *training, validation = read_metrics(run_directory)
    token_count = sum(record.get("tokens", 0) for record in training)
    return {
        "log": [x for x in process.output.splitlines() if x.startswith(("Device", "Kernels"))],
        "tokens_per_second": round(token_count / training[-1]["seconds"]),
        "validation_seconds": round(validation["seconds"] - training[-1]["seconds"], 2),
        "command_seconds": round(process.seconds, 1),
        "last_records": [training[-1], validation],
    }


def measure_decoding(options: Namespace) -> dict:
    """Validation sentences per second, with the model that the `launch` part trained."""
    run_directory = options.work / "gpu-run"
    sources, result = Run.open(run_directory).read_valid_texts()[0], {}
    for beam_size in 1, 5:
        translator = Translator(run_directory, beam=beam_size, raw=True)
        translator.translate(sources[:100])
        start = time.perf_counter()
        translator.translate(sources)
        result[f"beam {beam_size}"] = round(len(sources) / (time.perf_counter() - start))
    return result


# The timeouts, in seconds, add up to eight minutes.
PARTS = {
    "tests": (run_tests, 100),
    "fused": (measure_fused, 70),
    "plain": (measure_plain, 50),
    "eole": (measure_eole, 120),
    "fused-fp16": (measure_fused_fp16, 50),
    "launch": (measure_launch, 65),
    "decoding": (measure_decoding, 25),
}


def run_part(name: str, output_path: Path) -> dict:
    output_path.unlink(missing_ok=True)
    start = time.perf_counter()
    # `timeout` signals the whole process group, which includes launchers and their ranks.
    command = ["timeout", "--kill-after=5", str(PARTS[name][1]), sys.executable, "-m"]
    status = subprocess.call([*command, "benchmarks.gpu", *sys.argv[1:], "--part", name], cwd=ROOT)
    result = {"exit_status": status} if status else json.loads(output_path.read_text())
    return result | {"part_seconds": round(time.perf_counter() - start)}


def main() -> None:
    parser = create_parser(__doc__)
    add_config_arguments(parser, "europarl")
    parser.add_argument("--steps", type=int, default=240)
    parser.add_argument("--peers", type=Path, help="an environment with eole")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--part", choices=PARTS, help="run one part in this process")
    options = parser.parse_intermixed_args()
    if options.part:
        log_to_console(logging.DEBUG)
        write_json(options.work / f"gpu-{options.part}.json", PARTS[options.part][0](options))
        return

    set_torch_environment()  # for the parts' processes, as the CLI does
    prepare(load_benchmark_config(options).data)  # so that no part's timeout includes it
    results = {"cpu": get_cpu_name()}
    is_available = {"eole": options.peers, "fused-fp16": IS_GPU}  # a CPU emulates fp16
    for name in options.only or [name for name in PARTS if is_available.get(name, True)]:
        results[name] = run_part(name, options.work / f"gpu-{name}.json")
        write_json(options.work / "gpu.json", results)
        print(name, json.dumps(results[name], indent=1), flush=True)
    speeds = {name: results.get(name, {}).get("tokens_per_second") for name in PARTS}
    for name in "plain", "eole", "launch":
        if speeds["fused"] and speeds[name]:
            print(f"fused / {name}: {speeds['fused'] / speeds[name]:.2f}")
    raise SystemExit(any("exit_status" in results.get(name, {}) for name in PARTS))


if __name__ == "__main__":
    main()
