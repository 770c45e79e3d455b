"""CTranslate2's vocabulary map, built from the translation table of our shortlist.

A map lists the candidates of each source token, so it cannot sum weights over a sentence.
"""

from pathlib import Path

import numpy as np

from mt_dist import Translator
from mt_dist.storage.shortlist import THRESHOLD, Shortlist

MAP_LINES = 1000  # on which a map is chosen


def build_vocabulary_map(
    bundle: Path, shortlist: Shortlist, lines: list[str], outputs: list[str]
) -> str:
    """The text of the smallest map whose miss rate is at most that of the shortlist of `bundle`.

    `outputs` are our model's translations of `lines` with its whole vocabulary. A miss is a token
    of such a translation that is not a candidate.
    """
    backend = Translator(bundle).backend
    pieces = backend.tokenizers.source
    sources, targets = map(pieces.encode, (lines, outputs))
    common, table, weights = shortlist

    shortlists = [set(backend.encode([x]).candidates.tolist()) for x in sources]
    shortlist_statistics = measure_candidates(shortlists, targets)
    masks = [np.indices(table.shape)[1] < count for count in range(2, table.shape[1], 2)]
    masks += [weights >= minimum for minimum in range(THRESHOLD, 0, -8)]
    statistics = [
        measure_candidates(
            [{*common.tolist(), *x, *table[x][mask[x]].tolist()} for x in sources], targets
        )
        for mask in masks
    ]
    # If every map has a higher miss rate, this selects the lowest.
    costs = [(max(miss_rate, shortlist_statistics[1]), size) for size, miss_rate in statistics]
    best = costs.index(min(costs))
    for label, (size, miss_rate) in ("Shortlist", shortlist_statistics), ("Map", statistics[best]):
        print(f"{label}: {size:.0f} candidates per sentence, {miss_rate:.2%} of tokens missed")

    rows = {"": common} | {
        pieces.id_to_piece(token): [token, *row[masks[best][token]]]
        for token, row in enumerate(table)
    }
    return "".join(
        f"{piece}\t{' '.join(pieces.id_to_piece(int(token)) for token in row)}\n"
        for piece, row in rows.items()
    )


def measure_candidates(
    candidate_sets: list[set[int]], targets: list[list[int]]
) -> tuple[float, float]:
    """The mean size of `candidate_sets`, and the fraction of target tokens that they lack."""
    pairs = zip(candidate_sets, targets, strict=True)
    misses = [token not in candidates for candidates, ids in pairs for token in ids]
    return np.mean([len(candidates) for candidates in candidate_sets]), np.mean(misses)
