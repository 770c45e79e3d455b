"""Check the rule that scales a run to its GPUs, by validation loss at equal tokens.

Each run makes the same passes over the same pairs, in this process, on a GPU if there is one.
Ranks only split an update, so one device gives the result of any number of them.
"""

import tempfile
from argparse import Namespace
from typing import Any

import torch

from benchmarks.measure import add_config_arguments, create_parser, get_cpu_name, print_table
from mt_dist import DivergenceError, train_model
from mt_dist.config import load_config, parse_overrides
from mt_dist.storage.metrics import read_metrics
from mt_dist.training.batch_scaling import compute_scaled_values

COMPARED_FIELDS = ("batch_tokens", "learning_rate", "warmup_steps")
EQUAL_TOKENS = {
    "train.max_steps": None,
    "train.max_minutes": None,
    "train.valid_every": 10**9,  # only at the end
}


def measure_run(options: Namespace, values: dict[str, Any]) -> list[Any]:
    """The target tokens, the updates, and the final validation loss and BLEU."""
    overrides = parse_overrides(options.overrides) | EQUAL_TOKENS
    overrides |= {"train": values | {"max_epochs": options.epochs}}
    with tempfile.TemporaryDirectory(dir=options.work) as directory:
        try:
            result = train_model(options.config, overrides, run_directory=directory)
        except DivergenceError:
            return ["", "", "diverged", ""]
        records = read_metrics(result.run_directory)
    return [
        f"{sum(record.get('tokens', 0) for record in records):,}",
        f"{result.step_count:,}",
        f"{records[-1]['valid_loss']:.3f}",
        f"{records[-1]['valid_bleu']:.2f}",
    ]


def main() -> None:
    parser = create_parser(__doc__)
    add_config_arguments(parser, "europarl")
    parser.add_argument("--factors", type=int, nargs="+", default=[8], help="of the batch size")
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_intermixed_args()
    options.work.mkdir(parents=True, exist_ok=True)

    config = load_config(options.config, options.overrides).train
    base_values = {name: getattr(config, name) for name in COMPARED_FIELDS}
    runs = {"1x": base_values}
    for factor in options.factors:
        scaled_values = compute_scaled_values(config, factor)
        runs[f"{factor}x, batch only"] = base_values | {
            "batch_tokens": scaled_values["batch_tokens"]
        }
        runs[f"{factor}x, by the rule"] = {name: scaled_values[name] for name in COMPARED_FIELDS}
    rows = []
    for name, values in runs.items():
        rows.append([name, *values.values(), *measure_run(options, values)])
        print(*rows[-1], flush=True)
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else get_cpu_name())
    header = ["Run", "Batch", "Learning rate", "Warmup", "Tokens", "Updates", "Loss", "BLEU"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
