"""CTranslate2's vocabulary map: the smallest cut of our table that misses as few tokens as we do.

A map lists the candidates of each source token, so it cannot sum weights over a sentence.
"""

from pathlib import Path

import numpy as np

from mt_dist import Translator
from mt_dist.storage.shortlist import THRESHOLD, Shortlist


def build_vocabulary_map(
    reference_translator: Translator, bundle: Path, shortlist: Shortlist, lines: list[str]
) -> str:
    """The text of `vmap.txt`. A miss is a token of PyTorch's translation that is no candidate."""
    backend = Translator(bundle).backend
    pieces = backend.tokenizers.source
    sources = pieces.encode(lines)
    targets = pieces.encode(reference_translator.translate(lines))
    common, table, weights = shortlist

    def measure_candidates(candidate_sets: list[set[int]]) -> tuple[float, float]:
        """Their mean size, and the miss rate."""
        misses = [x not in s for s, ids in zip(candidate_sets, targets, strict=True) for x in ids]
        return np.mean([len(s) for s in candidate_sets]), np.mean(misses)

    ours = measure_candidates([set(backend.encode([x]).candidates.tolist()) for x in sources])
    cuts = [np.indices(table.shape)[1] < count for count in range(2, table.shape[1], 2)]
    cuts += [weights >= minimum for minimum in range(THRESHOLD, 0, -8)]
    results = [
        measure_candidates([{*common.tolist(), *x, *table[x][cut[x]].tolist()} for x in sources])
        for cut in cuts
    ]
    # If no cut misses as few, the one that misses fewest.
    best = min(range(len(cuts)), key=lambda i: (max(results[i][1], ours[1]), results[i][0]))
    for label, (size, miss_rate) in ("Shortlist", ours), ("Vocabulary map", results[best]):
        print(f"{label}: {size:.0f} candidates per sentence, {miss_rate:.2%} of tokens missed")

    rows = {"": common} | {
        pieces.id_to_piece(token): [token, *row[cuts[best][token]]]
        for token, row in enumerate(table)
    }
    return "".join(
        f"{piece}\t{' '.join(pieces.id_to_piece(int(token)) for token in row)}\n"
        for piece, row in rows.items()
    )
