"""Time and memory of `mt-dist prepare`, beside the tutorial's regex pass and Eole's build_vocab."""

import re
import shutil
import time
from pathlib import Path

import yaml

from benchmarks.measure import (
    MT_DIST,
    Measurement,
    create_parser,
    get_cpu_name,
    measure_command,
    print_table,
)

CORES = 2
SIDES = ("fr", "en")


def measure_regex_seconds(prefix: Path) -> float:
    """The tutorial's cleaning as it is written there: it makes no subwords and stores nothing."""
    marks, others = re.compile(r"([.,!?])"), re.compile("[^a-z.,!?'çàéèùœ]+")
    start, retained = time.perf_counter(), []
    with Path(f"{prefix}.fr").open("rb") as sources, Path(f"{prefix}.en").open("rb") as targets:
        for pair in zip(sources, targets, strict=True):
            lines = (marks.sub(r" \1 ", line.decode().rstrip().lower()) for line in pair)
            words = [others.sub(" ", line).split(" ") for line in lines]
            if max(map(len, words)) <= 9:
                retained.append(words)
    return time.perf_counter() - start


def run_eole_build_vocab(peers: Path, prefix: Path, work: Path) -> Measurement:
    """It counts the pieces of a tokenizer that it is given, so ours is not trained twice."""
    (model,) = work.glob("cache/tokenizer-*/tokenizer.model")
    config = {
        "data": {"corpus": {"path_src": f"{prefix}.fr", "path_tgt": f"{prefix}.en"}},
        "transforms": ["sentencepiece"],
        "transforms_configs": {
            "sentencepiece": {"src_subword_model": str(model), "tgt_subword_model": str(model)}
        },
        "save_data": str(work / "eole"),
        "src_vocab": str(work / "eole.vocab"),
        "share_vocab": True,
        "overwrite": True,
        "n_sample": -1,
        "num_threads": CORES,
    }
    (work / "eole.yaml").write_text(yaml.safe_dump(config))
    return measure_command(
        [peers / "bin/eole", "build_vocab", "-config", work / "eole.yaml"], CORES
    )


def format_row(name: str, run: Measurement) -> list[str]:
    print(name, run.seconds, flush=True)
    return [name, f"{run.seconds:.1f}", f"{run.peak_mb:,.0f}", f"{run.peak_private_mb:,.0f}"]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("prefix", type=Path, help="of plain .fr and .en files")
    parser.add_argument("--peers", type=Path, help="an environment with eole")
    options = parser.parse_args()
    shutil.rmtree(work := options.work.resolve() / "preparation", ignore_errors=True)
    work.mkdir(parents=True)

    def run_prepare() -> Measurement:
        arguments = ["--config", "europarl-small", f"data.train={options.prefix}"]
        return measure_command(
            [*MT_DIST, "prepare", *arguments, f"data.cache_dir={work / 'cache'}"], CORES
        )

    rows = [format_row("mt-dist prepare", run_prepare())]
    rows.append(format_row("The same again", run_prepare()))
    if options.peers:
        rows.append(
            format_row(
                "Eole's build_vocab", run_eole_build_vocab(options.peers, options.prefix, work)
            )
        )
        rows.append(
            ["The tutorial's regex pass", f"{measure_regex_seconds(options.prefix):.1f}", "", ""]
        )
    shutil.rmtree(work)
    print(get_cpu_name())
    print_table(["", "Seconds", "Peak MB", "Without mapped files"], rows)


if __name__ == "__main__":
    main()
