"""An atomic write removes what a killed one left, and nothing that is still in use."""

import signal
import sys

import pytest
from helpers import run_command

from mt_dist.storage.files import atomic_path, write_atomically

KILLED_WRITER = """
import os, pathlib, signal, sys
from mt_dist.storage.files import atomic_path

root = pathlib.Path(sys.argv[1])
with atomic_path(root / "bundle") as directory, atomic_path(root / "out[1].txt") as path:
    directory.mkdir()
    (directory / "weights.bin").write_text("partial")
    path.write_text("partial")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_rerun_removes_the_partial_output_of_a_killed_process(tmp_path):
    run_command([sys.executable, "-c", KILLED_WRITER, tmp_path], status=-signal.SIGKILL)
    assert list(tmp_path.glob(".bundle.*.partial/weights.bin"))
    with atomic_path(tmp_path / "bundle") as directory:
        directory.mkdir()
    write_atomically(tmp_path / "out[1].txt", "text")
    assert list_names(tmp_path) == ["bundle", "out[1].txt"]


def test_concurrent_write_to_the_same_path_is_not_removed(tmp_path):
    with atomic_path(tmp_path / "out") as path:
        path.write_text("slow")
        write_atomically(tmp_path / "out", "fast")
    assert (tmp_path / "out").read_text() == "slow" and list_names(tmp_path) == ["out"]


@pytest.mark.parametrize("name", [".out.backup.partial", ".out.txt.0123abcd.partial"])
def test_unrelated_partial_file_is_not_removed(tmp_path, name):
    (tmp_path / name).touch()
    write_atomically(tmp_path / "out", "text")
    assert list_names(tmp_path) == [name, "out"]
