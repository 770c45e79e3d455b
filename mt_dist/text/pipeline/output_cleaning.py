"""Remove the artifacts of decoding and of training data from a model's output."""

import re
import unicodedata

from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.normalize import normalize
from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.repetition import collapse_repetitions
from mt_dist.text.special_tokens import PLACEHOLDERS

_CONTENT = re.compile(rf"[^\W_]|[{PLACEHOLDERS}]")
_REDUNDANT_SPACE = re.compile(r" (?:(?<![^ (\[] )|(?= *+(?:[)\]]|$)))")
# A model that was trained with `data.mark_spacing_rate` writes it.
_SPACE_AFTER_OPENING_QUOTE = re.compile(r""" (?<=(?<![^ (\[])["'‘“] )(?=[^\W\d_])""")
_FINAL_PUNCTUATION = re.compile(r" ?[.,;:]+$")
_ABBREVIATION_END = re.compile(r"\.\w\.$")  # a.m.


def clean_output(output: MappedText, source: str, rules: LanguageRules) -> MappedText:
    """Normalized, without U+FFFD and loops, and with only the placeholders that `source` has."""
    if not output.text.isprintable() or "\ufffd" in output.text:
        output = output.substitute(re.compile("[^ -~]"), lambda x: _clean_character(x, source))
    if not unicodedata.is_normalized("NFC", output.text):
        output = output.substitute(re.compile("[^ ]+"), lambda x: unicodedata.normalize("NFC", x))
    output = output.substitute(_REDUNDANT_SPACE, "").substitute(_SPACE_AFTER_OPENING_QUOTE, "")
    for pattern, replacement in rules.output_fixes:
        output = output.substitute(re.compile(pattern), replacement)
    output = collapse_repetitions(output, source)
    if not _CONTENT.search(output.text):  # never drop a segment
        return output.replace([(0, len(output.text), source)])
    return _match_final_punctuation(output, source[-1])


def _clean_character(character: str, source: str) -> str:
    if character in PLACEHOLDERS:
        return character if character in source else ""
    is_visible = normalize(character) and character != "\ufffd"
    return character if is_visible else " " * character.isspace()


def _match_final_punctuation(output: MappedText, source_end: str) -> MappedText:
    """A model adds a period to a phrase or a clause, because its training data is sentences."""
    text, final_mark = output.text, source_end if source_end in ",;:" else ""
    if text[-1] == final_mark or not (final_mark or _CONTENT.match(source_end)):
        return output
    punctuation = None if _ABBREVIATION_END.search(text) else _FINAL_PUNCTUATION.search(text)
    start = punctuation.start() if punctuation else len(text)
    return output.replace([(start, len(text), final_mark)])
