"""A translation during its restoration: a list of fragments for each word of the hypothesis."""

from dataclasses import dataclass
from typing import Self

from mt_dist.text.pipeline.substitution import Substitution
from mt_dist.text.units import Span

NO_SPACE_AFTER = "([«“‘„'’\"-–/#$€£+¿¡"  # a span follows these without a space
NO_SPACE_BEFORE = " .,;:!?)]»”"  # and precedes these without one


@dataclass(slots=True)
class Fragment:
    """A word, a mark or a span of a translation."""

    text: str
    has_space_before: bool = False
    word_index: int | None = None  # in `Hypothesis.words`, unless the model did not write it
    substitution: Substitution | None = None
    is_placed_by_attention: bool = False

    @classmethod
    def from_span(
        cls, item: Substitution, has_space_before: bool, is_placed_by_attention: bool = False
    ) -> Self:
        return cls(item.span.text, has_space_before, None, item, is_placed_by_attention)


# One list for each word, so that word indices stay valid, and one for insertions at the end.
type Slots = list[list[Fragment]]


def list_parts(fragments: list[Fragment]) -> list[str | Span]:
    parts: list[str | Span] = []
    for fragment in fragments:
        parts.append(" " * fragment.has_space_before)
        parts += fragment.substitution.span.parts if fragment.substitution else [fragment.text]
    return parts
