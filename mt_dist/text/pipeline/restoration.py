"""From a hypothesis and its alignment to a translation with the case and spans of its source."""

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.alignment import Alignment
from mt_dist.text.pipeline.casing import CaseStyle, apply_case_style
from mt_dist.text.pipeline.fragments import Fragment, Slots
from mt_dist.text.pipeline.hypothesis import Hypothesis
from mt_dist.text.pipeline.markup import restore_markup
from mt_dist.text.pipeline.preprocessing import CLOSING_MARKS_ID
from mt_dist.text.pipeline.span_restoration import restore_spans
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics

_FINAL_PUNCTUATION = ".!?,;:。！？।؟۔"


def restore(
    hypothesis: Hypothesis,
    alignment: Alignment | None,
    rules: LanguageRules,
    vocabulary: VocabularyStatistics,
) -> list[Fragment]:
    """Each span is in the result once. `alignment` is required if `hypothesis.needs_attention`."""
    words = _restore_case_style(hypothesis, rules, vocabulary)
    if alignment:
        _restore_emphasis(words, hypothesis.segment.emphasis_offsets, alignment)
    slots: Slots = [*([word] for word in words), []]
    restore_spans(slots, hypothesis, alignment, rules)
    restore_markup(slots, hypothesis, alignment)

    fragments = [fragment for slot in slots for fragment in slot]
    for item in hypothesis.segment.substitutions[-1:]:
        if item.span.pair_id == CLOSING_MARKS_ID:
            index = len(fragments)
            while index and _is_final_punctuation(fragments[index - 1]):
                index -= 1
            fragments.insert(index, Fragment.from_span(item, has_space_before=False))
    fragments[0].has_space_before = False
    return fragments


def _is_final_punctuation(fragment: Fragment) -> bool:
    return not fragment.substitution and fragment.text in _FINAL_PUNCTUATION


def _restore_case_style(
    hypothesis: Hypothesis, rules: LanguageRules, vocabulary: VocabularyStatistics
) -> list[Fragment]:
    style, words = hypothesis.segment.style, hypothesis.words
    if style is CaseStyle.LOWER_INITIAL:
        is_common = words[0].lower() in rules.common_words and len(words[0]) > 1  # unlike "I"
        if words[0].istitle() and (is_common or vocabulary.is_usually_lower_case(words[0])):
            words = [words[0].lower(), *words[1:]]
    elif style is not CaseStyle.SENTENCE_CASE:
        words = [
            apply_case_style(word, style, previous not in ("'", "’") or len(word) > 2)
            for previous, word in zip(["", *words], words, strict=False)
        ]
        words[0] = words[0][0].upper() + words[0][1:]
    return [Fragment(word.lstrip(" "), word[0] == " ", index) for index, word in enumerate(words)]


def _restore_emphasis(words: list[Fragment], offsets: list[int], alignment: Alignment) -> None:
    runs: list[range] = []
    for index in map(alignment.get_source_index, offsets):
        start = runs.pop().start if runs and _are_adjacent(runs[-1], index, alignment) else index
        runs.append(range(start, index + 1))
    for run in runs:
        for index in alignment.find_target_range(run):
            words[index].text = words[index].text.upper()


def _are_adjacent(run: range, index: int, alignment: Alignment) -> bool:
    return not any(word[-1].isalpha() for word in alignment.source_words[run.stop : index])
