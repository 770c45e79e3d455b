"""Fine-tune a model with no setting but the corpus, and measure the gain and the forgetting.

Both directories hold `train` and `test` in French and English. `catalog_split.py` writes the first.
Each run is scored as an int8 bundle, like the shipped parent.
"""

import subprocess
from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.measure import (
    MT_DIST,
    create_parser,
    get_cpu_name,
    get_or_compute_result,
    measure_command,
    print_table,
)
from mt_dist import evaluate_models
from mt_dist.inference.models import compute_model_digest
from mt_dist.storage.checkpoint import list_checkpoints, read_train_state
from mt_dist.storage.files import compute_cache_key, remove_path

GENERAL_STRIDE = 100  # of the general corpus's lines, so that preparing it takes seconds


def write_sample(corpus: Path, prefix: Path, stop: int | None, stride: int = 1) -> Path:
    for language in "fr", "en":
        with corpus.with_suffix(f".{language}").open("rb") as lines:
            prefix.with_suffix(f".{language}").write_bytes(b"".join(islice(lines, 0, stop, stride)))
    return prefix


def score_model(model: str | Path, *directories: Path) -> list[str]:
    """Greedy BLEU on the test set of each directory."""
    results = (evaluate_models([model], [x / "test"], {"threads": 1}) for x in directories)
    return [f"{result.scores[0].bleu:.1f}" for result in results]


def measure_fine_tuning(options: Namespace, size: int, mixed: bool) -> list[Any]:
    domain, general = options.domain, options.general
    key = [compute_model_digest(options.parent), str(domain), str(general), size, mixed]
    directory = options.work / "adaptation" / compute_cache_key(key)
    run, bundle = directory / "run", directory / "bundle"

    def train_and_measure() -> dict:
        remove_path(directory)  # a resumed run would be timed only in part
        directory.mkdir(parents=True)
        corpus = write_sample(domain / "train", directory / "domain", size)
        data = [f"data.train={corpus}"]
        if mixed:
            sample = write_sample(general / "train", directory / "general", None, GENERAL_STRIDE)
            data = [f"data.train={corpus},{sample}", "data.weights=3,1"]
        command = [*MT_DIST, "train", f"train.init_from={options.parent}", *data, "--run-dir", run]
        measurement = measure_command(command, cores=1)
        print(measurement.output, flush=True)
        return {"seconds": measurement.core_seconds}

    seconds = get_or_compute_result(options.work, ["adaptation", *key], train_and_measure)[
        "seconds"
    ]
    export = subprocess.run(
        [*MT_DIST, "export", run, "--int8", "--out", bundle, "--threads", "1"], check=False
    )
    return [
        f"{size:,}{', mixed 3:1' if mixed else ''}",
        read_train_state(list_checkpoints(run)[-1]).step,
        round(seconds),
        *(["rejected", ""] if export.returncode else score_model(bundle, domain, general)),
    ]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("domain", type=Path, help="the new domain, with a shuffled `train`")
    parser.add_argument("general", type=Path, help="the parent's domain")
    parser.add_argument("--parent", default="europarl-fr-en")
    parser.add_argument("--sizes", type=int, nargs="*", default=[300, 1000])
    parser.add_argument("--mixed-sizes", type=int, nargs="*", default=[1000])
    options = parser.parse_args()

    parent_scores = score_model(options.parent, options.domain, options.general)
    rows = [["None: the parent", "", "", *parent_scores]]
    rows += [measure_fine_tuning(options, size, mixed=False) for size in options.sizes]
    rows += [measure_fine_tuning(options, size, mixed=True) for size in options.mixed_sizes]
    print(get_cpu_name())
    print_table(["Pairs", "Updates", "CPU seconds", "Domain", "General"], rows)


if __name__ == "__main__":
    main()
