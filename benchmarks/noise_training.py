"""BLEU at equal updates on a corpus with 30% noise: unfiltered, filtered, and its clean pairs."""

from pathlib import Path

from benchmarks.measure import create_parser, get_or_compute_result, print_table
from benchmarks.noisy_corpus import CLEAN, add_corpus_arguments, add_noise, read_pairs, write_pairs
from mt_dist import log_to_console, train_model
from mt_dist.storage.files import compute_cache_key
from mt_dist.text.lines import read_lines

VARIANTS = {  # the corpus, and `data.filter`
    "filtered": ("all", "auto"),
    "clean": ("clean", "off"),
    "unfiltered": ("all", "off"),
}


def main() -> None:
    parser = create_parser(__doc__)
    add_corpus_arguments(parser)
    parser.add_argument("dev", type=Path, help="the prefix of the validation set")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--train-seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    options = parser.parse_args()
    log_to_console()

    directory = options.work / "noise" / f"seed-{options.seed}"
    if not (directory / "clean.en").exists():
        german = list(read_lines(options.german))
        pairs = add_noise(read_pairs(options.europarl), german, 0.3, options.seed)
        write_pairs(directory / "all", pairs)
        write_pairs(directory / "clean", [pair for pair in pairs if pair[2] == CLEAN])

    def measure_bleu(variant: str, train_seed: int) -> float:
        corpus, mode = VARIANTS[variant]
        overrides = {
            "data.train": str(directory / corpus),
            "data.valid": str(options.dev),
            "data.filter": mode,
            "train.seed": train_seed,
            "train.max_steps": options.steps,
            "train.valid_every": options.steps,
            "train.max_minutes": None,  # the schedule must follow the updates alone
        }
        run_directory = directory / f"{variant}-{compute_cache_key(overrides)}"

        def train() -> dict[str, float]:
            result = train_model("europarl-small", overrides, run_directory=run_directory)
            return {"bleu": result.best_bleu}

        return get_or_compute_result(options.work, ["noise", overrides], train)["bleu"]

    rows = [
        [variant, *(f"{measure_bleu(variant, seed):.2f}" for seed in options.train_seeds)]
        for variant in options.variants
    ]
    print_table(["Training pairs", *(f"BLEU, seed {seed}" for seed in options.train_seeds)], rows)


if __name__ == "__main__":
    main()
