"""Rewrite upper case, title case and emphasis in sentence case, by the vocabulary's frequencies."""

import re
from enum import Enum, auto
from typing import NamedTuple

import regex

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics

# Of the words that a headline leaves in lower case. A source may have "pour" or "with" among them,
# but the output capitalizes four letters, because "Vote" and "Plan" are as long.
MAX_SOURCE_MINOR_WORD_LENGTH, MAX_OUTPUT_MINOR_WORD_LENGTH = 4, 3
MIN_CHARACTERS_PER_TOKEN = 2.5  # in a common word; an acronym falls into single letters
# Tuned on Europarl's dev set.
NAME_NATS_PER_LETTER, ACRONYM_NATS_PER_LETTER = 2.0, 5.5
ACRONYM_LENGTHS, ACRONYM_BONUS = (3, 4), 10.0

_LETTER_RUN = re.compile(r"[^\W\d_]+")
_PREVIOUS_WORD = re.compile(r"\b(\w+)\.? $")
_UPPER_CANDIDATE = regex.compile(r"\p{Lu}\p{Lu}")
_LONG_LOWER_CASE_WORD = regex.compile(rf" \p{{Ll}}{{{MAX_SOURCE_MINOR_WORD_LENGTH + 1}}}")


class CaseStyle(Enum):
    SENTENCE_CASE = auto()
    CAPITALIZED = auto()  # sentence case, but the model saw the first letter in lower case
    LOWER_INITIAL = auto()  # sentence case, but only the model saw a capital at the start
    UPPER = auto()
    TITLE = auto()  # Every Word Has A Capital
    HEADLINE = auto()  # Minor Words in Lower Case


class TruecasedText(NamedTuple):
    text: str  # as long as the original, so that offsets stay valid
    style: CaseStyle
    emphasis_offsets: list[int]  # of the words that were in upper case within other text


