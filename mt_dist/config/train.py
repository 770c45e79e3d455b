"""The `train.*` keys."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from mt_dist.config.validation import NonNegativeInt, PositiveInt, Seed, ThreadCount, define_option
from mt_dist.errors import InputError

MAX_BATCH_TOKENS = 10_000_000
# Updates between validations and between checkpoints, if unset: minutes apart on either device.
DEFAULT_INTERVAL = {"cpu": 2_000, "cuda": 10_000}

Minutes = Annotated[float, Meta(ge=0.001)]
Probability = Annotated[float, Meta(ge=0, le=0.9)]


@dataclass(frozen=True)
class TrainConfig:
    max_epochs: PositiveInt | None = define_option(None, "Stop after this many epochs.")
    max_steps: PositiveInt | None = define_option(None, "Stop after this many updates.")
    max_minutes: Minutes | None = define_option(None, "Stop after training for this long.")
    patience: PositiveInt | None = define_option(
        None, "Stop after this many validations without a better BLEU."
    )

    seed: Seed = define_option(1, "Seeds the initial weights, the batch plan and dropout.")
    init_from: str | None = define_option(
        None, "Fine-tune this `MODEL`, with [inherited values and other defaults](adaptation.md)."
    )
    precision: Literal["auto", "fp32", "bf16", "fp16"] = define_option(
        "auto", "`auto` takes the launcher's choice, or else the best that the hardware supports."
    )
    kernels: Literal["auto", "fused", "plain"] = define_option(
        "auto", "`auto` takes the fused kernels if they pass a check against the plain ones."
    )
    threads: ThreadCount | None = define_option(
        None, "CPU threads per process. Unset, the cores are divided among the processes."
    )

    batch_tokens: Annotated[int, Meta(ge=1, le=MAX_BATCH_TOKENS)] = define_option(
        16000, "Padded tokens per update and side, over all ranks. Unset, it [scales](clusters.md)."
    )
    # Stored, but not a setting: a run of format version 1 keeps its plan, `pools`.
    batching: Literal["buckets", "pools"] = "buckets"
    batch_pairs: Annotated[int, Meta(ge=1, le=1_000_000)] | None = define_option(
        None, "Use this many shuffled pairs per update instead."
    )
    accumulation: Annotated[int, Meta(ge=1, le=4096)] = define_option(
        1, "Micro-batches per rank and update. More of them need less memory."
    )

    optimizer: Literal["muon", "adam"] = define_option(
        "muon", "Muon for the hidden matrices with AdamW for the rest, or AdamW for all."
    )
    learning_rate: Annotated[float, Meta(ge=0, le=10)] = define_option(
        0.002, "The peak learning rate."
    )
    adam_beta2: Annotated[float, Meta(ge=0, le=0.99999)] = define_option(
        0.98, "Adam's decay of squared gradients."
    )
    weight_decay: Annotated[float, Meta(ge=0, le=10)] = define_option(
        0.03, "Decoupled weight decay of the matrices."
    )
    warmup_steps: NonNegativeInt = define_option(200, "Updates of linear learning rate warmup.")
    decay_share: Annotated[float, Meta(ge=0, le=1)] = define_option(
        0.7, "The final fraction of the budget, over which it decays to zero. 0 is constant."
    )
    clip_norm: Annotated[float, Meta(ge=1e-6)] | None = define_option(
        1.0, "Clip the gradient to this norm."
    )
    label_smoothing: Probability = define_option(0.1, "The probability spread over all tokens.")
    output_samples: PositiveInt | None = define_option(
        800, "On a CPU, the minimum sample size of the sampled softmax. `null` scores every token."
    )
    dropout: Probability = define_option(0.3, "The final dropout rate.")
    dropout_epochs: NonNegativeInt = define_option(
        10, "Dropout is 0 in epoch 1, when no pair repeats, and rises over this many more."
    )
    average_steps: PositiveInt | None = define_option(
        None, "Validate and save a moving average of the weights over about this many updates."
    )

    log_every: PositiveInt = define_option(50, "Updates between training lines of `metrics.jsonl`.")
    valid_every: PositiveInt | None = define_option(
        None, "Updates between validations. Unset, 2,000 on a CPU and 10,000 on a GPU."
    )
    save_every: PositiveInt | None = define_option(
        None, "Updates between checkpoints. Unset, 2,000 on a CPU and 10,000 on a GPU."
    )
    save_minutes: Minutes = define_option(10.0, "The maximum time between checkpoints.")
    keep_checkpoints: Annotated[int, Meta(ge=2)] = define_option(
        3, "The number of checkpoints to retain."
    )
    timeout_minutes: Annotated[float, Meta(ge=0.01)] = define_option(
        10.0, "The timeout of communication between ranks."
    )
    log_with: tuple[str, ...] = define_option(
        (), "accelerate's trackers to use, such as `tensorboard`."
    )

    def __post_init__(self) -> None:
        if self.max_epochs is None and self.max_steps is None and self.max_minutes is None:
            raise InputError("set train.max_epochs, train.max_steps or train.max_minutes")
