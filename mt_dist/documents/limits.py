"""The limits on a document, which docs/documents.md states."""

MAX_TEXT_BYTES = 50_000_000  # of a text format, or of the unpacked XML of a DOCX file
MAX_ARCHIVE_BYTES = 500_000_000  # of a DOCX file, packed or unpacked
MAX_DEPTH = 200  # of XML elements and JSON values
MAX_INLINE_DEPTH = 32  # of ICU arguments, and of the inline tags within one unit
