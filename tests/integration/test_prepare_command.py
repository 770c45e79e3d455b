import json
import socket
import subprocess
import time

import pyarrow.parquet
from helpers import INPUTS, MT_DIST, run_cli, run_cli_expecting_error

from mt_dist.storage.files import find_partial_files

FRENCH, ENGLISH = (
    (INPUTS / f"clean.{code}").read_text("utf-8").splitlines() for code in ("fr", "en")
)
PAIRS = list(zip(FRENCH, ENGLISH, strict=True))


def test_cache_handles_sigkill_concurrent_jobs_and_clear(tmp_path):
    cache = tmp_path / "cache"
    command = [*MT_DIST, "prepare", "--config", "demo", f"data.cache_dir={cache}"]
    killed = subprocess.Popen(command)
    while not find_partial_files(cache):
        assert killed.poll() is None
        time.sleep(0.005)
    killed.kill()
    killed.wait()
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (job.communicate()[0] for job in jobs)
    assert first == second and b"20,000 read" in first and not find_partial_files(cache)

    (cache / "notes.txt").write_text("mine")
    assert run_cli("cache", "list", "--cache-dir", cache).count("synthetic") == 4
    run_cli("cache", "clear", "--cache-dir", cache)
    assert sorted(path.name for path in cache.iterdir()) == ["locks", "notes.txt"]


def test_hub_dataset_with_europarl_layout(tmp_path):
    configs = []
    for config, rows in (
        ("de-en", [{"de": "Ja", "en": "Yes"}]),
        ("en-fr", [{"en": e, "fr": f} for f, e in PAIRS]),
    ):
        (tmp_path / "hub" / config).mkdir(parents=True)
        table = pyarrow.table({"translation": rows})
        pyarrow.parquet.write_table(table, tmp_path / "hub" / config / "train-0.parquet")
        configs.append(
            {"config_name": config, "data_files": [{"split": "train", "path": f"{config}/train-*"}]}
        )
    (tmp_path / "hub" / "README.md").write_text(f"---\nconfigs: {json.dumps(configs)}\n---\n")
    # In a process of its own, which takes its Hugging Face cache from the environment.
    report = run_cli(
        "prepare", f"data.train=hf:{tmp_path / 'hub'}", f"data.valid={INPUTS / 'clean'}"
    )
    assert "6 read, 6 kept" in report and "6 pairs, of which 6 have" in report


def test_offline_hub_error_names_data_train():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        message = run_cli_expecting_error(
            "prepare", env={"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": endpoint}
        )
    assert "offline" in message and "data.train" in message
