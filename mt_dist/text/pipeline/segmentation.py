"""Split a text that exceeds the model's maximum length into segments that do not."""

import re

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.sentences import split_sentences
from mt_dist.text.tokenizer import Tokenizer

# Within a sentence, in order of preference: after a clause, between words, between characters.
_BOUNDARIES = [re.compile(r"[,;:] |[，；、]"), re.compile(" "), re.compile(".")]


def split_into_segments(
    text: str, tokenizer: Tokenizer, max_length: int, rules: LanguageRules
) -> list[str]:
    """All of the normalized `text`, in segments of at most `max_length` tokens or one character."""
    is_too_long = len(tokenizer.encode([text])[0]) > max_length
    # Sentences stay separate, as in training. Clauses and words are merged for context.
    segments = (
        segment.strip()
        for sentence in (split_sentences(text, rules) if is_too_long else [text])
        for segment in split_long_sentence(sentence, tokenizer, max_length)
    )
    return list(filter(None, segments))


def split_long_sentence(text: str, tokenizer: Tokenizer, max_length: int) -> list[str]:
    """Parts that concatenate to `text`."""
    return [segment for segment, _ in _split_at_level(text, tokenizer, max_length, 0)]


def _split_at_level(
    text: str, tokenizer: Tokenizer, max_length: int, level: int
) -> list[tuple[str, int]]:
    """Segments, each with its token count."""
    length = len(tokenizer.encode([text.strip()])[0])
    if length <= max_length or level == len(_BOUNDARIES):
        return [(text, length)]

    ends = [boundary.end() for boundary in _BOUNDARIES[level].finditer(text)]
    segments: list[tuple[str, int]] = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        for segment, length in _split_at_level(text[start:end], tokenizer, max_length, level + 1):
            if segments and segments[-1][1] + length <= max_length:
                segments[-1] = segments[-1][0] + segment, segments[-1][1] + length
            else:
                segments.append((segment, length))
    return segments
