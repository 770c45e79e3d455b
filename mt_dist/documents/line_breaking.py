"""Divides inline content into parts of given proportions."""

from itertools import accumulate, pairwise

import regex

from mt_dist.documents.tokens import Node, Token, build_tree, flatten_tree, get_text, merge_text

PUNCTUATION_BONUS = 8  # a break after punctuation wins from this many characters further away

# After a space, or between two characters of a script that has no spaces.
_BREAK = regex.compile(
    r"(?<=\S )(?=[^\s\p{Pe}\p{Pf}!?:;])|(?<=[\p{Han}\p{Hiragana}\p{Thai}，。、])"
    r"(?=[\p{Han}\p{Katakana}เแโใไ])"
)


def divide_tokens(tokens: list[Token], weights: list[int]) -> list[list[Token]] | None:
    """One part for each weight, with a length in proportion. None if there are too few words.

    No break falls within a pair of tags.
    """
    if len(weights) == 1:
        return [tokens]
    words = _split_words(build_tree(tokens))
    if len(words) < len(weights):
        return None
    texts = list(map(get_text, words))
    offsets = [0, *accumulate(map(len, texts))]
    breaks = [0]
    for remaining_count, weight in zip(
        range(len(weights) - 1, 0, -1), accumulate(weights), strict=False
    ):
        ideal_offset = offsets[-1] * weight / sum(weights)
        costs = {
            index: abs(offsets[index] - ideal_offset)
            - PUNCTUATION_BONUS * texts[index - 1].rstrip().endswith(tuple(",.;:!?…，。、"))
            for index in range(breaks[-1] + 1, len(words) - remaining_count + 1)
        }
        breaks.append(min(costs, key=costs.__getitem__))
    return [_join_words(words[start:end]) for start, end in pairwise([*breaks, len(words)])]


def _split_words(nodes: list[Node]) -> list[list[Node]]:
    """Each word has visible text, and includes the space after it."""
    words: list[list[Node]] = [[]]
    for index, node in enumerate(nodes):
        if not isinstance(node, str):
            words[-1].append(node)
            continue
        # The placeholders stand for the neighboring elements, next to which a break is allowed.
        pieces = _BREAK.split(f"_{node}_" if index + 1 < len(nodes) else f"_{node} ")
        pieces[0] = pieces[0][1:]
        pieces[-1] = pieces[-1][:-1]
        words[-1].append(pieces[0])
        words += [[piece] for piece in pieces[1:]]

    merged = words[:1]
    has_text = bool(get_text(words[0]).strip())
    for word in words[1:]:
        is_visible = bool(get_text(word).strip())
        if has_text and is_visible:
            merged.append(word)
        else:
            merged[-1] += word
        has_text = has_text or is_visible
    return merged


def _join_words(words: list[list[Node]]) -> list[Token]:
    tokens = merge_text(flatten_tree(node for word in words for node in word))
    if isinstance(tokens[-1], str):
        tokens[-1] = tokens[-1].rstrip(" ")
    return tokens
