"""Write a number in the notation of the target locale. Its digits and its sign never change."""

import re

from mt_dist.text.language_rules import LanguageRules, NumberSymbols
from mt_dist.text.pipeline.span_patterns import TELEPHONE_NUMBER

_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10}
_SEPARATOR = re.compile(r"\d\D\d")


def localize_number(text: str, source: LanguageRules, target: LanguageRules) -> str:
    """Anything but an unambiguous quantity, such as a date, is unchanged."""
    if not _SEPARATOR.search(text) or re.fullmatch(TELEPHONE_NUMBER, text):
        return text
    old, new = source.number_symbols, target.number_symbols
    if old is None or new is None or old == new:
        return text
    groups = re.escape(f" {old.group}'’" + ("." if old.decimal == "," else ""))
    quantity = re.fullmatch(
        rf"(?P<sign>\D*)(?P<integer>[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|\d+)"
        rf"(?:{re.escape(old.decimal)}(?P<fraction>\d+))?",
        text,
    )
    if not quantity or _has_ambiguous_period(quantity, old):
        return text
    fraction = new.decimal + quantity["fraction"] if quantity["fraction"] else ""
    return quantity["sign"] + re.sub(r"\D", new.group, quantity["integer"]) + fraction


def localize_time(text: str, target: LanguageRules) -> str:
    """`text` has an hour and optional minutes, with any separator."""
    hour, minute, *_ = *re.findall(r"\d+", text), "00"
    return text if ":" in text else f"{hour}{target.time_separator}{minute}"


def parse_roman_prefix(text: str) -> int:
    """The value of the Roman numeral below 40 at the start of `text`, such as 19 for "XIXe"."""
    numeral = re.split("[^IVX]" if text[0].isupper() else "[^ivx]", text)[0].upper()
    values = [_ROMAN_DIGITS[letter] for letter in numeral]
    return sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))


def _has_ambiguous_period(quantity: re.Match[str], symbols: NumberSymbols) -> bool:
    """Where spaces group digits, 3.141 may be a decimal. 30.000 and 3.141,5 are not."""
    if "." not in quantity["integer"] or symbols.group == ".":
        return False
    return not (quantity["fraction"] or quantity["integer"].endswith(".000"))
