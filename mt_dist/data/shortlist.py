"""Build a shortlist from a corpus, and merge two of them."""

import numpy as np

from mt_dist.data.dataset import ParallelDataset
from mt_dist.data.word_alignment import estimate_translation_probabilities
from mt_dist.storage.shortlist import THRESHOLD, Shortlist
from mt_dist.text.special_tokens import EOS

COMMON_COUNT = 64  # frequent target tokens, which are candidates for every sentence
ENTRIES_PER_TOKEN = 64
MAX_MERGED_ENTRIES = 2 * ENTRIES_PER_TOKEN  # or each fine-tuning would enlarge the bundle
MIN_EXPECTED_COUNT = 0.004  # of a candidate in the translation. It is stored as THRESHOLD.
SAMPLE_TOKENS = 4_000_000  # of the target side


def build_shortlist(
    dataset: ParallelDataset,
    corpus_sizes: list[int],
    source_vocab_size: int,
    target_vocab_size: int,
) -> Shortlist:
    """`corpus_sizes` are the lengths of the consecutive corpora of `dataset`."""
    pair_indices = _draw_sample(dataset, corpus_sizes)
    counts = np.bincount(np.concatenate(dataset.target.get_sentences(pair_indices)))
    common = np.argsort(-counts, kind="stable")[:COMMON_COUNT]
    source_ids, target_ids, probabilities, _ = estimate_translation_probabilities(
        dataset, pair_indices, target_vocab_size
    )
    weights = probabilities * (THRESHOLD / MIN_EXPECTED_COUNT)
    is_entry = (weights >= 1) & ~np.isin(target_ids, [*common, EOS])
    entries = source_ids[is_entry], target_ids[is_entry], weights[is_entry]
    table, weights = _build_table(*entries, source_vocab_size, ENTRIES_PER_TOKEN)
    return Shortlist.from_arrays(common, table, weights)


def merge_shortlists(first: Shortlist, second: Shortlist) -> Shortlist:
    """The entries of both, each with its larger weight, up to MAX_MERGED_ENTRIES per token."""
    table = np.hstack([first.table, second.table])
    # Weights saturate at THRESHOLD, so a fraction that falls with the rank breaks their ties.
    weights = np.hstack(
        [x.weights + 1 / (2 + np.arange(x.table.shape[1])) for x in (first, second)]
    )
    order = np.lexsort((-weights, table))  # in each row, by id and falling weight
    table, weights = (np.take_along_axis(x, order, 1) for x in (table, weights))
    is_entry = (np.diff(table, prepend=-1) != 0) & (weights >= 1)
    entries = is_entry.nonzero()[0], table[is_entry], weights[is_entry]
    entry_count = is_entry.sum(1).max().clip(1, MAX_MERGED_ENTRIES)
    table, weights = _build_table(*entries, len(table), entry_count)
    return Shortlist.from_arrays(np.union1d(first.common, second.common), table, weights)


def _draw_sample(dataset: ParallelDataset, corpus_sizes: list[int]) -> np.ndarray:
    """Equally many pairs of each corpus, so that a small one's vocabulary is not lost."""
    rng = np.random.default_rng(0)
    ranks = np.concatenate([rng.permutation(np.arange(n, dtype=np.int32)) for n in corpus_sizes])
    candidates = np.flatnonzero(ranks < SAMPLE_TOKENS // 2)  # a target has a token and EOS
    order = candidates[ranks[candidates].argsort(kind="stable")]
    return order[: dataset.target.lengths[order].cumsum().searchsorted(SAMPLE_TOKENS) + 1]


def _build_table(
    source_ids: np.ndarray, target_ids: np.ndarray, weights: np.ndarray, *shape: int
) -> tuple[np.ndarray, np.ndarray]:
    """The target ids and the weights of each source id's heaviest entries, both of `shape`."""
    order = np.lexsort((-weights, source_ids))
    rows = source_ids[order]
    columns = np.arange(len(rows)) - rows.searchsorted(rows)
    column_mask = columns < shape[1]
    rows, columns, order = rows[column_mask], columns[column_mask], order[column_mask]
    table, table_weights = np.full(shape, EOS), np.zeros(shape)
    table[rows, columns] = target_ids[order]
    table_weights[rows, columns] = weights[order].clip(max=THRESHOLD)
    return table, table_weights
