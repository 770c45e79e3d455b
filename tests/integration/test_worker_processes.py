"""A large job runs in worker processes, with the same output as in one thread."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import msgspec
import psutil
import pytest
from helpers import INT8_BUNDLE, generate_pairs
from hypothesis import given
from hypothesis import strategies as st

from mt_dist import Translator
from mt_dist.cli.streams import read_input_blocks
from mt_dist.config.encoding import UTF8
from mt_dist.inference import scheduler
from mt_dist.inference.worker_pool import WorkerPool
from mt_dist.inference.worker_process import WorkerProcess
from mt_dist.storage import bundle
from mt_dist.text.units import TextUnit

SOURCES, TARGETS = generate_pairs(30)
LINES = [*SOURCES, "", f"{SOURCES[0]} <b>{SOURCES[1]}</b> 12,5"]
# No `__main__` guard. The worker is in a long call, and a forked child outlives the parent.
BUSY_SCRIPT = """
import os, time
from functools import partial
from mt_dist.inference.worker_pool import WorkerPool

def fork_and_wait(_):
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)
    print(flush=True)
    time.sleep(600)

code = "import sys, time; print('busy', file=sys.stderr); time.sleep(600)"
WorkerPool(partial(str, code), 1).call_all([fork_and_wait, exec], None)
"""


def list_workers(process_id=None):
    children = psutil.Process(process_id).children()
    return [x for x in children if is_running(x) and WorkerProcess.__module__ in x.cmdline()]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def remote_results(monkeypatch):
    """Makes every job large, and lists what workers return. A worker takes the second chunk."""
    results, call, submit_calls = [], WorkerProcess.call, WorkerPool._submit_calls

    def record_call(worker, function):
        results.append(call(worker, function))
        return results[-1]

    def submit_and_wait(pool, calls):
        submit_calls(pool, calls)
        wait_until(lambda: pool.is_closed or calls[0][1].done())

    monkeypatch.setattr(scheduler, "MIN_PROCESS_CHARACTERS", 0)
    monkeypatch.setattr(WorkerProcess, "call", record_call)
    monkeypatch.setattr(WorkerPool, "_submit_calls", submit_and_wait)
    return results


def test_every_method_gives_the_same_result_in_a_worker(remote_results):
    words = SOURCES[0].split()
    options = {"beam": 2, "glossary": {words[0]: "FIRST"}}
    parallel, serial = (Translator(INT8_BUNDLE, threads=n, **options) for n in (2, 1))
    for call in (
        lambda x: x.translate(LINES, glossary={words[1]: "SECOND"}),
        lambda x: [[text for text, _ in ranked] for ranked in x.nbest(LINES)],
        lambda x: x.translate_units(map(TextUnit, SOURCES)),
        lambda x: [(y.text, y.alignment) for y in x.translate_detailed(LINES)],
        lambda x: x.score(SOURCES, TARGETS),
    ):
        remote_results.clear()
        assert call(parallel) == call(serial)
        assert any(remote_results)


def test_small_job_starts_no_worker():
    translator = Translator(INT8_BUNDLE, threads=2)
    translator.translate(LINES)
    assert not list_workers()


def test_workers_are_bounded_by_threads_and_end_with_translator(remote_results, monkeypatch):
    monkeypatch.setattr(scheduler, "MIN_CHUNK_CHARACTERS", 10)
    translator = Translator(INT8_BUNDLE, threads=3)
    translator.translate(LINES)
    assert len(workers := list_workers()) == 2
    del translator
    assert not any(map(is_running, workers))


def test_killed_worker_loses_no_line(remote_results):
    translator = Translator(INT8_BUNDLE, threads=2)
    expected = translator.translate(LINES)
    list_workers()[0].kill()
    assert translator.translate(LINES) == expected == translator.translate(LINES)


def test_worker_rejects_bundle_that_was_replaced(remote_results, tmp_path):
    directory = shutil.copytree(INT8_BUNDLE, tmp_path / "bundle")
    translator, manifest = Translator(directory, threads=2), bundle.read_manifest(directory)
    bundle.write_manifest(directory, msgspec.structs.replace(manifest, max_length=2))
    assert translator.translate(LINES) == Translator(INT8_BUNDLE, threads=1).translate(LINES)
    assert not remote_results


def test_error_in_worker_is_raised_in_caller_and_keeps_the_pool(remote_results):
    pool = WorkerPool(partial(str, "remote"), 1)
    with pytest.raises(ValueError, match="local"):
        pool.call_all([len, int], "local")
    assert pool.call_all([str.upper, str.upper], "local") == ["LOCAL", "REMOTE"]
    pool.close()


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_busy_worker_does_not_outlive_its_parent(tmp_path, signal_number):
    (script := tmp_path / "script.py").write_text(BUSY_SCRIPT)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen([sys.executable, script], preexec_fn=restore_sigint, **pipes) as parent:
        assert parent.stdout.readline() and b"busy\n" in iter(parent.stderr.readline, b"")
        (worker,) = list_workers(parent.pid)
        parent.send_signal(signal_number)
        wait_until(lambda: not is_running(worker))


@given(st.lists(st.integers(1, 30_000), min_size=1, max_size=300), st.integers(1, 9))
def test_chunks_hold_each_item_once_in_order_of_size(sizes, worker_count):
    chunks = scheduler.plan_chunks(sizes, worker_count)
    indices = [index for chunk in chunks for index in chunk]
    assert sorted(indices) == list(range(len(sizes))) and all(chunks)
    assert [sizes[index] for index in indices] == sorted(sizes, reverse=True)
    chunk_sizes = [sum(sizes[index] for index in chunk) for chunk in chunks]
    assert max(chunk_sizes) <= sum(sizes) / worker_count + max(sizes) + 1


def test_pipe_yields_blocks_larger_than_its_default_capacity(monkeypatch):
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    with os.fdopen(read_descriptor) as stdin, os.fdopen(write_descriptor, "wb", 0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        blocks = read_input_blocks(None, UTF8)
        pipe.write(b"first\n")
        assert next(blocks) == ["first"]
        pipe.write(b"a line\n" * 100_000)
        assert len(next(blocks)) == 100_000
