"""Replacements for `Translator.translate_units`, to test document formats without a model."""

import random

from helpers import INPUTS

from mt_dist.documents import parse_document, translate_document
from mt_dist.text.units import TextUnit

DOCUMENTS = INPUTS / "documents"
LANGUAGES = "fr", "en"
# The syntax of every format, and characters that some cannot represent.
FRAGMENTS = [
    *"!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~ \t\n\r\0\x0b\x85\xa0\u2028\ud800\uffffé東😀",
    *("word", "a", "s", "1", "1.", "2)", " ", "  ", "    ", "\n\n", "**", "__", "~~", "```", "---"),
    *("===", "<b>", "</p>", "</title>", "<!--", "-->", "]]>", "<img src=x onerror=y>", "&amp;"),
    *("&#60;", "[foo]", "[^1]", "[ ] ", "](x)", "![", "<http://a.b>", "%s", "%d", "%(x)s", "%%"),
    *("{0}", "{{", "'{", "''", "{n, plural, other {", "$x", "{\\an8}", '\nmsgid "', "\\n"),
    "\n00:00:01,000 --> 00:00:02,000\n",
]


def map_text(function):
    """A translator that applies `function` to the text between spans."""

    def translate_units(units):
        return [
            TextUnit.from_parts(function(x) if isinstance(x, str) else x for x in unit.iter_parts())
            for unit in units
        ]

    return translate_units


def create_random_translator(seed):
    """Writes random syntax, reorders sibling pairs, and moves standalone spans anywhere."""
    rng = random.Random(seed)

    def generate_text():
        return "".join(rng.choices(FRAGMENTS, k=rng.choice([0, 1, 1, 2, 5])))

    def translate_unit(unit):
        stack = [[]]  # the sibling groups of each open pair
        open_ids = []
        for span in (span for span in unit.spans if span.pair_id is not None):
            if open_ids[-1:] == [span.pair_id]:
                open_ids.pop()
                children = flatten_shuffled(stack.pop())
                stack[-1].append([span, *children, span])
            else:
                open_ids.append(span.pair_id)
                stack.append([])
        spans = flatten_shuffled(stack.pop())
        for span in (span for span in unit.spans if span.pair_id is None):
            spans.insert(rng.randint(0, len(spans)), span)
        parts = [part for span in spans for part in (generate_text(), span)]
        return TextUnit.from_parts([*parts, generate_text()])

    def flatten_shuffled(groups):
        return [span for group in rng.sample(groups, len(groups)) for span in group]

    return lambda units: list(map(translate_unit, units))


def translate(content, format_name, translate_units=None, languages=LANGUAGES):
    """By default, the translation is the source in upper case."""
    return translate_document(
        content, format_name, languages, translate_units or map_text(str.upper)
    )


def translate_as(content, format_name, *texts):
    """The output if the units, which have no spans, translate as `texts`."""
    return parse_document(content, format_name, LANGUAGES).render(list(map(TextUnit, texts)))


def get_unit_texts(content, format_name):
    """A span that stands for a word is `_`."""
    units = parse_document(content, format_name, LANGUAGES).units
    return [unit.text.replace("\ufffc", "_").replace("%s", "_") for unit in units]


def read_sample(name):
    return (DOCUMENTS / name).read_bytes().decode()
