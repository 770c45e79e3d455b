"""Divides inline content into parts of given proportions."""

from bisect import bisect_left
from itertools import accumulate

import regex

from mt_dist.documents.tokens import Node, Pair, Token, build_tree, flatten_tree, get_text

PUNCTUATION_BONUS = 8  # a break after punctuation wins from this many characters further away

_PUNCTUATION = ",.;:!?…，。、"
# The spaces between two words, or the position between two characters of a script without spaces.
_BREAK = regex.compile(
    r"(?<=\S) ++(?=[^\s\p{Pe}\p{Pf}!?:;])"
    r"|(?<=[\p{Han}\p{Hiragana}\p{Thai}，。、])(?=[\p{Han}\p{Katakana}เแโใไ])"
)


def divide_tokens(tokens: list[Token], weights: list[int]) -> list[list[Token]] | None:
    """One part for each weight, with a length in proportion. None if there are too few words.

    No break falls within a pair of tags.
    """
    if len(weights) == 1:
        return [tokens]
    nodes = build_tree(tokens)
    texts = [get_text([node]) for node in nodes]
    text, ends = "".join(texts), list(accumulate(map(len, texts)))

    def is_within_text(start: int, end: int) -> bool:
        index = bisect_left(ends, end)
        return not isinstance(nodes[index], Pair) and ends[index] - len(texts[index]) <= start

    candidates = [match.span() for match in _BREAK.finditer(text) if is_within_text(*match.span())]
    if len(candidates) < len(weights) - 1:
        return None

    parts: list[list[Node]] = [[]]
    breaks = _choose_breaks(text, candidates, weights)
    for node, node_text, node_end in zip(nodes, texts, ends, strict=True):
        offset = node_end - len(node_text)
        while breaks and breaks[0][1] <= node_end:
            start, end = breaks.pop(0)
            parts[-1].append(text[offset:start])
            parts.append([])
            offset = end
        parts[-1].append(text[offset:node_end] if isinstance(node, str) else node)
    return [list(flatten_tree(part)) for part in parts]


def _choose_breaks(
    text: str, candidates: list[tuple[int, int]], weights: list[int]
) -> list[tuple[int, int]]:
    """The `len(weights) - 1` ranges of `candidates` that are nearest to the ideal offsets."""
    breaks, first = [], 0
    for count, weight in enumerate(accumulate(weights[:-1]), 1):
        ideal_offset = len(text) * weight / sum(weights)
        reserved_count = len(weights) - 1 - count  # for the breaks after this one
        costs = [
            abs(start - ideal_offset) - PUNCTUATION_BONUS * (text[start - 1] in _PUNCTUATION)
            for start, _ in candidates[first : len(candidates) - reserved_count]
        ]
        first += costs.index(min(costs)) + 1
        breaks.append(candidates[first - 1])
    return breaks
