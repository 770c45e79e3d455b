"""From the `data.*` config to tokenized pairs, in five cached steps.

1. `cleaning` reads each corpus into Arrow, and normalizes its text.
2. `noise` drops the pairs of a noisy corpus that are not translations.
3. `filtering` decides which of the others are retained, held out or dropped.
4. `vocabulary` trains the tokenizers.
5. `tokenization` encodes the pairs, applies the length filters, and augments.
"""

from concurrent.futures import ThreadPoolExecutor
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
    classify_empty_pairs,
    get_texts,
    isin_sorted,
    select_pairs,
)
from mt_dist.data.mixing import Mixture
from mt_dist.data.noise.corpus_filter import STATUSES_FILE, filter_noise, read_noise_summary
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.data.report import (
    CorpusStatistics,
    compute_statistics,
    format_noise_summary,
    format_report,
)
from mt_dist.data.shortlist import build_shortlist
from mt_dist.data.swapped_sides import format_swap_warning, has_swapped_sides
from mt_dist.data.tokenization import tokenize_dataset
from mt_dist.data.valid_sets import ValidSet, filter_held_out, read_valid_sets, tokenize_valid_set
from mt_dist.data.vocabulary import train_tokenizers
from mt_dist.errors import InputError
from mt_dist.storage.cache import CacheEntry, get_or_create_entry
from mt_dist.storage.files import compute_cache_key, read_json, write_json
from mt_dist.storage.run import SHORTLIST
from mt_dist.storage.shortlist import Shortlist
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import EOS, UNK
from mt_dist.text.tokenizer import Tokenizers


@dataclass(frozen=True)
class PreparedData:
    config: DataConfig
    tokenizers: Tokenizers
    train: ParallelDataset
    valid_sets: list[ValidSet]  # the first selects the best model
    directory: Path  # the cache entry of the tokens
    text_directories: list[Path]  # the cache entries of the cleaned corpora
    report: str
    digests: dict[str, str]  # of the pairs, independent of the files that they came from

    @property
    def valid_texts(self) -> ParallelTexts:
        return self.valid_sets[0].texts

    @property
    def shortlist_path(self) -> Path:
        return self.directory / SHORTLIST

    def load_statuses(self) -> np.ndarray:
        """The FilterStatus [rows] of each row of the corpora."""
        return np.load(self.directory / STATUSES_FILE, mmap_mode="r")

    @cached_property
    def target_counts(self) -> np.ndarray:
        """The frequency [vocab_size] of each target token. That of UNK is at least 1."""
        counts = np.load(self.directory / "target_counts.npy")
        counts[EOS] = len(self.train)
        counts[UNK] += 1
        return counts


@dataclass
class _CleanedCorpora:
    """The result of steps 1 and 2. Step 3 runs only if a later step misses the cache."""

    config: DataConfig
    entries: list[CacheEntry]
    noise_entries: list[CacheEntry]  # empty if `data.filter` is off
    description: str

    @property
    def cache_key_inputs(self) -> list[Any]:
        config = self.config
        return [
            [entry.directory.name for entry in self.entries],
            [x.directory.name for x in self.noise_entries if read_noise_summary(x).is_filtered],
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
        statuses = classify_empty_pairs(self.text_dataset)
        corpus_views = np.split(statuses, np.cumsum(self.corpus_sizes)[:-1])
        for view, entry in zip(corpus_views, self.noise_entries, strict=False):
            if read_noise_summary(entry).is_filtered:
                view[:] = np.load(entry.directory / STATUSES_FILE)
        statuses = select_pairs(self.text_dataset, statuses, self.corpus_sizes, self.config)
        _require_retained_pairs(statuses, self.description)
        return statuses


def prepare(
    config: DataConfig,
    tokenizers: Tokenizers | None = None,
    parent_shortlist: Shortlist | None = None,
) -> PreparedData:
    """Clean, filter and tokenize the corpora. Without `tokenizers`, train new ones.

    With `parent_shortlist`, the report warns of a corpus whose sides are the parent's in reverse.
    """
    corpora = [open_corpus(name, config) for name in config.train]
    valid_texts = read_valid_sets(config)
    description = ", ".join(corpus.name for corpus in corpora)
    text_entries = [clean_corpus(corpus, config) for corpus in corpora]
    noise_entries = [filter_noise(x, config) for x in text_entries if config.filter != "off"]
    cleaned = _CleanedCorpora(config, text_entries, noise_entries, description)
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
    report = [f"Data: {description}", format_report(statistics, config, tokenizers, overlap)]
    for name, noise_entry in zip(config.train, noise_entries, strict=False):
        report.append(format_noise_summary(read_noise_summary(noise_entry), name, config))
    mixture, digest = None, metadata["digest"]
    if config.weights:
        mixture = Mixture.from_weights(config.weights, config.train, metadata["retained_counts"])
        report.append(mixture.format_report(config.train))
        digest = compute_cache_key(digest, mixture.corpus_sizes)
    for name, text_entry in zip(config.train, text_entries, strict=True):
        if parent_shortlist and has_swapped_sides(text_entry, tokenizers.target, parent_shortlist):
            report.append(format_swap_warning(name, config))
    return PreparedData(
        config=config,
        tokenizers=tokenizers,
        train=ParallelDataset.load(entry.directory, mixture),
        valid_sets=[
            tokenize_valid_set(name, valid_texts[name], tokenizers, config)
            for name in config.valid_names
        ],
        directory=entry.directory,
        text_directories=[text_entry.directory for text_entry in text_entries],
        report="\n".join(report),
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
    is_retained = statuses == FilterStatus.RETAINED
    retained_counts = [int(rows.sum()) for rows in np.split(is_retained, np.cumsum(sizes)[:-1])]
    vocab_sizes = len(tokenizers.source), len(tokenizers.target)
    with ThreadPoolExecutor() as executor:  # for the passes over all tokens, which release the GIL
        digests = [executor.submit(x.compute_digest) for x in (dataset.source, dataset.target)]
        target_counts = executor.submit(dataset.target.count_tokens, vocab_sizes[1])
        shortlist = executor.submit(build_shortlist, dataset, retained_counts, *vocab_sizes)
        held_out = get_texts(text_dataset, np.flatnonzero(statuses == FilterStatus.HELD_OUT))
        write_json(directory / "held_out.json", filter_held_out(held_out, tokenizers, config))
        source_hashes = read_column(text_dataset, "source_hash")[is_retained]
        np.save(directory / "hashes.npy", np.sort(source_hashes))
        np.save(directory / STATUSES_FILE, statuses)
        statistics = compute_statistics(dataset, statuses, text_dataset.data.column("line"), sizes)
    shortlist.result().save(directory / SHORTLIST)
    np.save(directory / "target_counts.npy", target_counts.result())
    return {
        "about": cleaned.description,
        "statistics": statistics,
        "digest": compute_cache_key(*(digest.result() for digest in digests)),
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
