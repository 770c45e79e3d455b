"""The decoding options of `Translator`, of the CLI and of evaluation jobs."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mt_dist.config.validation import Seed, ThreadCount, define_option


@dataclass(frozen=True)
class DecodingConfig:
    beam: Annotated[int, Meta(ge=1, le=256)] = define_option(
        1, "The beam size. 1 is greedy search."
    )
    length_penalty: Annotated[float, Meta(ge=0, le=10)] = define_option(
        1.0, "Beam search ranks by log-probability / length^length_penalty."
    )
    raw: bool = define_option(
        False,
        "No pre- and postprocessing: no sentence splitting, truecasing, spans or loop blocking.",
    )
    batch_size: Annotated[int, Meta(ge=1, le=4096)] | None = define_option(
        None, "Sentences per batch. Unset, the backend chooses."
    )
    threads: ThreadCount | None = define_option(None, "CPU threads. Unset, all usable cores.")


@dataclass(frozen=True)
class SamplingConfig:
    # Not every token, because label smoothing gives a tenth of the probability to arbitrary ones.
    top_k: Annotated[int, Meta(ge=1, le=256)] = define_option(
        10, "Sample among this many most probable tokens."
    )
    temperature: Annotated[float, Meta(ge=0, le=100)] = define_option(
        1.0, "Divides the logits before sampling."
    )
    seed: Seed = define_option(1, "A sentence's sample depends only on this and on the sentence.")