class Truecaser:
    def __init__(self, vocabulary: VocabularyStatistics, rules: LanguageRules) -> None:
        self._vocabulary, self._rules = vocabulary, rules
        # A small vocabulary can have "ê" without "Ê".
        capitals = {x.upper() for x in vocabulary.alphabet} - vocabulary.alphabet
        capitals = {x for x in capitals if len(x) == len(x.lower()) == 1}
        self._rare_capital = re.compile(f"[{''.join(sorted(capitals))}]" if capitals else "(?!)")

    def truecase(self, text: str) -> TruecasedText:
        """`text` is one sentence."""
        text, style, emphasis_offsets = self._recase_words(text)
        if style is CaseStyle.SENTENCE_CASE and self._rare_capital.match(text):
            style = CaseStyle.CAPITALIZED
        elif style is CaseStyle.SENTENCE_CASE and _starts_in_lower_case(text):
            text, style = text[0].upper() + text[1:], CaseStyle.LOWER_INITIAL
        text = self._rare_capital.sub(lambda capital: capital[0].lower(), text)
        return TruecasedText(text, style, emphasis_offsets)

    def _recase_words(self, text: str) -> TruecasedText:
        if _LONG_LOWER_CASE_WORD.search(text) and not _UPPER_CANDIDATE.search(text):
            return TruecasedText(text, CaseStyle.SENTENCE_CASE, [])
        words = list(_LETTER_RUN.finditer(text))
        style = self._detect_style(text, words)
        emphasized = [] if style is CaseStyle.UPPER else self._find_emphasis(words)
        selected = emphasized
        if style is not CaseStyle.SENTENCE_CASE:
            selected = [word for word in words if style is CaseStyle.UPPER or word[0].istitle()]
        characters = list(text)
        for word in selected + emphasized:
            spelling = self._choose_spelling(word)
            if word is words[0]:
                spelling = spelling[0].upper() + spelling[1:]
            if len(spelling) == len(word[0]):
                characters[word.start() : word.end()] = spelling
        return TruecasedText("".join(characters), style, [word.start() for word in emphasized])

    def _detect_style(self, text: str, words: list[re.Match[str]]) -> CaseStyle:
        if text.isupper():
            is_text = len(words) > 2 or any(map(self._is_common_word, words))
            return CaseStyle.UPPER if is_text else CaseStyle.SENTENCE_CASE
        spaced = [word for word in words[1:] if _get_prefix(word) not in ("'", "’", "-")]
        lower_lengths = [len(word[0]) for word in spaced if word[0].islower()]
        if max(lower_lengths, default=0) > MAX_SOURCE_MINOR_WORD_LENGTH:
            return CaseStyle.SENTENCE_CASE
        # A list of names has capitals too, but on no common word.
        count = sum(word[0].istitle() and self._is_common_word(word) for word in words[1:])
        if not lower_lengths:
            return CaseStyle.TITLE if count else CaseStyle.SENTENCE_CASE
        return CaseStyle.HEADLINE if count >= 2 else CaseStyle.SENTENCE_CASE

    def _find_emphasis(self, words: list[re.Match[str]]) -> list[re.Match[str]]:
        """The runs of upper-case words that contain a common word. The others are acronyms."""
        runs: list[list[re.Match[str]]] = [[]]
        for word in words:
            if word[0].isupper():
                runs[-1].append(word)
            elif runs[-1]:
                runs.append([])
        return [
            word
            for run in runs
            if any(len(word[0]) > 2 and self._is_common_word(word) for word in run)
            for word in run
        ]

    def _is_common_word(self, word: re.Match[str]) -> bool:
        spelling = self._choose_spelling(word)
        if spelling == word[0] or spelling.isupper() or self._vocabulary.count_tokens(word[0]) == 1:
            return spelling != word[0] and self._tokenizer_ignores_case(word[0])
        token_count = self._vocabulary.count_tokens(spelling)
        is_long = len(spelling) > 5 and len(spelling) >= MIN_CHARACTERS_PER_TOKEN * token_count
        return token_count == 1 or is_long

    def _tokenizer_ignores_case(self, word: str) -> bool:
        """If it does, the vocabulary cannot identify an acronym, so every word is common."""
        encode = self._vocabulary.tokenizers.source.encode
        return encode([word]) == encode([word.lower()])

    def _is_title(self, word: str, has_period: bool) -> bool:
        return word in self._rules.titles and (has_period or word not in self._rules.common_words)

    def _choose_spelling(self, word: re.Match[str]) -> str:
        text, prefix = word[0], _get_prefix(word)
        if len(text) == 1 and word.string.startswith(".", word.end()):  # an initial
            return text
        lower, capitalized, upper = text.lower(), text.capitalize(), text.upper()
        previous = _PREVIOUS_WORD.search(word.string, max(0, word.start() - 8), word.start())
        if previous and self._is_title(previous[1].lower(), "." in previous[0]):
            return capitalized
        scores = {
            x: self._vocabulary.compute_log_prob(prefix + x) for x in (lower, capitalized, upper)
        }
        if min(map(self._vocabulary.count_tokens, (lower, capitalized))) > 1:
            # Names and acronyms are unlike the language's words, so each letter costs more.
            nats_per_letter = -scores[lower] / len(lower)
            scores[capitalized] += nats_per_letter - NAME_NATS_PER_LETTER
            if len(text) in ACRONYM_LENGTHS and nats_per_letter > ACRONYM_NATS_PER_LETTER:
                scores[upper] += ACRONYM_BONUS
        elif word.string.startswith(("'", "’"), word.end()):  # "C'" only starts sentences
            return lower
        return max(scores, key=scores.__getitem__)


def apply_case_style(word: str, style: CaseStyle, is_word_start: bool) -> str:
    """`word` may have a leading space. In "member's", the "s" is not a word start."""
    letters = word.lstrip()
    if style is CaseStyle.UPPER:
        return word.upper()
    is_minor = style is CaseStyle.HEADLINE and len(letters) <= MAX_OUTPUT_MINOR_WORD_LENGTH
    if style not in (CaseStyle.TITLE, CaseStyle.HEADLINE) or is_minor or not is_word_start:
        return word
    return word.removesuffix(letters) + letters[:1].upper() + letters[1:]


def _starts_in_lower_case(text: str) -> bool:
    word = _LETTER_RUN.match(text) if text[:1].islower() else None
    return word is not None and word[0].islower() and len(text[0].upper()) == 1


def _get_prefix(word: re.Match[str]) -> str:
    """The mark before a word, which changes its subwords, as in "l'homme"."""
    return word.string[word.start() - 1 : word.start()].strip()
