"""The `data.*` keys."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mt_dist.config.encoding import Encoding
from mt_dist.config.validation import PositiveInt, Seed, check_columns, define_option
from mt_dist.environment import get_cache_directory
from mt_dist.errors import InputError

HELD_OUT = "held-out"  # in `data.valid`, the sample that is held out of `data.train`

AugmentationRate = Annotated[float, Meta(ge=0, le=0.5)]


@dataclass(frozen=True)
class DataConfig:
    train: tuple[str, ...] = define_option(
        ("hf:Helsinki-NLP/europarl",), "The training corpora, separated by commas."
    )
    weights: tuple[Annotated[float, Meta(ge=1e-6, le=1e9)], ...] | None = define_option(
        None, "Each corpus's relative share of the pairs. An epoch is one pass over the first."
    )
    valid: tuple[str, ...] | None = define_option(
        None, "The validation sets. The first selects the best model. Unset, a sample is held out."
    )
    source: str = define_option("fr", "The source language code.")
    target: str = define_option("en", "The target language code.")
    encoding: str = define_option("utf-8", "The encoding of the text files.")
    columns: tuple[str, ...] = define_option(
        (), "A table's source and target columns, as names or as numbers from 1."
    )
    max_pairs: PositiveInt | None = define_option(
        None, "Use a seeded sample of this many pairs; with `data.weights`, of each corpus."
    )
    valid_pairs: Annotated[int, Meta(ge=1, le=100_000)] = define_option(
        2000, "Pairs to hold out without `data.valid`; at most 5% of the corpus."
    )
    min_valid_pairs: PositiveInt = define_option(
        1, "Hold out this many even if that is over 5%, and reject a smaller `data.valid`."
    )
    seed: Seed = define_option(1, "Seeds the samples above, the tokenizer and the augmentation.")
    tokenizer: Literal["subwords", "words", "tutorial"] = define_option(
        "subwords", "One joint subword vocabulary, or a word vocabulary for each language."
    )
    vocab_size: Annotated[int, Meta(ge=5, le=500_000)] = define_option(
        16000, "The maximum size of a vocabulary."
    )
    max_length: Annotated[int, Meta(ge=1, le=2048)] = define_option(
        128, "Drop pairs with more tokens than this on a side."
    )
    max_ratio: Annotated[float, Meta(ge=1)] = define_option(
        2.5, "Drop pairs whose longer side has over this many times the other's tokens, plus 5."
    )
    filter: Literal["auto", "strict", "off"] = define_option(
        "auto", "Drop noisy pairs: `auto` only from a corpus that is noisy, `strict` from any."
    )
    placeholder_rate: AugmentationRate = define_option(
        0.0, "The fraction of pairs that teach a subword model to copy placeholders."
    )
    case_noise_rate: AugmentationRate = define_option(
        0.0, "The fraction of pairs whose source gets wrong capitalization."
    )
    name_noise_rate: AugmentationRate = define_option(
        0.0, "The fraction of pairs with a name in which random letters replace it on both sides."
    )
    enclosure_rate: AugmentationRate = define_option(
        0.0, "The fraction of pairs that get quotes or brackets around a word on both sides."
    )
    phrase_rate: AugmentationRate = define_option(
        0.0, "The fraction of short pairs that lose their final punctuation."
    )
    segmentation_noise_rate: AugmentationRate = define_option(
        0.0, "The fraction of pairs whose source gets a sampled subword segmentation."
    )
    mark_spacing_rate: AugmentationRate = define_option(
        0.0, "The fraction of pairs that get a space after each opening quote or bracket."
    )
    cache_dir: str | None = define_option(
        None, "The cache directory. Unset: `$MT_DIST_CACHE` or `~/.cache/mt-dist`."
    )

    def __post_init__(self) -> None:
        if not self.train:
            raise InputError("data.train names no corpus")
        if self.weights and len(self.weights) != len(self.train):
            raise InputError(
                f"data.weights needs one value for each corpus of data.train: "
                f"{len(self.train)}, not {len(self.weights)}"
            )
        if HELD_OUT in self.valid_names[1:]:
            raise InputError(f"{HELD_OUT} must be the first set of data.valid")
        if self.source == self.target:
            raise InputError(f"data.source and data.target are both {self.source!r}")
        # Mark spacing takes only the remaining pairs, so a parent's high rate limits no other.
        rates = self.augmentation_rates | {"mark_spacing_rate": 0}
        if (total_rate := sum(rates.values())) > 1:
            raise InputError(
                "the data.*_rate keys other than data.mark_spacing_rate must add up to at most 1, "
                f"not {total_rate:g}"
            )
        check_columns(self.columns, "data.columns")
        _ = self.text_encoding  # rejects an unknown encoding

    @property
    def valid_names(self) -> tuple[str, ...]:
        return self.valid or (HELD_OUT,)

    @property
    def augmentation_rates(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name.endswith("_rate")}

    @property
    def holds_out(self) -> bool:
        return self.valid_names[0] == HELD_OUT

    @property
    def required_valid_pairs(self) -> int:
        return min(self.min_valid_pairs, self.valid_pairs)

    @property
    def text_encoding(self) -> Encoding:
        return Encoding(self.encoding, "data.encoding")

    @property
    def lowercased(self) -> bool:
        """Whether the tokenizer lowercases, so that BLEU must ignore case."""
        return self.tokenizer == "tutorial"

    @property
    def cache_directory(self) -> Path:
        return get_cache_directory(self.cache_dir)
