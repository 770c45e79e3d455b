"""mt-dist against tuned Eole, on the same pairs, pieces, cores and precision."""

import time
from statistics import fmean

import torch

from benchmarks.eole_baseline import EoleConfig
from benchmarks.measure import get_cpu_name, print_table
from benchmarks.training_comparison import TrainingComparison, create_comparison_parser
from mt_dist.kernels.cpu.matmul import matmul
from mt_dist.training.precision import DTYPES, choose_precision

# Dot-product ("general") attention is Eole's fastest, and additive ("mlp") learns far sooner.
EOLE_CONFIGS = [EoleConfig(), EoleConfig(batch_size=2000), EoleConfig(2000, attention="general")]
EOLE_FOR_MINUTES = {16: EoleConfig(), 60: EoleConfig(batch_size=2000, learning_rate=0.004)}
OUR_MINUTES_AND_SEEDS = {4: [1, 2, 3], 60: [1]}
SPEED_TOKENS = 200_000
SCALING_ROUNDS = 3


def measure_matmul_flops(precision: str, gpu: bool) -> float:
    """The best FLOP/s of one large matmul."""
    size, device, best = (8192, "cuda", 0.0) if gpu else (1024, "cpu", 0.0)
    left = torch.randn(size, size, dtype=DTYPES[precision], device=device)
    for _ in range(30):
        start = time.perf_counter()
        (torch.matmul if gpu else matmul)(left, left.t())[0, 0].item()  # reading it waits for a GPU
        best = max(best, 2 * size**3 / (time.perf_counter() - start))
    return best


def compare_speed(comparison: TrainingComparison, precision: str) -> None:
    scale, rows = comparison.options.scale, []
    for eole_config in EOLE_CONFIGS:
        steps = round(SPEED_TOKENS / eole_config.batch_size)
        rows.append(
            (
                f"Eole: {eole_config}",
                comparison.train_eole(eole_config.scale_batch_size(scale), precision, steps),
            )
        )
    best = max(result["tokens_per_second"] for _, result in rows)
    overrides = "train.max_steps=100", f"train.precision={precision}"
    exact = comparison.train_mt_dist(*overrides, "train.output_samples=null", cached=False)
    rows.append(("mt-dist, full softmax", exact))
    rows.append(("mt-dist", comparison.train_mt_dist(*overrides, cached=False)))
    # A weight takes a multiplication and an addition forward, and twice that backward.
    rate = measure_matmul_flops(precision, comparison.options.gpu)
    print(f"\n{precision}: matmuls at {rate / 1e9:,.0f} GFLOP/s", end=", ")
    print(f"which allow about {rate / 6 / exact['parameters']:,.0f} tokens per second, unsampled")
    print_table(
        ["", "Parameters", "Target tokens per second", "Against Eole's best", "Peak MB"],
        [
            [name, f"{r['parameters']:,}", f"{r['tokens_per_second']:,.0f}",
             f"{r['tokens_per_second'] / best:.2f}", f"{r['peak_mb']:,.0f}"]
            for name, r in rows
        ],
    )  # fmt: skip


def compare_quality(comparison: TrainingComparison, precision: str) -> None:
    """Each side's schedule ends with its budget. Eole's is in updates, so a trial sizes it."""
    options, rows = comparison.options, []
    for minutes, eole_config in EOLE_FOR_MINUTES.items():
        if minutes <= options.longest:
            eole_config = eole_config.scale_batch_size(options.scale)
            trial = comparison.train_eole(eole_config, precision, 150, cached=True)
            seconds = 60 * minutes / options.scale
            steps = round(seconds * trial["tokens_per_second"] / trial["tokens_per_step"])
            rows.append(
                [
                    "Eole",
                    comparison.train_eole(eole_config, precision, steps, cached=True, scored=True),
                ]
            )
    for minutes, seeds in OUR_MINUTES_AND_SEEDS.items():
        for seed in seeds * (minutes <= options.longest):
            # The command's start and end must fit into the time too.
            budget = f"train.max_minutes={(minutes - 0.2) / options.scale}"
            result = comparison.train_mt_dist(
                budget, f"train.seed={seed}", f"train.precision={precision}"
            )
            rows.append([f"mt-dist, seed {seed}", result])
    clock = "seconds" if options.gpu else "core_seconds"
    print_table(
        ["", "Minutes", "Target tokens", "Validation BLEU"],
        [[n, f"{r[clock] / 60:.1f}", f"{r['tokens']:,.0f}", f"{r['bleu']:.2f}"] for n, r in rows],
    )


def compare_scaling(comparison: TrainingComparison, precision: str) -> None:
    """Interleaved, because a shared machine's speed drifts by more than the ranks lose."""
    tokens = comparison.config.train.batch_tokens
    rates = {(1, tokens): [], (2, tokens): [], (2, 2 * tokens): []}
    for _ in range(SCALING_ROUNDS):
        for (ranks, batch), samples in rates.items():
            overrides = f"train.batch_tokens={batch}", f"train.precision={precision}"
            result = comparison.train_mt_dist(
                "train.max_steps=75", *overrides, ranks=ranks, cached=False
            )
            samples.append(result["tokens_per_second"])
    print_table(
        ["Ranks", "train.batch_tokens", "Target tokens per second, by round", "Mean against one"],
        [
            [ranks, f"{batch:,}", ", ".join(f"{rate:,.0f}" for rate in samples),
             f"{fmean(samples) / fmean(rates[1, tokens]):.2f}"]
            for (ranks, batch), samples in rates.items()
        ],
    )  # fmt: skip


def compare_precisions(comparison: TrainingComparison, precision: str) -> None:
    rows = []
    for name in "fp32", "bf16" if precision == "fp32" else precision:  # any CPU can emulate bf16
        overrides = "train.max_steps=300", f"train.precision={name}"
        losses = [
            comparison.train_mt_dist(*overrides, f"train.seed={seed}")["valid_loss"]
            for seed in (1, 2, 3)
        ]
        rows.append([name, *(f"{loss:.4f}" for loss in [*losses, fmean(losses)])])
    print_table(["Validation loss after 300 updates", "Seed 1", "2", "3", "Mean"], rows)


def main() -> None:
    parts = {
        "speed": compare_speed,
        "quality": compare_quality,
        "scaling": compare_scaling,
        "precisions": compare_precisions,
    }
    parser = create_comparison_parser(__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--longest", type=int, default=60, help="leave out longer runs (minutes)")
    parser.add_argument(
        "--scale", type=int, default=1, help="for a GPU: multiplies Eole's batches, divides time"
    )
    options = parser.parse_intermixed_args()
    comparison, mixed = TrainingComparison(options), choose_precision("auto", options.gpu)
    torch.set_num_threads(1)
    print(torch.cuda.get_device_name() if options.gpu else get_cpu_name())
    for name in options.only or parts:
        for precision in dict.fromkeys([mixed, "fp32"] if name == "speed" else [mixed]):
            parts[name](comparison, precision)


if __name__ == "__main__":
    main()
