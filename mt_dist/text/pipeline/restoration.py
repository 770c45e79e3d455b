"""From a hypothesis and its alignment to a translation with the case and spans of its source."""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.casing import CaseStyle, apply_case_style
from mt_dist.text.pipeline.hypothesis import Hypothesis
from mt_dist.text.pipeline.markup import locate_markup, order_markup
from mt_dist.text.pipeline.masking import NumberForm
from mt_dist.text.pipeline.preprocessing import CLOSING_MARKS_ID
from mt_dist.text.pipeline.substitution import Substitution, get_leading_digits
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics
from mt_dist.text.units import Span, SpanKind

# The attention to a dropped substitute above which an output word counts as its mistranslation.
MIN_NUMBER_ATTENTION, MIN_WORD_ATTENTION = 0.05, 0.5

_NO_SPACE_AFTER = "([«“‘„'’\"-–/#$€£+¿¡"  # a span follows these without a space
_NO_SPACE_BEFORE = " .,;:!?)]»”"  # and precedes these without one
_FINAL_PUNCTUATION = ".!?,;:。！？।؟۔"


@dataclass(slots=True)
class Fragment:
    """A word, a mark or a span of a translation."""

    text: str
    has_space_before: bool = False
    word_index: int | None = None  # in `Hypothesis.words`, unless the model did not write it
    substitution: Substitution | None = None
    is_placed_by_attention: bool = False


def list_parts(fragments: list[Fragment]) -> list[str | Span]:
    parts: list[str | Span] = []
    for fragment in fragments:
        parts.append(" " * fragment.has_space_before)
        parts += fragment.substitution.span.parts if fragment.substitution else [fragment.text]
    return parts


def restore(
    hypothesis: Hypothesis,
    alignment: Alignment | None,
    rules: LanguageRules,
    vocabulary: VocabularyStatistics,
) -> list[Fragment]:
    """Each span is in the result once. `alignment` is required if `hypothesis.needs_attention`."""
    # One list for each word, so that indices stay valid, and one for insertions at the end.
    slots = [[fragment] for fragment in _apply_case_style(hypothesis, vocabulary)] + [[]]
    if alignment:
        _restore_emphasis(slots, hypothesis.segment.emphasis_offsets, alignment)
    unassigned = _replace_substitutes(slots, hypothesis, alignment, rules)
    if alignment:
        _insert_spans(slots, unassigned, alignment)
    fragments = [fragment for slot in slots for fragment in slot]
    _order_positional_placeholders(fragments)
    _apply_contextual_forms(fragments, rules)
    _insert_markup(slots, hypothesis, alignment)

    fragments = [x for slot in slots for x in slot if x.text or x.substitution]
    for item in hypothesis.segment.substitutions[-1:]:
        if item.span.pair_id == CLOSING_MARKS_ID:
            index = len(fragments)
            while index and _is_final_punctuation(fragments[index - 1]):
                index -= 1
            fragments.insert(index, _create_fragment(item))
    if fragments:
        fragments[0].has_space_before = False
    return fragments


def _create_fragment(item: Substitution, has_space_before: bool = False) -> Fragment:
    return Fragment(item.span.text, has_space_before, substitution=item)


def _is_final_punctuation(fragment: Fragment) -> bool:
    return not fragment.substitution and fragment.text in _FINAL_PUNCTUATION


def _apply_case_style(hypothesis: Hypothesis, vocabulary: VocabularyStatistics) -> list[Fragment]:
    style, fragments, previous = hypothesis.segment.style, [], ""
    for index, word in enumerate(hypothesis.words):
        cased = apply_case_style(word, style, previous not in ("'", "’") or len(word) > 2)
        fragments.append(Fragment(cased.lstrip(" "), word[0] == " ", index))
        previous = word
    first = fragments[0].text
    if style is CaseStyle.LOWER_INITIAL:
        if first.istitle() and vocabulary.is_usually_lower_case(first):
            fragments[0].text = first.lower()
    elif style is not CaseStyle.SENTENCE_CASE:
        fragments[0].text = first[0].upper() + first[1:]
    return fragments


def _restore_emphasis(
    slots: list[list[Fragment]], offsets: list[int], alignment: Alignment
) -> None:
    runs: list[range] = []
    for index in map(alignment.get_source_index, offsets):
        between = alignment.source_words[runs[-1].stop : index] if runs else ["a"]
        is_adjacent = not any(word[-1].isalpha() for word in between)
        runs.append(range(runs.pop().start if is_adjacent else index, index + 1))
    for run in runs:
        for index in alignment.find_target_range(run):
            slots[index][0].text = slots[index][0].text.upper()


