"""Time and memory of each command, start-up included, on one line and on many.

`--scaling` instead compares `translate` on all cores with one unrelated process for each core.
"""

import os
import shlex
import sys
from itertools import islice
from pathlib import Path

from benchmarks.measure import (
    ACCELERATE,
    MT_DIST,
    ROOT,
    create_parser,
    get_cpu_name,
    measure_command,
    print_table,
)
from mt_dist.storage.files import remove_path
from mt_dist.text.lines import find_language_file, read_lines

API = """import sys
from mt_dist import Translator
with open(sys.argv[2], encoding="utf-8") as lines:
    for line in Translator(sys.argv[1]).stream(lines):
        pass
"""
# `mt-dist translate`, which also prints the CPU time of its main process outside the chunks that
# any process may take: start-up, reading, scheduling, pickling and writing.
TIMED_TRANSLATE = """import functools, time
from mt_dist.cli.main import main
from mt_dist.inference import scheduler
call_method, chunk_seconds = scheduler._call_method, []
@functools.wraps(call_method)
def time_chunk(*arguments):
    start = time.thread_time()
    results = call_method(*arguments)
    chunk_seconds.append(time.thread_time() - start)
    return results
scheduler._call_method = time_chunk
main("translate")
print(time.process_time() - sum(chunk_seconds))
"""


def build_commands(model: str, text: Path, one_line: Path, outputs: Path) -> dict[str, list]:
    """`text` and `one_line` are prefixes. Later commands read the outputs of earlier ones."""
    source, target, cache = f"{text}.fr", f"{text}.en", outputs / "cache"
    files = [model, "-i", source, "-o", outputs / "output"]
    scored = [model, "--source", source, "--target", target, "-o", outputs / "output"]
    data = ["--config", "europarl-small", f"data.train={text}", f"data.valid={one_line}"]
    data += [f"data.cache_dir={cache}"]
    update = [*data, "train.max_steps=1", "--run-dir"]
    launch = [*ACCELERATE, "--config_file", ROOT / "launch/one-gpu.yaml", ROOT / "train.py"]
    commands = {
        "`translate`": [*MT_DIST, "translate", *files],
        "`export/translate_onnx.py`": [sys.executable, ROOT / "export/translate_onnx.py", *files],
        "`Translator.stream`": [sys.executable, "-c", API, model, source],
        "`score`": [*MT_DIST, "score", *scored],
        "`evaluate`": [*MT_DIST, "evaluate", model, "--test-set", text, "--cache-dir", cache],
        "`prepare`": [*MT_DIST, "prepare", *data],
        "`train`, one update": [*MT_DIST, "train", *update, outputs / "run"],
        "`accelerate launch`, one update": [*launch, *update, outputs / "launched"],
    }
    if text == one_line:  # these do not read the text
        commands |= {
            "`export`": [*MT_DIST, "export", outputs / "run", "--out", outputs / "bundle"],
            "`check`": [*MT_DIST, "check", outputs / "run", outputs / "bundle"],
            "`plot`": [*MT_DIST, "plot", "attention", model, "Merci.", "-o", outputs / "plot.png"],
            "`cache`": [*MT_DIST, "cache", "list", "--cache-dir", cache],
            "`--help`": [*MT_DIST, "--help"],
        }
    return commands


def measure_scaling(model: str, lines: list[str], directory: Path, repeats: int) -> None:
    core_count = len(os.sched_getaffinity(0))
    directory.mkdir(parents=True, exist_ok=True)

    def build_arguments(name: str, part: list[str], thread_count: int) -> list[str]:
        path = directory / name
        path.write_text("".join(f"{line}\n" for line in part), "utf-8")
        return [model, "-i", str(path), "-o", f"{path}.out", "--threads", str(thread_count)]

    together = [sys.executable, "-c", TIMED_TRANSLATE, *build_arguments("all", lines, core_count)]
    parts = [build_arguments(str(x), lines[x::core_count], 1) for x in range(core_count)]
    script = "".join(f"{shlex.join([*MT_DIST, 'translate', *x])} & " for x in parts) + "wait"
    rows = []
    for _ in range(repeats):
        ours, unrelated = measure_command(together), measure_command(["sh", "-c", script])
        output = [*read_lines(directory / "all.out")]
        for index in range(core_count):
            if output[index::core_count] != [*read_lines(directory / f"{index}.out")]:
                raise SystemExit(f"the output of unrelated process {index} differs")
        serial_fraction = float(ours.output.split()[-1]) / ours.core_seconds
        rows.append(
            [
                *(f"{x.seconds:.1f} / {x.core_seconds:.1f}" for x in (ours, unrelated)),
                f"{unrelated.seconds / ours.seconds:.1%}",
                f"{serial_fraction:.2%}",
                f"{ours.peak_mb:,.0f}",
            ]
        )
    print(f"{get_cpu_name()}, {core_count} cores, {len(lines):,} lines")
    header = ["`translate`: seconds / CPU seconds", "Unrelated processes", "Relative speed"]
    print_table([*header, "Serial part of CPU time", "MB"], rows)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("prefix", type=Path, help="a large parallel corpus")
    parser.add_argument("--lines", type=int, default=20_000)
    parser.add_argument("--only", default="", help="the interfaces whose name contains this")
    parser.add_argument("--scaling", action="store_true")
    parser.add_argument("--repeats", type=int, default=1, help="of --scaling")
    options = parser.parse_args()
    work = options.work / "interfaces"
    outputs = work / "out"
    if options.scaling:
        lines = islice(read_lines(find_language_file(options.prefix, "fr")), options.lines)
        measure_scaling(options.model, list(lines), work / "scaling", options.repeats)
        return

    rows: dict[str, list[str]] = {}
    for count, repeats in (1, 3), (options.lines, 1):
        runs: dict[str, list] = {}
        for _ in range(repeats):
            remove_path(outputs)
            outputs.mkdir(parents=True)
            for side in "fr", "en":
                lines = islice(read_lines(find_language_file(options.prefix, side)), count)
                (work / f"{count}.{side}").write_text("".join(f"{x}\n" for x in lines), "utf-8")
            for name, command in build_commands(
                options.model, work / str(count), work / "1", outputs
            ).items():
                if options.only in name:
                    runs.setdefault(name, []).append(measure_command(command))
        for name, repeated in runs.items():
            run = sorted(repeated, key=lambda one: one.seconds)[repeats // 2]
            speed = [f"{count / run.seconds:,.0f}"] if count > 1 else []
            rows.setdefault(name, [name]).extend(
                [f"{run.seconds:.2f}", *speed, f"{run.peak_mb:,.0f}"]
            )
    print(get_cpu_name())
    header = [
        "",
        "One line: seconds",
        "MB",
        f"{options.lines:,} lines: seconds",
        "Lines per second",
        "MB",
    ]
    print_table(header, [row + [""] * (len(header) - len(row)) for row in rows.values()])


if __name__ == "__main__":
    main()
