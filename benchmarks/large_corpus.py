"""Time and memory of preparing a large corpus on all cores, and of one epoch's batch plan."""

import os
import shutil
import time
import tracemalloc
from itertools import batched, cycle, islice
from pathlib import Path

from benchmarks.measure import MT_DIST, create_parser, get_cpu_name, measure_command, print_table
from mt_dist.config import TrainConfig
from mt_dist.data.batch_sampler import plan_epoch
from mt_dist.data.dataset import ParallelDataset
from mt_dist.storage.cache import METADATA

BLOCK_LINES = 10_000
STEPS = {  # by the kind of their cache entry
    "text": "Reading and cleaning",
    "noise": "The noise filter",
    "tokenizer": "Training the tokenizer",
    "tokens": "Tokenizing, and the shortlist",
}


def write_large_corpus(europarl: Path, prefix: Path, pair_count: int, noise_rate: float) -> None:
    """Repeat Europarl. Each line starts with its line number, so all pairs are distinct.

    The first `noise_rate` of each block's targets are in reverse order, and so misaligned.
    """
    for language in "fr", "en":
        noisy_count = round(noise_rate * BLOCK_LINES) if language == "en" else 0
        lines = Path(f"{europarl}.{language}").read_bytes().split(b"\n")[:-1]
        repeated = islice(cycle(lines), pair_count)
        with Path(f"{prefix}.{language}").open("wb") as file:
            for index, block in enumerate(batched(repeated, BLOCK_LINES)):
                block = block[:noisy_count][::-1] + block[noisy_count:]
                file.write(b"".join(map(b"%d %s\n".__mod__, enumerate(block, index * BLOCK_LINES))))


def measure_plan(dataset: ParallelDataset, batch_tokens: int) -> list[str]:
    tracemalloc.start()  # numpy reports its arrays to it
    start = time.perf_counter()
    plan = plan_epoch(dataset, TrainConfig(max_epochs=1, batch_tokens=batch_tokens), epoch=1)
    seconds, peak_bytes = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"One epoch's plan, {len(plan):,} updates", f"{seconds:.1f}", f"{peak_bytes >> 20:,}"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("europarl", type=Path, help="the prefix of plain .fr and .en files")
    parser.add_argument("--pairs", type=int, default=40_000_000)
    parser.add_argument("--noise", type=float, default=0.1, help="the misaligned fraction")
    parser.add_argument("--batch-tokens", type=int, default=32_000)
    options = parser.parse_args()
    shutil.rmtree(work := options.work.resolve() / "large-corpus", ignore_errors=True)
    work.mkdir(parents=True)
    write_large_corpus(options.europarl, work / "large", options.pairs, options.noise)

    settings = f"data.train={work / 'large'}", f"data.cache_dir={work / 'cache'}"
    previous_time = time.time()
    run = measure_command([*MT_DIST, "prepare", "--config", "europarl-small", *settings])
    print(run.output, flush=True)
    rows = [["`mt-dist prepare`", f"{run.seconds:.1f}", f"{run.peak_private_mb:,.0f}"]]
    directories = {kind: next(work.glob(f"cache/{kind}-*")) for kind in STEPS}
    for kind, name in STEPS.items():
        end_time = (directories[kind] / METADATA).stat().st_mtime
        rows.append([name, f"{end_time - previous_time:.1f}", ""])
        previous_time = end_time
    rows.append(measure_plan(ParallelDataset.load(directories["tokens"]), options.batch_tokens))
    cache_gb = sum(path.stat().st_size for path in work.glob("cache/*/*")) / 1e9
    shutil.rmtree(work)
    print(f"{len(os.sched_getaffinity(0))} cores of {get_cpu_name()}")
    print(f"Preparation: {run.core_seconds:,.0f} core seconds. Cache: {cache_gb:.1f} GB.")
    print_table([f"{options.pairs:,} pairs", "Seconds", "Peak MB, without mapped files"], rows)


if __name__ == "__main__":
    main()