def _replace_substitutes(
    slots: list[list[Fragment]],
    hypothesis: Hypothesis,
    alignment: Alignment | None,
    rules: LanguageRules,
) -> list[Substitution]:
    """Return the dropped spans that replace no word."""
    items, word_ranges = hypothesis.segment.substitutions, dict(hypothesis.word_ranges)
    unassigned = _align_dropped_spans(word_ranges, hypothesis, alignment) if alignment else []
    assigned = {index for words in word_ranges.values() for index in words}
    for item in items:  # remove the duplicates of substitutes
        token = get_leading_digits(item.substitute) or item.substitute
        if item.span.kind is not SpanKind.MARKUP and token != item.span.text:
            for index, word in enumerate(hypothesis.words):
                if (
                    index not in assigned
                    and (words := hypothesis.match_substitute(item, index))
                    and word.strip(" ").startswith(token)
                ):
                    for duplicate in set(words) - assigned:
                        slots[duplicate] = []
    for index, words in sorted(word_ranges.items(), key=lambda pair: pair[1].start):
        is_dropped = index not in hypothesis.word_ranges
        if is_dropped or not _is_other_notation(items[index], words, hypothesis, rules):
            _replace_words(slots, words, items[index], rules)
            slots[words.start][0].is_placed_by_attention = is_dropped
    return unassigned


def _is_other_notation(
    item: Substitution, words: range, hypothesis: Hypothesis, rules: LanguageRules
) -> bool:
    """Whether the model wrote the span's own value in a valid way: "third", "1re" or "3 p.m."."""
    if not all(isinstance(part, str) for part in item.span.parts):
        return False
    text = "".join(hypothesis.words[words.start : words.stop]).strip(" ")
    if item.span.form is NumberForm.ORDINAL:
        number = get_leading_digits(item.span.text)
        forms = [number + suffix for suffix in rules.get_ordinal_suffixes(number)]
        return text in forms or rules.is_spelled_ordinal(text, number)
    return hypothesis.matches_12_hour_time(words.start, item.span.text)


def _align_dropped_spans(
    word_ranges: dict[int, range], hypothesis: Hypothesis, alignment: Alignment
) -> list[Substitution]:
    """Assign each dropped span to the word that mistranslates it. Return those without one."""
    unassigned_spans, words = [], hypothesis.words
    for item_index in hypothesis.dropped:
        item = hypothesis.segment.substitutions[item_index]
        weights = alignment.weights[:, alignment.get_source_index(item.offset)]
        assigned = {index for indices in word_ranges.values() for index in indices}
        free = [x for x, word in enumerate(words) if word[-1].isalnum() and x not in assigned]
        numbers = [index for index in free if words[index][-1].isdecimal()]
        for indices, min_weight in (numbers, MIN_NUMBER_ATTENTION), (free, MIN_WORD_ATTENTION):
            if indices and weights[index := max(indices, key=weights.item)] >= min_weight:
                stop = index + 1 + hypothesis.count_suffix_words(item, index)
                is_free = assigned.isdisjoint(range(index, stop))
                word_ranges[item_index] = range(index, stop if is_free else index + 1)
                break
        else:
            unassigned_spans.append(item)
    return unassigned_spans


def _replace_words(
    slots: list[list[Fragment]], words: range, item: Substitution, rules: LanguageRules
) -> None:
    previous = next((slot[-1].text for slot in reversed(slots[: words.start]) if slot), "(")
    has_space = slots[words.start][0].has_space_before or previous[-1:] not in _NO_SPACE_AFTER
    slots[words.start : words.stop] = [
        [_create_fragment(item, has_space)],
        *([] for _ in words[1:]),
    ]
    slots[words.start][0].word_index = words.start
    for following in slots[words.stop]:
        if following.has_space_before or not following.text[0].isalnum():
            continue
        if not (item.span.kind is SpanKind.NUMBER and item.span.text.isdecimal()):
            following.has_space_before = True  # it would corrupt a URL
        elif re.fullmatch(rules.ordinal_suffix_pattern, following.text.lower()):
            suffixes = rules.get_ordinal_suffixes(item.span.text)
            if following.text.lower() not in suffixes:  # the model chose one for the substitute
                following.text = suffixes[0].upper() if following.text.isupper() else suffixes[0]


