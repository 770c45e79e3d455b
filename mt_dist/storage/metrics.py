"""The metrics format: `metrics.jsonl`, with one JSON object per log interval or validation."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from mt_dist.errors import InputError, set_error_filename

METRICS = "metrics.jsonl"


def read_metrics(run_directory: Path) -> list[dict[str, Any]]:
    """The complete lines. The last line of a running job may be incomplete, and is skipped."""
    path = run_directory / METRICS
    try:
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    except ValueError as error:
        raise InputError(f"{path} is corrupt: {error}") from error


def get_valid_key(metric: str, set_index: int) -> str:
    """`valid_bleu` for the first set of `data.valid`, `valid_bleu_2` for the second, and so on."""
    return f"valid_{metric}_{set_index + 1}" if set_index else f"valid_{metric}"


def read_step_0_bleu(run_directory: Path) -> float | None:
    """The validation BLEU at step 0, which only a fine-tuned run has."""
    with suppress(OSError, ValueError), (run_directory / METRICS).open("rb") as file:
        if (record := json.loads(file.readline())).get("step") == 0:
            return record["valid_bleu"]
    return None


class MetricsWriter:
    def __init__(self, run_directory: Path, size_bytes: int) -> None:
        """Truncate to `size_bytes`: a resumed run writes the lines after its checkpoint again."""
        self._file = (run_directory / METRICS).open("ab", buffering=0)
        self._file.truncate(min(size_bytes, self._file.tell()))

    def write(self, record: dict[str, Any]) -> None:
        with set_error_filename(self._file.name):
            self._file.write(json.dumps(record).encode() + b"\n")

    def sync(self) -> int:
        """Flush the file to disk, and return its size in bytes."""
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()
