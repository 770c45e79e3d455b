"""Real launchers and real ranks, over gloo."""

import math
import os
import signal
import socket
import subprocess

import psutil
import pytest
import torch
from helpers import (
    CPU_ONLY,
    LAUNCH,
    ROOT,
    TINY,
    build_launch_command,
    read_metrics,
    run_command,
    train_in_process,
)
from processes import train_on_ranks
from safetensors.torch import load_file

from benchmarks.fault_injection import kill_tree, run_fault_injection, wait_until
from mt_dist import DivergenceError
from mt_dist.training.step.eager_step import EagerTrainStep

CONSTANT_RATES = ["train.decay_share=0", "train.dropout=0"]


@pytest.fixture
def start_process(tmp_path):
    """Starts a command in the background, with its output in `log`."""
    started = []

    def start_process(*command, **options):
        with (tmp_path / "log").open("ab") as log:
            options |= {"env": os.environ | CPU_ONLY, "stdout": log, "stderr": subprocess.STDOUT}
            # A shell's background job ignores SIGINT, and its children would too.
            options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
            started.append(psutil.Popen([str(word) for word in command], **options))
        return started[-1]

    yield start_process
    for process in started:
        kill_tree(process)


def read_column(directory, key):
    return [line[key] for line in read_metrics(directory, key)]


def find_rank_process(launched, rank):
    return next(p for p in launched.children() if p.environ().get("LOCAL_RANK") == str(rank))


@pytest.mark.parametrize("decoder", ["parallel", "textbook"])
def test_ddp_matches_single_process_with_uneven_micro_batches(tmp_path, decoder):
    # Three pairs over two ranks and two accumulation steps: uneven micro-batches, and one empty.
    overrides = ["train.batch_pairs=3", "train.max_steps=4", f"model.decoder={decoder}"]
    overrides += ["train.warmup_steps=0", "train.clip_norm=null"]
    single, distributed = train_in_process(tmp_path / "single", *overrides), tmp_path / "ranks"
    output = train_on_ranks(distributed, *overrides, "train.accumulation=2", world_size=2)
    assert "processes: 2 over gloo" in output
    # The optimizer's moments show the gradient's size, which the weights alone would hide.
    for name in "weights", "optimizer":
        files = (
            load_file(r / f"checkpoints/step-000000004/{name}.safetensors")
            for r in (distributed, single)
        )
        torch.testing.assert_close(*files, atol=5e-5 if name == "weights" else 1e-6, rtol=1e-3)
    for key in "loss", "tokens", "valid_loss", "valid_bleu":
        assert read_column(distributed, key) == pytest.approx(read_column(single, key), rel=1e-4)


def test_run_resumes_on_other_world_sizes(tmp_path, get_shared_run):
    run, uninterrupted = tmp_path / "run", get_shared_run(*CONSTANT_RATES, "train.max_steps=24")
    for world_size, step_count in (2, 5), (1, 11), (3, 24):
        overrides = *CONSTANT_RATES, f"train.max_steps={step_count}"
        assert f"processes: {world_size}" in train_on_ranks(run, *overrides, world_size=world_size)
    assert read_column(run, "tokens") == read_column(uninterrupted, "tokens")
    assert read_column(run, "loss") == pytest.approx(read_column(uninterrupted, "loss"), rel=1e-4)
    assert max(read_column(uninterrupted, "epoch")) == 2


def test_run_is_bit_identical_after_random_sigkills(tmp_path, monkeypatch):
    for name, value in CPU_ONLY.items():
        monkeypatch.setenv(name, value)
    result = run_fault_injection(tmp_path, kills=2, seed=1)
    assert result["finished"] and result["same metrics"] and result["same weights"]


@pytest.mark.parametrize(
    ("world_size", "max_restarts", "target", "number"),
    [(2, 3, 1, signal.SIGUSR1), (2, 0, None, signal.SIGTERM), (1, 0, None, signal.SIGINT)],
)
def test_signal_saves_last_step_and_is_not_undone_by_a_restart(
    tmp_path, start_process, world_size, max_restarts, target, number
):
    run = tmp_path / "run"
    command = build_launch_command(world_size, "--max_restarts", max_restarts)
    job = start_process(*command, *TINY, "train.max_steps=1e6", "--run-dir", run)
    wait_until(lambda: len(read_metrics(run)) > 3, job)
    workers = job.children()
    (job if target is None else find_rank_process(job, target)).send_signal(number)
    assert job.wait(60) != 0 and not psutil.wait_procs(workers, 60)[1]
    step = read_metrics(run)[-1]["step"]
    log = (tmp_path / "log").read_text()
    assert f"processes: {world_size}" in log and "Resuming" not in log
    assert f"Stopped at step {step}, and saved" in log
    assert (run / "checkpoints" / f"step-{step:09}" / "checkpoint.json").exists()


