"""Put the spans that stand for words, such as numbers, URLs and terms, in a translation."""

import re
from itertools import pairwise

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.fragments import NO_SPACE_AFTER, NO_SPACE_BEFORE, Fragment, Slots
from mt_dist.text.pipeline.hypothesis import Hypothesis
from mt_dist.text.pipeline.substitution import Substitution
from mt_dist.text.units import SpanKind

# The attention to a dropped substitute above which an output word counts as its mistranslation.
MIN_NUMBER_ATTENTION, MIN_WORD_ATTENTION = 0.05, 0.5


def restore_spans(
    slots: Slots, hypothesis: Hypothesis, alignment: Alignment | None, rules: LanguageRules
) -> None:
    replaced = {item: x.words for item, x in hypothesis.matches.items() if not x.is_final}
    replaced |= _align_dropped_spans(hypothesis, alignment) if alignment else {}
    for index in hypothesis.duplicates.difference(*replaced.values()):
        slots[index] = []
    for item, words in sorted(replaced.items(), key=lambda pair: pair[1].start):
        _replace_words(slots, words, item, item not in hypothesis.matches)
        for following in slots[words.stop]:
            _adapt_following_word(following, item, rules)
    if alignment:
        _insert_spans(slots, [x for x in hypothesis.dropped if x not in replaced], alignment)
    fragments = [fragment for slot in slots for fragment in slot]
    _order_positional_placeholders(fragments)
    _apply_contextual_forms(fragments, rules)


def _align_dropped_spans(hypothesis: Hypothesis, alignment: Alignment) -> dict[Substitution, range]:
    """The words that mistranslate each dropped span, for those that have any."""
    aligned, words = {}, hypothesis.words
    assigned = {index for match in hypothesis.matches.values() for index in match.words}
    for item in hypothesis.dropped:
        weights = alignment.weights[:, alignment.get_source_index(item.offset)]
        free = [x for x, word in enumerate(words) if word[-1].isalnum() and x not in assigned]
        numbers = [index for index in free if words[index][-1].isdecimal()]
        for indices, min_weight in (numbers, MIN_NUMBER_ATTENTION), (free, MIN_WORD_ATTENTION):
            if indices and weights[index := max(indices, key=weights.item)] >= min_weight:
                number = hypothesis.find_number_words(index, item)
                aligned[item] = number if assigned.isdisjoint(number) else number[:1]
                assigned.update(aligned[item])
                break
    return aligned


def _replace_words(slots: Slots, words: range, item: Substitution, is_dropped: bool) -> None:
    previous = next((slot[-1].text for slot in reversed(slots[: words.start]) if slot), "(")
    has_space = slots[words.start][0].has_space_before or previous[-1:] not in NO_SPACE_AFTER
    for index in words:
        slots[index] = []
    slots[words.start].append(Fragment.from_span(item, has_space, is_dropped))


def _adapt_following_word(following: Fragment, item: Substitution, rules: LanguageRules) -> None:
    if following.has_space_before or not following.text[0].isalnum():
        return
    if not (item.span.kind is SpanKind.NUMBER and item.span.text.isdecimal()):
        following.has_space_before = True  # it would corrupt a URL
    elif re.fullmatch(rules.ordinal_suffix_pattern, following.text.lower()):
        suffixes = rules.get_ordinal_suffixes(item.span.text)
        if following.text.lower() not in suffixes:  # the model chose one for the substitute
            following.text = suffixes[0].upper() if following.text.isupper() else suffixes[0]


def _insert_spans(slots: Slots, items: list[Substitution], alignment: Alignment) -> None:
    words = alignment.target_words
    for item in reversed(items):
        index = alignment.find_target_boundary(alignment.get_source_index(item.offset))
        while 0 < index < len(words) and "'" in words[index - 1 : index + 1]:
            index += 1  # not inside "member's"
        for following in slots[index][:1]:
            following.has_space_before |= following.text[:1] not in NO_SPACE_BEFORE
        slots[index].insert(0, Fragment.from_span(item, True, is_placed_by_attention=True))


def _order_positional_placeholders(fragments: list[Fragment]) -> None:
    """For a hypothesis that `retranslation` did not replace, such as the second of a beam."""
    positional = [x for x in fragments if x.substitution and x.substitution.span.is_positional]
    items = sorted((x.substitution for x in positional if x.substitution), key=lambda x: x.offset)
    for fragment, item in zip(positional, items, strict=True):
        fragment.text, fragment.substitution = item.span.text, item


def _apply_contextual_forms(fragments: list[Fragment], rules: LanguageRules) -> None:
    """The model chose the word before a span for its substitute, as in "a" for "offer"."""
    for index, (previous, fragment) in enumerate(pairwise(fragments)):
        if not (fragment.substitution and fragment.has_space_before) or previous.substitution:
            continue
        word = previous.text
        is_upper = word.isupper() and index > 0
        if is_upper and not fragment.text.isupper():
            continue  # a letter, as in "plan A"
        for word_pattern, next_pattern, form in rules.contextual_forms:
            if re.fullmatch(word_pattern, word.lower()) and re.match(next_pattern, fragment.text):
                cased = form.capitalize() if word[0].isupper() else form
                previous.text = form.upper() if is_upper else cased
                fragment.has_space_before = form[-1].isalpha()
                break
