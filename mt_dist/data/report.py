"""The statistics of a prepared corpus, and the report that `prepare` and `train` print."""

from typing import Any

import numpy as np
from msgspec import Struct

from mt_dist.config import DataConfig
from mt_dist.data.dataset import ParallelDataset, TokenizedColumn
from mt_dist.data.filtering import FilterStatus
from mt_dist.data.noise.corpus_filter import MIN_PAIRS, NoiseSummary
from mt_dist.text.tokenizer import Tokenizers

MAX_EXAMPLES = 5
MIN_HINTED_FRACTION = 0.01  # of the pairs, for the hint to raise `data.max_length`


class DroppedPairs(Struct, frozen=True):
    status: FilterStatus
    count: int
    examples: list[tuple[int, int]]  # corpus index, line number


class LengthStatistics(Struct, frozen=True):
    total: int
    median: int
    maximum: int


class CorpusStatistics(Struct, frozen=True):
    read_count: int
    retained_count: int
    dropped: list[DroppedPairs]
    source_lengths: LengthStatistics
    target_lengths: LengthStatistics


def compute_statistics(
    dataset: ParallelDataset, statuses: np.ndarray, line_numbers: Any, corpus_sizes: list[int]
) -> CorpusStatistics:
    """`statuses` and the Arrow column `line_numbers` span corpora of `corpus_sizes` rows."""
    corpus_ends = np.cumsum(corpus_sizes)
    dropped = []
    for status in FilterStatus:
        rows = np.flatnonzero(statuses == status)
        if status != FilterStatus.RETAINED and len(rows):
            examples = [
                (int(np.searchsorted(corpus_ends, row, side="right")), line_numbers[row].as_py())
                for row in rows[:MAX_EXAMPLES].tolist()
            ]
            dropped.append(DroppedPairs(status, len(rows), examples))
    lengths = _summarize_lengths(dataset.source), _summarize_lengths(dataset.target)
    return CorpusStatistics(len(statuses), len(dataset), dropped, *lengths)


def format_report(
    statistics: CorpusStatistics, config: DataConfig, tokenizers: Tokenizers, overlap: np.ndarray
) -> str:
    """`overlap` [validation pairs] is true where the source sentence is also in training."""
    reasons = {
        FilterStatus.EMPTY: "a side is empty",
        FilterStatus.TOO_LONG: f"over data.max_length={config.max_length} tokens",
        FilterStatus.MISMATCHED: f"lengths mismatched past data.max_ratio={config.max_ratio:g}",
        FilterStatus.HELD_OUT: "held out for validation",
        FilterStatus.SAME_AS_HELD_OUT: "share a sentence with the held-out sample",
        FilterStatus.NOT_SAMPLED: f"outside the sample of data.max_pairs={config.max_pairs}",
        FilterStatus.MALFORMED: "malformed rows, such as with a stray delimiter",
        FilterStatus.UNTRANSLATED: "untranslated: both sides are in one language",
        FilterStatus.SWAPPED: "swapped: each side is in the other's language",
        FilterStatus.UNRELATED: "unrelated: misaligned, or in a third language",
        FilterStatus.TRUNCATED: "truncated: a side translates only a part of the other",
        FilterStatus.REPEATED: "repeated: further copies of a frequent pair",
    }
    lines = [f"Pairs: {statistics.read_count:,} read, {statistics.retained_count:,} kept"]
    for dropped in statistics.dropped:
        examples = ", ".join(
            f"{config.train[corpus_index]}:{line}" if len(config.train) > 1 else str(line)
            for corpus_index, line in dropped.examples
        )
        examples += ", ..." if dropped.count > MAX_EXAMPLES else ""
        lines.append(f"  {dropped.count:>9,}  {reasons[dropped.status]} (lines {examples})")
    too_long_count = sum(x.count for x in statistics.dropped if x.status == FilterStatus.TOO_LONG)
    if (fraction := too_long_count / statistics.read_count) >= MIN_HINTED_FRACTION:
        lines.append(f"To keep the {fraction:.1%} that are too long, raise data.max_length")
    for language, lengths in (
        (config.source, statistics.source_lengths),
        (config.target, statistics.target_lengths),
    ):
        lines.append(
            f"Tokens, {language}: {lengths.total:,}; median {lengths.median} a sentence, "
            f"longest {lengths.maximum}"
        )
    if tokenizers.is_joint:
        lines.append(f"Vocabulary: {len(tokenizers.source):,} pieces for both languages")
    else:
        lines.append(f"Vocabularies: {len(tokenizers.source):,} and {len(tokenizers.target):,}")
    lines.append(
        f"Validation: {len(overlap):,} pairs, of which {overlap.sum():,} have a "
        "source sentence that is also in training"
    )
    return "\n".join(lines)


def format_noise_summary(summary: NoiseSummary, name: str, config: DataConfig) -> str:
    if summary.noise_rate is None:
        outcome = f"not filtered, with under {MIN_PAIRS[config.filter]:,} distinct sentence pairs"
    else:
        decision = "filtered" if summary.is_filtered else "so not filtered"
        outcome = f"about {summary.noise_rate:.0%}, {decision}"
    return f"Noise{f' in {name}' if len(config.train) > 1 else ''}: {outcome}"


def _summarize_lengths(column: TokenizedColumn) -> LengthStatistics:
    lengths = column.lengths - 1  # without EOS
    return LengthStatistics(int(lengths.sum()), int(np.median(lengths)), int(lengths.max()))
