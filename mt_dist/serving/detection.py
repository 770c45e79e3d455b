"""Language identification with py3langid, and the choice among the server's languages."""

import threading
from collections.abc import Collection
from functools import cache, lru_cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from mt_dist.serving.schemas import DetectedLanguage
from mt_dist.text.languages import parse_language

MAX_SAMPLE_CHARACTERS = 4000
# A language that the server lacks is reported only if it is this probable, and this many times as
# probable as each candidate. A short phrase often scores higher in a related language.
MIN_PROBABILITY = 0.5
MIN_ODDS = 20
_NO_LANGUAGE = "zxx"  # numbers, URLs and code

_load_lock = threading.Lock()


class LanguageScores:
    """The probability of each language, for one text."""

    def __init__(self, text: str) -> None:
        with _load_lock:
            identifier = _load_identifier()
        self._probabilities = dict(identifier.rank(text.lstrip()[:MAX_SAMPLE_CHARACTERS]))
        self.best_label: str = next(iter(self._probabilities))

    def get_probability(self, code: str) -> float:
        return self._probabilities.get(_find_label(code), 0.0)

    def is_best(self, code: str) -> bool:
        probabilities = list(self._probabilities.values())
        return _find_label(code) == self.best_label and probabilities[0] > probabilities[-1]

    def excludes_all(self, codes: Collection[str]) -> bool:
        """Whether the text is confidently in none of these languages, which must all be known."""
        best_probability = self._probabilities[self.best_label]
        return (
            self.best_label != _NO_LANGUAGE
            and best_probability >= MIN_PROBABILITY
            and all(_find_label(code) in self._probabilities for code in codes)
            and all(best_probability >= MIN_ODDS * self.get_probability(code) for code in codes)
        )

    def describe_language(self, code: str) -> DetectedLanguage:
        return DetectedLanguage(code, round(100 * self.get_probability(code), 1))


def detect_language(text: str, codes: Collection[str]) -> DetectedLanguage:
    """The most probable of the server's `codes`, unless the text is in another language."""
    scores = LanguageScores(text)
    is_other = scores.excludes_all(codes)
    code = scores.best_label if is_other else max(codes, key=scores.get_probability)
    return scores.describe_language(code)


@cache
def _load_identifier() -> LanguageIdentifier:
    """On first use, because it takes about a second and 100 MB."""
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@lru_cache(maxsize=1024)
def _find_label(code: str) -> str | None:
    """py3langid's labels are bare ISO 639 codes."""
    if code in _load_identifier().labels:
        return code
    language = parse_language(code)
    return language.language if language else None