def inject_nan_on_rank_1():
    """At step 3, and at every step from 7."""
    run_micro_batches = EagerTrainStep._run_micro_batches

    def run_faulty_micro_batches(self, pair_indices, step, loss_weight, dropout_rate):
        if self._context.rank == 1 and (step + 1 == 3 or step + 1 >= 7):
            loss_weight = math.nan
        run_micro_batches(self, pair_indices, step, loss_weight, dropout_rate)

    EagerTrainStep._run_micro_batches = run_faulty_micro_batches


def test_nan_on_one_rank_is_skipped_by_all_and_ten_end_the_run(tmp_path):
    overrides = "train.save_every=2", "train.keep_checkpoints=20"
    with pytest.raises(DivergenceError, match="10 updates in a row were not finite by step 16"):
        train_on_ranks(tmp_path, *overrides, world_size=2, set_up=inject_nan_on_rank_1)
    assert [(line["step"], line["skipped"]) for line in read_metrics(tmp_path)] == [
        (1, 0), (2, 0), (4, 1), (5, 1), (6, 1)
    ]  # fmt: skip
    step_6_weights = load_file(tmp_path / "checkpoints/step-000000006/weights.safetensors")
    torch.testing.assert_close(
        load_file(tmp_path / "last.safetensors"), step_6_weights, atol=0, rtol=0
    )


def start_two_nodes(start_process, *arguments, working_directories, restarts=0):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    options = ["--config_file", ROOT / "launch/many-nodes.yaml", "--num_processes", 2]
    options += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    options += ["--max_restarts", restarts, "--monitor_interval", 0.2]
    return [
        start_process(
            *LAUNCH,
            *options,
            "--machine_rank",
            node,
            ROOT / "train.py",
            *TINY,
            *arguments,
            cwd=directory,
        )
        for node, directory in enumerate(working_directories)
    ]


def test_two_nodes_restart_after_rank_is_killed(tmp_path, start_process):
    run, overrides = (
        tmp_path / "run",
        [*CONSTANT_RATES, "train.max_steps=150", "train.save_every=5"],
    )
    nodes = start_two_nodes(
        start_process, *overrides, "--run-dir", run, working_directories=[tmp_path] * 2, restarts=2
    )
    wait_until(lambda: len(read_metrics(run)) > 7, nodes[0])
    find_rank_process(nodes[1], 0).kill()
    statuses = [node.wait(240) for node in nodes]
    assert statuses == [0, 0], (tmp_path / "log").read_text()
    log = (tmp_path / "log").read_text()
    assert "Resuming from step" in log and log.count("Finished") == 1
    uninterrupted = train_in_process(tmp_path / "uninterrupted", *overrides)
    assert read_column(run, "tokens") == read_column(uninterrupted, "tokens")
    assert read_column(run, "loss")[:40] == pytest.approx(
        read_column(uninterrupted, "loss")[:40], rel=1e-3
    )


def test_unshared_run_directory_is_rejected(tmp_path, start_process):
    working_directories = [tmp_path / "first", tmp_path / "second"]
    for directory in working_directories:
        directory.mkdir()
    nodes = start_two_nodes(
        start_process, "--run-dir", "run", working_directories=working_directories
    )
    assert all(node.wait(240) != 0 for node in nodes)
    assert "--run-dir must be shared storage" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(("requested", "world_size"), [("4", 8), ("h100:2", 4), ("", 16)])
def test_slurm_job_starts_a_rank_for_each_requested_gpu(tmp_path, requested, world_size):
    for name, body in ("scontrol", "echo node1"), ("srun", "echo $RANKS"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"JOB_NUM_NODES": "2", "GPUS_ON_NODE": "8", "JOB_ID": "1", "JOB_NODELIST": "node[1-2]"}
    env = {f"SLURM_{key}": value for key, value in (slurm | {"GPUS_PER_NODE": requested}).items()}
    env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    assert run_command(["bash", ROOT / "launch/train.sbatch"], env=env)[0] == f"{world_size}\n"
