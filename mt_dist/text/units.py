"""`TextUnit`: the interface between a format, which parses markup, and the text pipeline.

`Translator.translate_units` returns one unit for each input unit, with these guarantees:

- `text` is the translation, unescaped. A format escapes what lies outside the spans.
- `spans` holds each input span exactly once, and no other. Only `start` and `end` differ, and
  `text[span.start : span.end] == span.text`. They are in output order, and `id` identifies them.
- The two spans of a pair keep their order and their enclosing pair. No span crosses a `BLOCK`.
- The text outside the spans is never parsed as markup: `<b>` and `&amp;` there are literal text.
  The URLs, numbers, glossary terms and format placeholders (`%s`, `{name}`) that the pipeline
  protects in it are plain text in the result. Positional placeholders keep their order.
- Leading and trailing whitespace is copied. A tab or a line break is copied and ends a segment, so
  a format replaces a soft line break by a space.
"""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple, Self


class SpanKind(Enum):
    """The values are the control codes that replace the spans in masked text."""

    WORD = "\x01"  # a constituent of the sentence, such as inline code: the model gets a substitute
    NUMBER = "\x02"  # the same, with a number as the substitute
    MARKUP = "\x03"  # hidden from the model and positioned by alignment, such as <b> or an image
    BLOCK = "\x04"  # markup that ends a segment, such as <br>


class Span(NamedTuple):
    """A character range that is not translated. It may be empty."""

    start: int
    end: int
    kind: SpanKind
    text: str  # replaces the range in the output, verbatim
    pair_id: int | None = None  # shared by two MARKUP or BLOCK spans, of which the first opens
    id: int | None = None  # for the caller, such as an index into its nodes


class TextUnit(NamedTuple):
    """A paragraph, cell or message. `spans` are disjoint and in order, and pairs are nested."""

    text: str
    spans: tuple[Span, ...] = ()

    @classmethod
    def from_parts(cls, parts: Iterable[str | Span]) -> Self:
        """Concatenate prose and the `text` of spans, whose `start` and `end` are recomputed."""
        texts, spans, offset = [], [], 0
        for part in parts:
            text = part if isinstance(part, str) else part.text
            if isinstance(part, Span):
                spans.append(part._replace(start=offset, end=offset + len(text)))
            texts.append(text)
            offset += len(text)
        return cls("".join(texts), tuple(spans))

    def iter_parts(self) -> Iterator[str | Span]:
        """The spans and the non-empty prose between them, in order."""
        offset = 0
        for span in self.spans:
            if offset < span.start:
                yield self.text[offset : span.start]
            yield span
            offset = span.end
        if offset < len(self.text):
            yield self.text[offset:]
