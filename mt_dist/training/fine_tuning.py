"""The config of a new run with `train.init_from`. docs/adaptation.md has the measurements.

In rising precedence: the defaults, a preset, the fine-tuning defaults, the values inherited from
the parent, and the user's values.
"""

import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mt_dist.config import Config, ConfigLayers, TrainConfig
from mt_dist.errors import InputError

if TYPE_CHECKING:
    from mt_dist.training.parent import Parent

logger = logging.getLogger(__name__)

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


def resolve_config(layers: ConfigLayers, parent: "Parent") -> Config:
    inherited = parent.config_values
    for key, value in layers.user_values.items():
        if key.startswith(("model.", "data.tokenizer")) and value != inherited[key]:
            raise InputError(
                f"cannot fine-tune {parent.directory}: {key} was {inherited[key]} and is now "
                f"{value}. Remove that setting, because it is inherited"
            )
    # `derive_train_config` gives a smaller corpus more epochs.
    budget = {} if _has_user_budget(layers) else {"train.max_epochs": EPOCH_COUNTS[-1]}
    values = layers.preset_values | DEFAULTS | budget | inherited | layers.user_values
    return Config.from_dict(values)


def derive_train_config(
    config: Config, layers: ConfigLayers, epoch_token_count: int
) -> TrainConfig:
    """`config.train` with the defaults that depend on the size of the corpus."""
    defaults = _scale_defaults(epoch_token_count, config.model.width)
    if _has_user_budget(layers):
        del defaults["max_epochs"]
    train = replace(config.train, **layers.omit_user_keys(defaults, "train."))
    if "train.valid_every" not in layers.user_values:
        train = replace(train, valid_every=_choose_valid_interval(train, epoch_token_count))
    names = ["learning_rate", "batch_tokens", "max_epochs", "max_steps", "max_minutes"]
    settings = [f"train.{x}={value}" for x in names if (value := getattr(train, x)) is not None]
    logger.info("Fine-tuning %s: %s", train.init_from, " ".join(settings))
    return train


def _has_user_budget(layers: ConfigLayers) -> bool:
    return any(layers.user_values.get(key) for key in BUDGET_KEYS)


def _scale_defaults(token_count: int, width: int) -> dict[str, Any]:
    def interpolate(values: tuple[float, ...]) -> float:
        return math.exp(np.interp(math.log(token_count), np.log(EPOCH_TOKENS), np.log(values)))

    learning_rate = interpolate(LEARNING_RATES) * min(1, MEASURED_WIDTH / width)
    return {
        "learning_rate": float(f"{learning_rate:.2g}"),
        "warmup_steps": round(interpolate(WARMUP_STEPS)),
        "batch_tokens": int(round(interpolate(BATCH_TOKENS), -2)),
        "max_epochs": round(interpolate(EPOCH_COUNTS)),
    }


def _choose_valid_interval(train: TrainConfig, token_count: int) -> int | None:
    # A time budget alone does not give the number of updates, so it validates once per epoch.
    epoch_count = train.max_epochs or (math.inf if train.max_steps else VALIDATION_COUNT)
    update_count = min(epoch_count * token_count / train.batch_tokens, train.max_steps or math.inf)
    interval = 10 * math.ceil(update_count / VALIDATION_COUNT / 10)
    return interval if interval <= MAX_VALID_EVERY else None
