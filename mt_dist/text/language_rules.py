"""All that the text pipeline knows about a language. `locales/CODE.toml` holds the values."""

import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

LOCALES_DIRECTORY = Path(__file__).with_name("locales")
NO_MATCH = "(?!)"

Words = frozenset[str]  # in a file, one string of lower-case words


class NumberSymbols(NamedTuple):
    decimal: str
    group: str


class LanguageRules(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """The defaults are the neutral rules. A pattern has the syntax of `re`, with no named group."""

    locale: str = ""  # as CLDR names it, such as es_MX. A file does not set it.

    # Sentence boundaries. Unicode's Sentence_Terminal characters apply to every language.
    extra_sentence_terminals: str = ""
    titles: Words = Words()  # before a name, and only with a capital: "me." can end a sentence
    nonbreaking_prefixes: Words = Words()  # abbreviations that never end a sentence
    numeric_only_prefixes: Words = Words()  # abbreviations that do not end one before a number
    has_ordinal_period: bool = False  # as in "3. Oktober"
    months: Words = Words()

    # Words
    common_words: Words = Words()  # identify the language, unless the other language has them too
    conjunctions: Words = Words()  # a sentence may be split before one
    elision_pattern: str = NO_MATCH  # a word before an apostrophe, such as the "l" of "l'Union"
    version_words: Words = Words()  # a number after one of these keeps its periods

    # Numbers
    units: dict[str, str] = {}  # this language's unit symbols, and their international forms
    ordinal_suffix_pattern: str = NO_MATCH
    cardinal_context_pattern: str = NO_MATCH  # matches at an ordinal that is left to the model
    roman_ordinal_pattern: str = NO_MATCH
    # By a pattern that searches the number. The first suffix is the default; all are accepted.
    ordinal_suffixes: dict[str, list[str]] = {}
    spelled_ordinals: list[str] = []  # from the first
    time_pattern: str = NO_MATCH  # besides 12:30
    time_separator: str = ":"
    substitute_times: list[str] = []  # frequent in training data, and the same on a 12-hour clock
    day_period_pattern: str = NO_MATCH  # what a model writes after a time
    afternoon_pattern: str = NO_MATCH  # after an hour of a 12-hour clock

    # Output
    quotation_marks: tuple[str, str] | None = None  # for a quotation within a sentence
    output_fixes: list[tuple[str, str]] = []  # a pattern and its literal replacement
    # Patterns for a word and for the start of the span after it, and the word's form there.
    contextual_forms: list[tuple[str, str, str]] = []

    @cached_property
    def number_symbols(self) -> NumberSymbols | None:
        """From CLDR, or None if it lacks the locale. Any kind of space is a plain space."""
        from babel import Locale, UnknownLocaleError  # 30 ms, which most lines do not need

        try:
            symbols = Locale.parse(self.locale).number_symbols["latn"]
        except (ValueError, UnknownLocaleError):
            return None
        return NumberSymbols(symbols["decimal"], symbols["group"].strip() or " ")

    def get_ordinal_suffixes(self, number: str) -> list[str]:
        rules = self.ordinal_suffixes.items()
        return next((suffixes for pattern, suffixes in rules if re.search(pattern, number)), [""])

    def format_ordinal(self, number: str) -> str:
        return number + self.get_ordinal_suffixes(number)[0]


@lru_cache(maxsize=256)
def load_language_rules(code: str) -> LanguageRules:
    """`code` is a model's language code, such as `fr`, `es-MX` or `fra_Latn`, or any label."""
    subtags = _parse_subtags(code)
    path = LOCALES_DIRECTORY / f"{subtags[0]}.toml" if subtags else None
    values = msgspec.toml.decode(path.read_bytes()) if path and path.is_file() else {}
    for field in msgspec.structs.fields(LanguageRules):
        if field.type == Words and field.name in values:
            values[field.name] = values[field.name].split()
    return msgspec.convert(values | {"locale": "_".join(subtags)}, LanguageRules)


def _parse_subtags(code: str) -> list[str]:
    """The language and any region. Empty for a label that is not a language code."""
    if len(code) <= 2:
        return [code.lower()] if code.isalpha() else []
    from mt_dist.text.languages import parse_language  # its import takes 0.1 s

    language = parse_language(code)
    if not (language and language.language):
        return []
    return list(filter(None, [language.language, language.territory]))
