"""An int8 bundle against CTranslate2 int8 of equal size, tokenization included on both sides."""

import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from benchmarks.measure import create_parser, get_cpu_name, print_table
from benchmarks.vocabulary_map import build_vocabulary_map
from mt_dist import Translator
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.storage.run import Run, find_weights
from mt_dist.text.lines import read_lines

BASELINE_BATCH_SIZES = [8, 16, 32, 64, 128]
ROUND_LINES = 384


class CTranslate2Process:
    def __init__(self, environment: Path, run: Run, vocabulary_map: str, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        width, vocab_size = run.config.model.width, len(run.tokenizers.source)
        weights = safetensors.numpy.load_file(find_weights(run.directory)[1])
        self.our_parameters = sum(v.size for v in weights.values() if v.dtype.kind == "f")
        # One decoder layer is CTranslate2's fastest shape. The encoder takes the rest, and the
        # feed-forward layers shrink if one encoder layer is too much.
        size = (self.our_parameters - vocab_size * width) / width**2
        shape = {
            "width": width,
            "inner": min(4 * width, int((size - 12) / 4 * width) // 32 * 32),
            "heads": run.config.model.heads,
            "layers": [max(1, round((size - 16) / 12)), 1],
            "tokenizer": str(run.directory / "tokenizer.model"),
        }
        (directory / "shape.json").write_text(json.dumps(shape))
        (directory / "vmap.txt").write_text(vocabulary_map, "utf-8")

        command = [
            environment / "bin/python",
            Path(__file__).with_name("ctranslate2_peer.py"),
            directory,
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)
        self.parameters = int(self.process.stdout.readline())

    def seconds(self, **task) -> float:
        print(json.dumps(task), file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def time_calls(translator: Translator, calls: list[list[str]]) -> float:
    start = time.perf_counter()
    for lines in calls:
        translator.translate(lines)
    return time.perf_counter() - start


def time_interleaved(rounds: list[list[Callable[[], float]]], repeats: int) -> np.ndarray:
    """Each side's total. They are interleaved, so that drift in machine speed affects all."""
    seconds = [[[run() for run in calls] for calls in rounds] for _ in range(repeats)]
    return np.min(seconds, 0).sum(0)


def split_by_length(lines: list[str], translator: Translator, size: int) -> list[list[str]]:
    """Of like length, as either side would batch them."""
    encode = translator.backend.tokenizers.source.encode
    ordered = sorted(lines, key=lambda line: len(encode([line])[0]))
    return [ordered[start : start + size] for start in range(0, len(lines), size)]


def measure_speed(
    bundle: Path,
    baseline: CTranslate2Process,
    lines: list[str],
    beam: int,
    single: bool,
    repeats: int,
):
    translator = Translator(bundle, beam=beam, threads=1, raw=True)
    encode = translator.backend.tokenizers.target.encode
    tasks = [
        {"lines": part, "lengths": [len(ids) + 1 for ids in encode(translator.translate(part))]}
        for part in split_by_length(
            lines, translator, 10 if single else ROUND_LINES // min(beam, 3)
        )
    ]
    best = []
    for vmap in False, True:
        choices = [1] if single else BASELINE_BATCH_SIZES
        variants = [partial(baseline.seconds, beam=beam, vmap=vmap, batch_size=n) for n in choices]
        seconds = time_interleaved(
            [[partial(run, **tasks[len(tasks) // 2]) for run in variants]], repeats
        )
        best.append(variants[seconds.argmin()])

    rounds = []
    for task in tasks:
        calls = [[line] for line in task["lines"]] if single else [task["lines"]]
        rounds.append([partial(time_calls, translator, calls), *(partial(r, **task) for r in best)])
    bundle_speed, *baseline_speeds = sum(sum(task["lengths"]) for task in tasks) / time_interleaved(
        rounds, repeats
    )
    row = [f"{bundle_speed:,.0f}"]
    for run, speed in zip(best, baseline_speeds, strict=True):
        row += [f"{speed:,.0f} ({run.keywords['batch_size']})", f"{bundle_speed / speed:.2f}"]
    return row


def measure_quality(run: Run, bundle: Path, lines: list[str], references: list[str], repeats: int):
    one, two = (Translator(bundle, threads=threads, raw=True) for threads in (1, 2))
    wide = Translator(bundle, beam=5, raw=True)
    original, fast, beam = (
        t.translate(lines) for t in (Translator(run.directory, raw=True), two, wide)
    )
    others = [one, *(Translator(bundle, batch_size=size, raw=True) for size in (1, 7, 256))]
    same = min(np.mean(np.array(other.translate(lines)) == fast) for other in others)

    def ratio(slow: Translator, quick: Translator, parts: list[list[str]]) -> str:
        rounds = [[partial(time_calls, t, [part]) for t in (slow, quick)] for part in parts]
        return f"{np.divide(*time_interleaved(rounds, repeats)):.2f}"

    # Names and numbers of the source that the reference has too, and that each model copied.
    copied = [0, 0]
    for source, reference, *outputs in zip(lines, references, original, fast, strict=True):
        words = {w.strip(".,") for w in source.split()[1:] if w[0].isupper() or w[0].isdigit()}
        for index, output in enumerate(outputs):
            copied[index] += sum(word in output and word in reference for word in words)
    return [
        *(
            f"{compute_corpus_bleu(x, references, 'en', False).score:.2f}"
            for x in (original, fast, beam)
        ),
        ratio(
            Translator(bundle, beam=5, threads=1, raw=True),
            one,
            split_by_length(lines, one, 120)[::3],
        ),
        f"{same:.2%}",
        "{} / {}".format(*copied),
        ratio(one, two, [lines]),
    ]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("bundle", type=Path, help="the run's int8 bundle")
    parser.add_argument("test_sets", nargs="+", type=Path, metavar="PREFIX")
    parser.add_argument("--peers", type=Path, required=True, help="an environment with ctranslate2")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--lines", type=int, help="use only this many of each test set")
    parser.add_argument("--single-lines", type=int, default=300)
    parser.add_argument("--beam-lines", type=int, default=512)
    parser.add_argument("--speed-only", action="store_true")
    options = parser.parse_args()

    run = Run.open(options.run)
    map_lines = [*read_lines(Path(f"{options.test_sets[0]}.fr"))][: options.lines]
    vocabulary_map = build_vocabulary_map(run, options.bundle, map_lines)
    baseline = CTranslate2Process(options.peers, run, vocabulary_map, options.work / "ctranslate2")
    print(
        f"{get_cpu_name()}\nParameters: {baseline.our_parameters:,}; "
        f"CTranslate2: {baseline.parameters:,}"
    )
    speeds, qualities = [], []
    for prefix in options.test_sets:
        lines, references = (
            [*read_lines(Path(f"{prefix}.{x}"))][: options.lines] for x in ("fr", "en")
        )
        for label, beam, count in (
            ("Single", 1, options.single_lines),
            ("Batched", 1, None),
            ("Beam 5", 5, options.beam_lines),
        ):
            single = label == "Single"
            row = measure_speed(
                options.bundle, baseline, lines[:count], beam, single, options.repeats
            )
            speeds.append([prefix.name, label, *row])
        if not options.speed_only:
            row = measure_quality(run, options.bundle, lines, references, options.repeats)
            qualities.append([prefix.name, *row])
    header = ["CTranslate2 (batch size)", "Ratio", "With a vocabulary map", "Ratio"]
    print_table(["Test set", "Target tokens per second", "mt-dist", *header], speeds)
    header = ["PyTorch BLEU", "int8 BLEU", "Beam 5 BLEU", "Beam 5 time", "Same lines, worst case"]
    header += ["Names and numbers copied, PyTorch / int8", "Two threads"]
    if qualities:
        print_table(["Test set", *header], qualities)


if __name__ == "__main__":
    main()
