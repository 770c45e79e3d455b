"""CTranslate2, run in a process from the peers' environment."""

import json
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from benchmarks.measure import measure_command, time_interleaved
from mt_dist.inference.search.greedy import get_max_output_length

BATCH_SIZES = [4, 8, 16, 32, 64, 128]
VOCABULARY_MAP = "vmap.txt"


def save_random_model(environment: Path, shape: dict, directory: Path) -> int:
    """Returns the model's parameter count."""
    directory.mkdir(parents=True, exist_ok=True)
    script = Path(__file__).with_name("ctranslate2_random_model.py")
    command = [environment / "bin/python", script, directory, json.dumps(shape)]
    return int(measure_command(command).output.split()[-1])


def convert_eole_model(environment: Path, run_directory: Path, directory: Path) -> None:
    command = [environment / "bin/python", "-m", "ctranslate2.converters.eole_ct2", "--force"]
    command += ["--model_path", run_directory, "--output_dir", directory]
    measure_command([*command, "--quantization", "int8"])


class CTranslate2Process:
    """`task` has the arguments of ctranslate2_worker.translate_lines, except `max_lengths`."""

    def __init__(self, environment: Path, model_directory: Path, tokenizer_path: Path) -> None:
        script = Path(__file__).with_name("ctranslate2_worker.py")
        command = [environment / "bin/python", script, model_directory, tokenizer_path]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, text=True, **pipes)
        self._pieces = SentencePieceProcessor(str(tokenizer_path))

    def translate_lines(self, **task) -> list[str]:
        return self._run_task(task)[1]

    def time_task(self, **task) -> float:
        return self._run_task(task)[0]

    def choose_batch_size(self, repeats: int, **task) -> int:
        variants: list[Callable[[], float]] = [
            partial(self.time_task, batch_size=size, **task) for size in BATCH_SIZES
        ]
        return BATCH_SIZES[time_interleaved([variants], repeats).argmin()]

    def _run_task(self, task: dict) -> tuple[float, list[str]]:
        max_lengths = [*map(get_max_output_length, self._pieces.encode(task["lines"]))]
        print(json.dumps(task | {"max_lengths": max_lengths}), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())
