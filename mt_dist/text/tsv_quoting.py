"""Whether the quotes of a TSV file are text, as in most corpora, or a spreadsheet's syntax."""

import re
from collections import Counter
from collections.abc import Iterable

# A whole cell in quotes. One with both a tab and a line break may be several rows instead.
_QUOTED_CELL = re.compile(
    r'"(?<![^\t\n]")(?:(?:[^"\n]|"")*+"|(?:[^"\t]|"")*+")(?![^\t\n])',
)
_NEEDS_QUOTES = re.compile('["\t\n]')
# Each of these matches at most once in a cell.
_UNQUOTED_PATTERNS = {
    "unquoted": re.compile(r"[^\t\n\d][^\t\n]*"),
    "unquoted_with_comma": re.compile(r",[^\t\n]*"),
    "unquoted_with_quote": re.compile(r'"[^\t\n]*'),
}


def has_quoting_convention(blocks: Iterable[list[str]]) -> bool:
    """Decide by the majority of the whole file, so that the order of the rows does not matter."""
    counts: Counter[str] = Counter()
    for lines in blocks:
        text = "\n".join(lines)
        for cell in _QUOTED_CELL.findall(text):
            needs_quotes = _NEEDS_QUOTES.search(cell[1:-1])
            counts["required" if needs_quotes else "comma" if "," in cell else "redundant"] += 1
        unquoted_text = _QUOTED_CELL.sub("", text)
        counts.update(
            {name: len(x.findall(unquoted_text)) for name, x in _UNQUOTED_PATTERNS.items()}
        )

    quotes_all = counts["required"] + counts["comma"] + counts["redundant"] > counts["unquoted"]
    violations = counts["unquoted_with_quote"] + counts["redundant"]
    quotes_like_excel = (
        counts["required"] + counts["comma"] > violations + counts["unquoted_with_comma"]
    )
    quotes_like_pandas = counts["required"] > violations + counts["comma"]
    return quotes_all or quotes_like_excel or quotes_like_pandas


def unquote_cell(cell: str, is_literal_by_default: bool = True) -> str:
    """Without a convention, only a doubled quote inside shows that a sentence was quoted."""
    may_be_quoted = '""' in cell[1:-1] or not is_literal_by_default
    return cell[1:-1].replace('""', '"') if may_be_quoted and _QUOTED_CELL.fullmatch(cell) else cell
