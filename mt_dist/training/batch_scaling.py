"""Scale a new run's batch to its number of GPUs. See docs/clusters.md.

A recurrent step takes about as many kernel launches whatever its batch size, so more GPUs gain
little unless each keeps the batch of one.
"""

import logging
import math
from dataclasses import replace
from typing import Any

from mt_dist.config import ConfigLayers, TrainConfig
from mt_dist.config.train import DEFAULT_INTERVAL, MAX_BATCH_TOKENS

logger = logging.getLogger(__name__)

BATCH_KEYS = {"train.batch_tokens", "train.batch_pairs"}
MIN_UPDATE_COUNT = 5000  # of the whole run
ASSUMED_EPOCH_COUNT = 10  # without `train.max_epochs`
MAX_LEARNING_RATE_FACTOR = 4
MIN_VALID_EVERY = 1000  # an update takes the same time at every scale, and so does a validation


def derive_train_config(
    config: TrainConfig, layers: ConfigLayers, epoch_token_count: int, gpu_count: int
) -> TrainConfig:
    """The values of a preset without a batch size are those for one GPU, and so are scaled."""
    values = layers.preset_values | layers.user_values
    if any(values.get(key) for key in BATCH_KEYS):
        return config
    token_count = epoch_token_count * (config.max_epochs or ASSUMED_EPOCH_COUNT)
    max_factor = max(1, token_count // (config.batch_tokens * MIN_UPDATE_COUNT))
    if max_factor < gpu_count:
        logger.info(
            "The corpus is small, so the %d GPUs share the batch of %d", gpu_count, max_factor
        )
    if (factor := min(gpu_count, max_factor)) <= 1:
        return config
    scaled_values = layers.omit_user_keys(compute_scaled_values(config, factor), "train.")
    settings = " ".join(f"train.{name}={value}" for name, value in scaled_values.items())
    logger.info("Scaled to %d GPUs: %s", factor, settings)
    return replace(config, **scaled_values)


def compute_scaled_values(config: TrainConfig, factor: int) -> dict[str, Any]:
    """The fields of `config` that change for a batch of `factor` times the size."""
    learning_rate_factor = min(math.sqrt(factor), MAX_LEARNING_RATE_FACTOR)
    valid_every = config.valid_every or DEFAULT_INTERVAL["cuda"]
    return {
        "batch_tokens": min(config.batch_tokens * factor, MAX_BATCH_TOKENS),
        "learning_rate": float(f"{config.learning_rate * learning_rate_factor:.2g}"),
        "warmup_steps": round(config.warmup_steps / learning_rate_factor),
        "valid_every": max(valid_every // factor, min(valid_every, MIN_VALID_EVERY)),
    }
