"""The noise filter's tokens: lowercased word prefixes, which need no trained tokenizer.

All operations are on arrays of code points, which is several times faster than a regex.
"""

import sys
from collections.abc import Sequence
from functools import cache
from unicodedata import ucd_3_2_0  # frozen, so that a stem does not depend on the Python version

import numpy as np

from mt_dist.data.dataset import TokenizedColumn

HASH_BITS = 20
HASH_COUNT = 1 << HASH_BITS
MAX_STEM_LENGTH = 5  # characters
_SPACE, _SYMBOL, _LETTER, _KATAKANA, _HANGUL, _UNSPACED = range(6)  # character classes
_STEM_LENGTHS = np.uint8([0, 1, MAX_STEM_LENGTH, 4, 2, 3])  # by class
_CLASS_RANGES = [
    (0x0E00, 0x0EFF, _UNSPACED),  # Thai and Lao
    (0x1000, 0x109F, _UNSPACED),  # Myanmar
    (0x1780, 0x17FF, _UNSPACED),  # Khmer
    (0x3040, 0x309F, _SYMBOL),  # hiragana
    (0x30A1, 0x30FA, _KATAKANA),
    (0x30FC, 0x30FF, _KATAKANA),
    (0x3400, 0x9FFF, _SYMBOL),  # Han
    (0xAC00, 0xD7AF, _HANGUL),
    (0x20000, 0x3FFFF, _SYMBOL),  # Han
]
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)


def hash_stems(texts: Sequence[str]) -> TokenizedColumn:
    """Split normalized texts into stems. A stem's token id is its hash, below HASH_COUNT.

    A stem is the start of a word, one symbol or ideograph, or, in a script without spaces, the
    character trigram at each position.
    """
    text = "\n".join([*texts, " " * MAX_STEM_LENGTH])
    code_points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    class_table, lowercase_table = _build_character_tables()
    classes = class_table.take(code_points)
    is_start = (classes == _SYMBOL) | (classes == _UNSPACED)
    is_start[0] = True
    is_start[1:] |= classes[1:] != classes[:-1]
    starts = np.flatnonzero(is_start & (classes != _SPACE))

    start_classes = classes[starts]
    max_lengths = _STEM_LENGTHS.take(start_classes)
    hashes, is_inside = np.zeros(len(starts), np.uint32), np.ones(len(starts), bool)
    for offset in range(MAX_STEM_LENGTH):
        is_inside &= (classes[offset:][starts] == start_classes) & (offset < max_lengths)
        hashes += lowercase_table.take(code_points[offset:][starts]) * is_inside
        hashes *= _HASH_MULTIPLIER
    ends = starts.searchsorted(np.flatnonzero(code_points == ord("\n")))
    return TokenizedColumn(hashes >> (32 - HASH_BITS), np.diff(ends, prepend=0) + 1)


@cache
def _build_character_tables() -> tuple[np.ndarray, np.ndarray]:
    """The class and the lowercase form of each code point."""
    classes = np.full(sys.maxunicode + 1, _LETTER, np.uint8)
    lowercase = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    for code_point in range(0x10000):
        category = ucd_3_2_0.category(character := chr(code_point))
        if category[0] in "PS":
            classes[code_point] = _SYMBOL
        elif category == "Lu":
            lowercase[code_point] = ord(character.lower()[0])
    for first, last, character_class in _CLASS_RANGES:
        classes[first : last + 1] = character_class
    classes[[ord(" "), ord("\n")]] = _SPACE
    return classes, lowercase
