"""Text normalization, shared by training and translation."""

import re
import unicodedata

# Zero-width joiners and non-joiners stay: they spell words in Persian and build emoji.
INVISIBLE_CHARACTER = re.compile(
    "["
    "\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f"  # control codes that are not whitespace
    "\u00ad\u180e\u200b\u2060-\u2064\ufeff"  # soft hyphen, zero-width spaces, BOM
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # writing-direction marks
    "\ud800-\udfff"  # lone surrogates, which UTF-8 cannot hold
    "]"
)


def normalize(text: str) -> str:
    """NFC, each run of whitespace as one space, and no invisible marks."""
    # Fast path: most lines need no substitution, and these two tests cost less than it.
    if not text.isprintable() or "  " in text:
        text = " ".join(INVISIBLE_CHARACTER.sub("", text).split())
    return unicodedata.normalize("NFC", text.strip())
