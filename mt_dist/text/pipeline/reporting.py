"""Build the detailed result of a line: its word alignment, its confidences and its warnings."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from mt_dist.text.details import (
    AlignmentLink,
    DetailedTranslation,
    TranslationWarning,
    WordConfidence,
)
from mt_dist.text.pipeline.alignment import get_word_ranges, split_words
from mt_dist.text.pipeline.confidence import ScoredSegment, estimate_confidence
from mt_dist.text.pipeline.fragments import Fragment
from mt_dist.text.pipeline.mapped_text import Range
from mt_dist.text.pipeline.masking import MASK, NUMBERS, WORD, join_parts
from mt_dist.text.pipeline.preprocessing import Copy
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics
from mt_dist.text.units import SpanKind

# Content is dropped where so many source words in a row each receive less attention than this.
MIN_DROPPED_WORDS, MAX_DROPPED_WORD_ATTENTION = 4, 0.4
# A copied word that is one token, or that the model is sure of, is usually in both languages.
MIN_UNTRANSLATED_WORD_TOKENS, MAX_UNTRANSLATED_PROBABILITY = 2, 0.5

_WORD_JOINERS = "'", "’", "-"


class _Word(NamedTuple):
    source: Range
    target: Range
    confidence: float


def build_details(
    parts: Sequence[Copy | ScoredSegment], vocabulary: VocabularyStatistics
) -> DetailedTranslation:
    texts, offset = [], 0
    words: list[_Word] = []
    warnings: list[TranslationWarning] = []
    for part in parts:
        if isinstance(part, Copy):
            text = join_parts(part.source.unmask(part.is_verbatim))
            words += _list_copied_words(part, offset)
            if part.is_target_language:
                source = part.source.mapped.get_original_range(0, len(part.source.text))
                message = "The text is in the target language already, so it was copied."
                warnings.append(
                    TranslationWarning(
                        "copied_target_language", message, source, (offset, offset + len(text))
                    )
                )
        else:
            texts_with_spaces = [" " * x.has_space_before + x.text for x in part.fragments]
            text = "".join(texts_with_spaces)
            ends = list(accumulate(map(len, texts_with_spaces), initial=offset))[1:]
            ranges = [(end - len(x.text), end) for x, end in zip(part.fragments, ends, strict=True)]
            words += _list_translated_words(part, ranges)
            warnings += [
                *_warn_of_dropped_content(part),
                *_warn_of_fragments(part, ranges, vocabulary),
            ]
        texts.append(text)
        offset += len(text)

    text = "".join(texts)
    words = _join_compounds(words, text)
    return DetailedTranslation(
        text,
        [AlignmentLink(word.source, word.target) for word in words],
        round(estimate_confidence([part for part in parts if isinstance(part, ScoredSegment)]), 3),
        [WordConfidence(word.target, round(word.confidence, 3)) for word in words],
        warnings,
    )


def _list_copied_words(copy: Copy, offset: int) -> Iterator[_Word]:
    masked = copy.source
    for match in re.finditer(rf"{MASK.pattern}|(\w+)|[^\w]", masked.text):
        text = join_parts(masked.slice(*match.span()).unmask(copy.is_verbatim))
        if match[1] or match[0] in WORD + NUMBERS:
            source = masked.mapped.get_original_range(*match.span())
            yield _Word(source, (offset, offset + len(text)), 1.0)
        offset += len(text)


def _list_translated_words(scored: ScoredSegment, ranges: list[Range]) -> Iterator[_Word]:
    segment, alignment = scored.hypothesis.segment, scored.alignment
    source_ranges = get_word_ranges(alignment.source_words)
    is_word = np.array([any(map(str.isalnum, word)) for word in alignment.source_words])
    probabilities = scored.word_probabilities
    # A source word that several target words attend to counts less for each.
    scores = alignment.weights**2 / np.maximum(alignment.weights.sum(0), 1e-9) + is_word
    for fragment, target in zip(scored.fragments, ranges, strict=True):
        if item := fragment.substitution:
            if item.span.kind is not SpanKind.MARKUP:
                yield _Word(
                    item.source_range, target, 0.0 if fragment.is_placed_by_attention else 1.0
                )
        elif fragment.word_index is not None and fragment.text[0].isalnum():
            source = source_ranges[scores[fragment.word_index].argmax()]
            probability = float(probabilities[fragment.word_index])
            yield _Word(segment.mapped.get_original_range(*source), target, probability)


def _join_compounds(words: list[_Word], text: str) -> list[_Word]:
    """Make one word of "member's", "so-called" and "22nd", aligned as its first part is."""
    joined: list[_Word] = []
    for word in words:
        if joined and text[joined[-1].target[1] : word.target[0]] in ("", *_WORD_JOINERS):
            first = joined.pop()
            target = first.target[0], word.target[1]
            word = _Word(first.source, target, min(first.confidence, word.confidence))
        joined.append(word)
    return joined


def _warn_of_dropped_content(scored: ScoredSegment) -> Iterator[TranslationWarning]:
    alignment, mapped = scored.alignment, scored.hypothesis.segment.mapped
    coverage = zip(
        alignment.source_words,
        get_word_ranges(alignment.source_words),
        alignment.weights.sum(0),
        strict=True,
    )
    words = [(bounds, total) for word, bounds, total in coverage if word[-1].isalnum()]
    for is_dropped, group in groupby(words, key=lambda x: x[1] < MAX_DROPPED_WORD_ATTENTION):
        ranges = [bounds for bounds, _ in group]
        if is_dropped and len(ranges) >= MIN_DROPPED_WORDS:
            source = mapped.get_original_range(ranges[0][0], ranges[-1][1])
            message = f"The translation probably leaves out these {len(ranges)} words."
            yield TranslationWarning("dropped_content", message, source, None)


def _warn_of_fragments(
    scored: ScoredSegment, ranges: list[Range], vocabulary: VocabularyStatistics
) -> Iterator[TranslationWarning]:
    segment = scored.hypothesis.segment
    source_words = split_words(segment.text)
    source_ranges = dict(
        zip(map(str.strip, source_words), get_word_ranges(source_words), strict=True)
    )
    for fragment, target in zip(scored.fragments, ranges, strict=True):
        if fragment.substitution and fragment.is_placed_by_attention:
            message = (
                f"The position of {fragment.text!r} is an estimate from the model's attention."
            )
            source = fragment.substitution.source_range
            yield TranslationWarning("span_placed_by_attention", message, source, target)
        elif fragment.text in source_ranges and _is_foreign_word(fragment, scored, vocabulary):
            source = segment.mapped.get_original_range(*source_ranges[fragment.text])
            message = f"The word {fragment.text!r} may be untranslated."
            yield TranslationWarning("untranslated_word", message, source, target)


def _is_foreign_word(
    fragment: Fragment, scored: ScoredSegment, vocabulary: VocabularyStatistics
) -> bool:
    """A name has a capital, and is rightly copied."""
    word = fragment.text
    if fragment.word_index is None or not (word.isalpha() and word.islower()):
        return False
    is_rare = vocabulary.count_tokens(word) >= MIN_UNTRANSLATED_WORD_TOKENS
    return is_rare and scored.word_probabilities[fragment.word_index] < MAX_UNTRANSLATED_PROBABILITY
