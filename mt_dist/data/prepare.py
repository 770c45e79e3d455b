"""From the `data.*` config to tokenized pairs, in four cached steps.

1. `cleaning` reads each corpus into Arrow, and normalizes its text.
2. `filtering` decides which pairs are retained, held out or dropped.
3. `vocabulary` trains the tokenizers.
4. `tokenization` encodes the pairs, applies the length filters, and augments.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mt_dist.config import DataConfig
from mt_dist.config.data import HELD_OUT
from mt_dist.data.arrow import load_shards, read_column
from mt_dist.data.cleaning import clean_corpus, hash_sentences
from mt_dist.data.dataset import ParallelDataset
from mt_dist.data.filtering import (
    FilterStatus,
    ParallelTexts,
    classify_pairs,
    get_texts,
    isin_sorted,
)
from mt_dist.data.mixing import Mixture
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.data.report import CorpusStatistics, compute_statistics, format_report
from mt_dist.data.shortlist import build_shortlist
from mt_dist.data.tokenization import tokenize_dataset
from mt_dist.data.valid_sets import ValidSet, filter_held_out, read_valid_sets, tokenize_valid_set
from mt_dist.data.vocabulary import train_tokenizers
from mt_dist.errors import InputError
from mt_dist.storage.cache import CacheEntry, get_or_create_entry
from mt_dist.storage.files import compute_cache_key, read_json, write_json
from mt_dist.storage.run import SHORTLIST
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import EOS, UNK
from mt_dist.text.tokenizer import Tokenizers


@dataclass(frozen=True)
class PreparedData:
    config: DataConfig
    tokenizers: Tokenizers
    train: ParallelDataset
    valid_sets: list[ValidSet]  # the first selects the best model
    shortlist_path: Path
    report: str
    digests: dict[str, str]  # of the pairs, independent of the files that they came from

    @property
    def valid_texts(self) -> ParallelTexts:
        return self.valid_sets[0].texts

    @cached_property
    def target_counts(self) -> np.ndarray:
        """The frequency [vocab_size] of each target token. That of UNK is at least 1."""
        counts = self.train.target.count_tokens(len(self.tokenizers.target))
        counts[EOS] = len(self.train)
        counts[UNK] += 1
        return counts


@dataclass
class _CleanedCorpora:
    """The result of step 1. Step 2 runs only if a later step misses the cache."""

    config: DataConfig
    entries: list[CacheEntry]
    description: str

    @property
    def cache_key_inputs(self) -> list[Any]:
        config = self.config
        return [
            [entry.directory.name for entry in self.entries],
            config.valid_pairs if config.holds_out else None,
            [config.max_pairs, config.seed, config.max_length, config.max_ratio],
            [bool(config.weights), config.min_valid_pairs],  # the weights affect only the plan
        ]

    @property
    def corpus_sizes(self) -> list[int]:
        return [entry.read_metadata()["pair_count"] for entry in self.entries]

    @cached_property
    def text_dataset(self) -> Any:
        return load_shards([entry.directory for entry in self.entries])

    @cached_property
    def statuses(self) -> np.ndarray:
        statuses = classify_pairs(self.text_dataset, self.corpus_sizes, self.config)
        _require_retained_pairs(statuses, self.description)
        return statuses


def prepare(config: DataConfig, tokenizers: Tokenizers | None = None) -> PreparedData:
    """Clean, filter and tokenize the corpora. Without `tokenizers`, train new ones."""
    corpora = [open_corpus(name, config) for name in config.train]
    valid_texts = read_valid_sets(config)
    description = ", ".join(corpus.name for corpus in corpora)
    cleaned = _CleanedCorpora(config, [clean_corpus(x, config) for x in corpora], description)
    tokenizers = tokenizers or _get_or_train_tokenizers(cleaned, config)

    key = [cleaned.cache_key_inputs, tokenizers.digest, config.augmentation_rates]
    write_tokens = partial(_write_tokens, cleaned, tokenizers, config)
    entry = get_or_create_entry(config.cache_directory, "tokens", key, write_tokens)
    metadata = entry.read_metadata()
    valid_texts[HELD_OUT] = tuple(read_json(entry.directory / "held_out.json"))
    sources, targets = valid_texts[config.valid_names[0]]
    train_hashes = np.load(entry.directory / "hashes.npy", mmap_mode="r")
    overlap = isin_sorted(hash_sentences([normalize(line) for line in sources]), train_hashes)
    statistics = msgspec.convert(metadata["statistics"], CorpusStatistics)
    report = f"Data: {description}\n{format_report(statistics, config, tokenizers, overlap)}"
    mixture, digest = None, metadata["digest"]
    if config.weights:
        mixture = Mixture.from_weights(config.weights, config.train, metadata["retained_counts"])
        report += f"\n{mixture.format_report(config.train)}"
        digest = compute_cache_key(digest, mixture.corpus_sizes)
    return PreparedData(
        config=config,
        tokenizers=tokenizers,
        train=ParallelDataset.load(entry.directory, mixture),
        valid_sets=[
            tokenize_valid_set(name, valid_texts[name], tokenizers, config)
            for name in config.valid_names
        ],
        shortlist_path=entry.directory / SHORTLIST,
        report=report,
        digests={"data.train": digest, "data.valid": compute_cache_key(sources, targets)},
    )


def _get_or_train_tokenizers(cleaned: _CleanedCorpora, config: DataConfig) -> Tokenizers:
    def write_tokenizers(directory: Path) -> dict[str, Any]:
        tokenizers = train_tokenizers(cleaned.text_dataset, cleaned.statuses, config)
        tokenizers.save(directory)
        return {"about": cleaned.description, "files": tokenizers.file_names}

    key = [cleaned.cache_key_inputs, config.tokenizer, config.vocab_size]
    entry = get_or_create_entry(config.cache_directory, "tokenizer", key, write_tokenizers)
    return Tokenizers.load(entry.directory, entry.read_metadata()["files"])


def _write_tokens(
    cleaned: _CleanedCorpora, tokenizers: Tokenizers, config: DataConfig, directory: Path
) -> dict[str, Any]:
    """Write the token ids, the shortlist and the held-out pairs. Returns the entry's metadata."""
    text_dataset = cleaned.text_dataset
    tokens = tokenize_dataset(directory, text_dataset, cleaned.statuses, tokenizers, config)
    statuses = read_column(tokens, "filter_status")
    _require_retained_pairs(statuses, cleaned.description)
    dataset = ParallelDataset.from_table(tokens.data.table, directory)
    for path in directory.glob("*.arrow"):
        path.unlink()

    sizes = cleaned.corpus_sizes
    is_retained = np.split(statuses == FilterStatus.RETAINED, np.cumsum(sizes)[:-1])
    retained_counts = [int(rows.sum()) for rows in is_retained]
    vocab_sizes = len(tokenizers.source), len(tokenizers.target)
    build_shortlist(dataset, retained_counts, *vocab_sizes).save(directory / SHORTLIST)
    held_out = get_texts(text_dataset, np.flatnonzero(statuses == FilterStatus.HELD_OUT))
    write_json(directory / "held_out.json", filter_held_out(held_out, tokenizers, config))
    source_hashes = read_column(text_dataset, "source_hash")[statuses == FilterStatus.RETAINED]
    np.save(directory / "hashes.npy", np.sort(source_hashes))

    statistics = compute_statistics(dataset, statuses, text_dataset.data.column("line"), sizes)
    digest = compute_cache_key(dataset.source.compute_digest(), dataset.target.compute_digest())
    return {
        "about": cleaned.description,
        "statistics": statistics,
        "digest": digest,
        "retained_counts": retained_counts,
    }


def _require_retained_pairs(statuses: np.ndarray, description: str) -> None:
    if not (statuses == FilterStatus.RETAINED).any():
        reasons = ", ".join(
            f"{count:,} {FilterStatus(status).name.lower().replace('_', ' ')}"
            for status, count in enumerate(np.bincount(statuses))
            if count
        )
        raise InputError(f"no pair of {description} is left to train on: {reasons}")