def _insert_spans(
    slots: list[list[Fragment]], items: list[Substitution], alignment: Alignment
) -> None:
    words = alignment.target_words
    for item in reversed(items):
        index = alignment.find_target_boundary(alignment.get_source_index(item.offset))
        while 0 < index < len(words) and "'" in words[index - 1 : index + 1]:
            index += 1  # not inside "member's"
        for following in slots[index][:1]:
            following.has_space_before |= following.text[:1] not in _NO_SPACE_BEFORE
        slots[index].insert(0, _create_fragment(item, has_space_before=True))
        slots[index][0].is_placed_by_attention = True


def _order_positional_placeholders(fragments: list[Fragment]) -> None:
    """For a hypothesis that `retranslation` did not replace, such as the second of a beam."""
    positional = [x for x in fragments if x.substitution and x.substitution.span.is_positional]
    items = sorted((x.substitution for x in positional if x.substitution), key=lambda x: x.offset)
    for fragment, item in zip(positional, items, strict=True):
        fragment.text, fragment.substitution = item.span.text, item


def _apply_contextual_forms(fragments: list[Fragment], rules: LanguageRules) -> None:
    """The model chose the word before a span for its substitute, as in "a" for "offer"."""
    for previous, fragment in pairwise(fragments):
        if not fragment.substitution or previous.substitution or not fragment.has_space_before:
            continue
        word = previous.text
        if word.isupper() and previous is not fragments[0] and not fragment.text.isupper():
            continue  # a letter, as in "plan A"
        for word_pattern, next_pattern, form in rules.contextual_forms:
            if re.fullmatch(word_pattern, word.lower()) and re.match(next_pattern, fragment.text):
                is_upper = (
                    word.isupper() and fragment.text.isupper() and previous is not fragments[0]
                )
                cased = form.capitalize() if word[0].isupper() else form
                previous.text = form.upper() if is_upper else cased
                fragment.has_space_before = form[-1].isalpha()
                break


def _insert_markup(
    slots: list[list[Fragment]], hypothesis: Hypothesis, alignment: Alignment | None
) -> None:
    items = [hypothesis.segment.substitutions[index] for index in hypothesis.markup]
    boundaries = locate_markup(items, alignment) if alignment else [0] * len(items)
    quotes = [index for index, item in enumerate(items) if item.span.quotation_mark]
    is_placed_by_attention = [True] * len(items)
    if len(quotes) == len(hypothesis.quotation_marks):
        for index, word_index in zip(quotes, hypothesis.quotation_marks, strict=True):
            boundaries[index], is_placed_by_attention[index] = word_index, False
    for word_index in hypothesis.quotation_marks:
        _remove_word(slots, word_index)

    locations = order_markup(items, boundaries)
    for boundary, group in groupby(locations, key=lambda x: _skip_empty_slots(slots, x[0])):
        word = slots[boundary][0] if slots[boundary] else Fragment("")
        needs_space, is_after_opening, markup = word.has_space_before, False, []
        for _, index in group:
            item, is_opening = items[index], items[index].span.is_opening
            is_closing_quote = bool(item.span.quotation_mark) and not is_opening
            has_space = (
                item.has_space_before and not is_after_opening and not is_closing_quote
            ) or (needs_space and is_opening)
            markup.append(_create_fragment(item, has_space))
            markup[-1].is_placed_by_attention = is_placed_by_attention[index]
            needs_space, is_after_opening = needs_space and not has_space, is_opening
        # A symbol or an entity that separates two words, as in "a&nbsp;b", replaces their space.
        is_separator = item.span.separates_words and not (
            item.has_space_before or item.has_space_after
        )
        is_word = word.text[:1].isalnum() or bool(word.substitution)
        needs_space |= (
            item.has_space_after and not is_after_opening and (is_word or word.has_space_before)
        )
        word.has_space_before = needs_space and not is_separator
        slots[boundary][:0] = markup


def _remove_word(slots: list[list[Fragment]], index: int) -> None:
    """Its space goes to the next word."""
    removed = [x for x in slots[index] if not x.substitution]
    slots[index] = [x for x in slots[index] if x.substitution]
    for following in slots[_skip_empty_slots(slots, index + 1)][:1]:
        is_word = following.text[:1] not in _NO_SPACE_BEFORE
        following.has_space_before |= is_word and any(x.has_space_before for x in removed)


def _skip_empty_slots(slots: list[list[Fragment]], index: int) -> int:
    while index < len(slots) - 1 and not slots[index]:
        index += 1
    return index
