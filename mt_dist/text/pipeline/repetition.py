"""Remove the immediate repetitions of a translation that its source does not have."""

import re
from itertools import accumulate, pairwise

from mt_dist.text.pipeline.mapped_text import MappedText

_STEM = re.compile(r"\b\w{1,5}")  # so that "étudiants et étudiantes et" counts as a repetition
_RUN = re.compile(r"(.{1,40}?)\1+", re.DOTALL)
MIN_DOUBLED_PHRASE_WORDS = 2  # one word may be doubled, as in "had had"


def collapse_repetitions(translation: MappedText, source: str) -> MappedText:
    """The words of `translation` are separated by single spaces."""
    words = translation.text.split(" ")
    if len(set(pairwise(words))) >= len(words) - 1:  # no bigram repeats
        return translation

    runs = [
        run
        for run in _RUN.finditer(_encode_words(words))
        if not len(run[0]) == 2 * len(run[1]) < 2 * MIN_DOUBLED_PHRASE_WORDS
    ]
    if not runs:
        return translation
    source_runs = _RUN.finditer(_encode_words(_STEM.findall(source.casefold())))
    allowed_count = max((len(run[0]) // len(run[1]) for run in source_runs), default=1)
    ends = list(accumulate((len(word) + 1 for word in words), initial=-1))  # of the first N words
    deletions = [
        (ends[run.start() + allowed_count * len(run[1])], ends[run.end()], "")
        for run in runs
        if len(run[0]) > allowed_count * len(run[1])
    ]
    if not deletions:
        return translation
    return collapse_repetitions(translation.replace(deletions), source)


def _encode_words(words: list[str]) -> str:
    """One character for each word, so that a regex can find repeated phrases."""
    codes = dict(zip(words, map(chr, range(len(words))), strict=True))
    return "".join(map(codes.__getitem__, words))
