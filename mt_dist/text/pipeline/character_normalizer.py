"""Replace typographic variants by the plain characters that a model was trained on."""

import re
import unicodedata

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.masking import MaskedText
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics

_APOSTROPHES = "'’‘ʼʹʻ´`′＇"
_LIGATURES = "ﬀﬁﬂﬃﬄﬅﬆĳĲ"
_FULLWIDTH_LETTERS = "".join(map(chr, [*range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B)]))
_CANONICAL_FORMS = {
    **{variant: unicodedata.normalize("NFKC", variant) for variant in _LIGATURES},
    **{variant: unicodedata.normalize("NFKC", variant) for variant in _FULLWIDTH_LETTERS},
    **dict.fromkeys("’‘ʼ", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑‒–—−", "-"),
    **{"…": "...", "œ": "oe", "Œ": "Oe"},
}


class CharacterNormalizer:
    def __init__(self, vocabulary: VocabularyStatistics, rules: LanguageRules) -> None:
        self._detached_elision = re.compile(rf"(?i)\b(?:{rules.elision_pattern})['’] (?=\w)")
        self._apostrophe = max("'’", key=lambda mark: vocabulary.compute_log_prob(f"a{mark}a"))
        self._canonical_forms = {
            variant: plain
            for variant, plain in _CANONICAL_FORMS.items()
            if variant in _LIGATURES
            or (variant not in vocabulary.alphabet and vocabulary.alphabet.issuperset(plain))
        }
        # An accent or a prime is an apostrophe only between letters.
        others = _APOSTROPHES.replace(self._apostrophe, "")
        self.pattern = rf"(?<=[^\W\d])[{others}](?=\w)|[{''.join(self._canonical_forms)}]"
        self._regex = re.compile(self.pattern)
        self._candidate = re.compile(f"[{others}{''.join(self._canonical_forms)}]")

    def attach_elisions(self, masked: MaskedText) -> MaskedText:
        """Remove the space of "l' Union", whose apostrophe would otherwise close a quotation."""
        if "' " not in masked.text and "’ " not in masked.text:
            return masked
        matches = self._detached_elision.finditer(masked.text)
        return masked.replace((match.end() - 1, match.end(), "") for match in matches)

    def normalize(self, mapped: MappedText) -> MappedText:
        if not self._candidate.search(mapped.text):  # faster than the lookbehind
            return mapped
        return mapped.substitute(self._regex, self._get_canonical_form)

    def _get_canonical_form(self, variant: str) -> str:
        return self._canonical_forms.get(variant, self._apostrophe)
