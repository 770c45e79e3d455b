"""The config of a new run with `train.init_from`. docs/adaptation.md has the measurements.

In rising precedence: the defaults, a preset, the fine-tuning defaults, the values inherited from
the parent, and the user's values.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_dist.config import Config, ConfigLayers, TrainConfig
from mt_dist.data.dataset import ParallelDataset
from mt_dist.errors import InputError
from mt_dist.training.parent import Parent

DEFAULTS = {
    "data.min_valid_pairs": 100,
    "train.dropout": 0.1,
    "train.dropout_epochs": 0,
}
# The defaults that depend on the tokens of an epoch. Between the columns, they are interpolated
# on logarithmic axes.
EPOCH_TOKENS = (10_000, 400_000, 40_000_000)
LEARNING_RATES = (0.001, 0.002, 0.002)
BATCH_TOKENS = (500, 2000, 16_000)
EPOCH_COUNTS = (6, 3, 2)
WARMUP_STEPS = (10, 10, 100)
MEASURED_WIDTH = 256  # a wider model gets a lower learning rate, as in the presets
BUDGET_KEYS = ("train.max_epochs", "train.max_steps", "train.max_minutes")
VALIDATION_COUNT = 4  # about this many after step 0
MAX_VALID_EVERY = 2000  # a longer run takes the device's default interval


@dataclass(frozen=True)
class FineTuning:
    parent: Parent
    layers: ConfigLayers

    def resolve_config(self, dataset: ParallelDataset | None = None) -> Config:
        """Without `dataset`, the `train.*` values that depend on its size are provisional."""
        token_count = dataset.count_epoch_tokens() if dataset else 1
        user_values = self.layers.convert_user_values()
        self._check_architecture(user_values)
        defaults = DEFAULTS | _scale_defaults(token_count, self.parent.config_values["model.width"])
        if any(user_values.get(key) for key in BUDGET_KEYS):
            del defaults["train.max_epochs"]
        values = self.layers.preset_values | defaults | self.parent.config_values | user_values
        config = Config.from_dict(values)
        if "train.valid_every" in user_values:
            return config
        interval = _choose_valid_interval(config, token_count)
        return Config.from_dict(values | {"train.valid_every": interval})

    def _check_architecture(self, user_values: dict[str, Any]) -> None:
        inherited = self.parent.config_values
        for key, value in user_values.items():
            if key.startswith(("model.", "data.tokenizer")) and value != inherited[key]:
                raise InputError(
                    f"cannot fine-tune {self.parent.directory}: {key} was {inherited[key]} and is "
                    f"now {value}. Remove that setting, because it is inherited"
                )


def format_settings(config: TrainConfig) -> str:
    names = ["learning_rate", "batch_tokens", "max_epochs", "max_steps", "max_minutes"]
    settings = [f"train.{x}={value}" for x in names if (value := getattr(config, x)) is not None]
    return f"Fine-tuning {config.init_from}: {' '.join(settings)}"


def _scale_defaults(token_count: int, width: int) -> dict[str, Any]:
    def interpolate(values: tuple[float, ...]) -> float:
        return math.exp(np.interp(math.log(token_count), np.log(EPOCH_TOKENS), np.log(values)))

    learning_rate = interpolate(LEARNING_RATES) * min(1, MEASURED_WIDTH / width)
    return {
        "train.learning_rate": float(f"{learning_rate:.2g}"),
        "train.warmup_steps": round(interpolate(WARMUP_STEPS)),
        "train.batch_tokens": round(interpolate(BATCH_TOKENS), -2),
        "train.max_epochs": round(interpolate(EPOCH_COUNTS)),
    }


def _choose_valid_interval(config: Config, token_count: int) -> int | None:
    train = config.train
    # A time budget alone does not give the number of updates, so it validates once per epoch.
    epoch_count = train.max_epochs or (math.inf if train.max_steps else VALIDATION_COUNT)
    update_count = min(epoch_count * token_count / train.batch_tokens, train.max_steps or math.inf)
    interval = 10 * math.ceil(update_count / VALIDATION_COUNT / 10)
    return interval if interval <= MAX_VALID_EVERY else None
