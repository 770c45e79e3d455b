"""Document formats. An adapter parses a file into text units, and renders their translations."""

from mt_dist.documents.context import DocumentError
from mt_dist.documents.formats import (
    FORMATS,
    SUFFIXES,
    Document,
    detect_format,
    parse_document,
    translate_document,
)

__all__ = [
    "FORMATS",
    "SUFFIXES",
    "Document",
    "DocumentError",
    "detect_format",
    "parse_document",
    "translate_document",
]
