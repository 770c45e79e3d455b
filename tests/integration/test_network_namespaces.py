"""Two nodes in two network namespaces, each with Debian's default /etc/hosts."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import psutil
import pytest
from helpers import CPU_ONLY, LAUNCH, ROOT, TINY, read_metrics, run_command

from benchmarks.fault_injection import kill_tree

ADDRESSES = "10.77.0.1", "10.77.0.2"
# In new UTS and mount namespaces: sh -c BOOT HOSTNAME HOSTS_FILE COMMAND...
BOOT = 'hostname "$0" && mount --bind "$1" /etc/hosts && shift && exec "$@"'


@pytest.fixture
def run_two_nodes(tmp_path):
    """Runs the documented command on both nodes. Returns their exit statuses and their output."""
    names = [f"mt-dist-{secrets.token_hex(4)}" for _ in ADDRESSES]
    cleanup = ExitStack()
    for name in names:
        if not shutil.which("ip") or subprocess.call(["ip", "netns", "add", name]):
            pytest.skip("needs iproute2, and the privilege to create network namespaces")
        cleanup.callback(run_command, ["ip", "netns", "delete", name])
    run_command(f"ip -n {names[0]} link add eth0 type veth peer eth0 netns {names[1]}".split())
    for name, address in zip(names, ADDRESSES, strict=True):
        for setup in f"addr add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
            run_command(["ip", "-n", name, *setup.split()])

    def run(main_process_ip, *arguments, env=None):
        launchers = []
        for rank, name in enumerate(names):
            hosts_path, other = tmp_path / f"hosts{rank}", 1 - rank
            hosts = [
                "127.0.0.1 localhost",
                f"127.0.1.1 node{rank}",
                f"{ADDRESSES[other]} node{other}",
            ]
            hosts_path.write_text("\n".join(hosts) + "\n")
            command = ["ip", "netns", "exec", name, "unshare", "--uts", "--mount", "sh", "-c", BOOT]
            command += [f"node{rank}", hosts_path, *LAUNCH, "--num_processes", 2]
            command += ["--config_file", ROOT / "launch/many-nodes.yaml", "--machine_rank", rank]
            command += ["--main_process_ip", main_process_ip, ROOT / "train.py", *TINY, *arguments]
            with (tmp_path / "log").open("ab") as log:
                options = {"stdout": log, "stderr": log, "env": os.environ | CPU_ONLY | (env or {})}
                launchers.append(psutil.Popen(list(map(str, command)), **options))
            cleanup.callback(kill_tree, launchers[-1])
        return [launcher.wait(150) for launcher in launchers], (tmp_path / "log").read_text()

    with cleanup:
        yield run


@pytest.mark.parametrize("main_process_ip", ["node0", ADDRESSES[0]])
def test_nodes_with_loopback_hostnames_train_one_model(
    tmp_path, run_two_nodes, get_shared_run, main_process_ip
):
    statuses, log = run_two_nodes(
        main_process_ip, "train.max_steps=5", "--run-dir", tmp_path / "run"
    )
    assert statuses == [0, 0], log
    single = get_shared_run("train.max_steps=5")
    losses = (
        [record["loss"] for record in read_metrics(run)] for run in (tmp_path / "run", single)
    )
    assert next(losses) == pytest.approx(next(losses), rel=1e-4)


def test_unreachable_interface_ends_both_nodes_with_advice(tmp_path, run_two_nodes):
    arguments = "train.timeout_minutes=0.3", "--run-dir", tmp_path / "run"
    statuses, log = run_two_nodes("node0", *arguments, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert 0 not in statuses and log.count("Set GLOO_SOCKET_IFNAME to") == 2, log
