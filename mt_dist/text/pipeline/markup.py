"""Position tags, emoji and symbols in a translation, beside the words that they were beside."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.fragments import NO_SPACE_BEFORE, Fragment, Slots
from mt_dist.text.pipeline.hypothesis import Hypothesis
from mt_dist.text.pipeline.substitution import Substitution


def restore_markup(slots: Slots, hypothesis: Hypothesis, alignment: Alignment | None) -> None:
    """The source's quotation marks replace the model's, at their positions if as many."""
    items = hypothesis.markup
    boundaries = _locate_markup(items, alignment) if alignment else [0] * len(items)
    quotes = [index for index, item in enumerate(items) if item.span.quotation_mark]
    matched_quotes = quotes if len(quotes) == len(hypothesis.quotation_marks) else []
    for index, word_index in zip(matched_quotes, hypothesis.quotation_marks, strict=False):
        boundaries[index] = word_index
    for word_index in hypothesis.quotation_marks:
        _remove_word(slots, word_index)

    locations = _order_markup(items, boundaries)
    for boundary, group in groupby(locations, key=lambda x: _skip_empty_slots(slots, x[0])):
        markup = [(items[index], index not in matched_quotes) for _, index in group]
        word = slots[boundary][0] if slots[boundary] else Fragment("")
        slots[boundary][:0] = _distribute_spaces(markup, word)


def _distribute_spaces(markup: list[tuple[Substitution, bool]], word: Fragment) -> list[Fragment]:
    """`markup` precedes `word`, and says whether attention placed each item."""
    fragments, needs_space, is_after_opening = [], word.has_space_before, False
    for item, is_placed_by_attention in markup:
        span = item.span
        is_attached = is_after_opening or (span.quotation_mark and not span.is_opening)
        has_space = (item.has_space_before and not is_attached) or (needs_space and span.is_opening)
        fragments.append(Fragment.from_span(item, has_space, is_placed_by_attention))
        needs_space, is_after_opening = needs_space and not has_space, span.is_opening
    is_word = word.has_space_before or word.text[:1].isalnum() or word.substitution is not None
    needs_space |= is_word and item.has_space_after and not is_after_opening
    # A symbol or an entity between two words, as in "a&nbsp;b", replaces their space.
    replaces_space = span.separates_words and not (item.has_space_before or item.has_space_after)
    word.has_space_before = needs_space and not replaces_space
    return fragments


def _remove_word(slots: Slots, index: int) -> None:
    """Its space goes to the next word."""
    removed = [x for x in slots[index] if not x.substitution]
    slots[index] = [x for x in slots[index] if x.substitution]
    for following in slots[_skip_empty_slots(slots, index + 1)][:1]:
        is_word = following.text[:1] not in NO_SPACE_BEFORE
        following.has_space_before |= is_word and any(x.has_space_before for x in removed)


def _skip_empty_slots(slots: Slots, index: int) -> int:
    while index < len(slots) - 1 and not slots[index]:
        index += 1
    return index


def _locate_markup(items: Sequence[Substitution], alignment: Alignment) -> list[int]:
    """The target word boundary of each item."""
    source_count, target_count = len(alignment.source_words), len(alignment.target_words)
    indices = [alignment.get_source_index(item.offset) for item in items]
    boundaries = []
    for item, index in zip(items, indices, strict=True):
        if index in (0, source_count):
            boundaries.append(target_count if index else 0)
        elif _is_prefix(item, alignment.source_words[index]):
            index += bool(item.substitute) and index + 1 < source_count
            boundaries.append(alignment.find_target_range(range(index, index + 1)).start)
        elif _is_suffix(item, alignment.source_words[index - 1]):
            boundaries.append(alignment.find_target_range(range(index - 1, index)).stop)
        else:
            boundaries.append(alignment.find_target_boundary(index))

    for opening, (closing, _) in _match_pairs(items, range(len(items))).items():
        enclosed = range(indices[opening] + bool(items[opening].substitute), indices[closing])
        if 0 < len(enclosed) < source_count:
            target_range = alignment.find_target_range(enclosed)
            boundaries[opening], boundaries[closing] = target_range.start, target_range.stop
    return boundaries


def _order_markup(items: Sequence[Substitution], boundaries: list[int]) -> list[tuple[int, int]]:
    """(target word boundary, index in `items`), in output order. Pairs stay nested."""
    indices = range(len(items))
    pairs = _match_pairs(items, indices)
    closing = {end for start, (end, _) in pairs.items() if boundaries[start] < boundaries[end]}
    orders = (  # the second is for adjacent pairs that changed places
        sorted(indices, key=lambda index: boundaries[index]),
        sorted(indices, key=lambda index: (boundaries[index], index not in closing)),
    )
    paired_count = sum(item.span.pair_id is not None for item in items)
    for order in orders:
        if paired_count == 2 * len(pairs) and _match_pairs(items, order) == pairs:
            return [(boundaries[index], index) for index in order]
    # A new order would break the nesting, or might with a pair that ends in another segment.
    return list(zip(accumulate(boundaries, max), indices, strict=True))


def _is_prefix(item: Substitution, next_word: str) -> bool:
    """As in "<b>word" and "§2". The "£" of "livres £, soit" precedes a mark, not a word."""
    is_attached = item.has_space_before and not item.has_space_after
    return item.span.is_opening or (is_attached and next_word[-1].isalnum())


def _is_suffix(item: Substitution, previous_word: str) -> bool:
    """As in "word</b>" and "word 🎉,", or a symbol after a number as in "5 §"."""
    is_attached = not (item.has_space_before and item.has_space_after)
    return is_attached or bool(item.substitute) or previous_word[-1].isdecimal()


def _match_pairs(
    items: Sequence[Substitution], order: Sequence[int]
) -> dict[int, tuple[int, int | None]]:
    """For each opening span that is closed in `order`: its closing span and its parent."""
    stack: list[int] = []
    pairs = {}
    for index in order:
        span = items[index].span
        if span.pair_id is None:
            continue
        if span.is_opening:
            stack.append(index)
        elif stack and items[stack[-1]].span.pair_id == span.pair_id:
            opening = stack.pop()
            pairs[opening] = index, stack[-1] if stack else None
    return pairs
