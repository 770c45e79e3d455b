"""`Segment`: a tree of nodes as one `TextUnit`, and its translation as a tree again."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mt_dist.documents.context import CONTROL_CHARACTERS, Context, Translations
from mt_dist.documents.tokens import Markup, Node, Pair, Role, flatten_tree, has_words
from mt_dist.text.units import Span, SpanKind, TextUnit

# The text of a span that stands for a word. Its source is no part of the unit.
_WORD = "\ufffc"
_POSITIONAL_WORD = "%s"  # the pipeline looks for a translation that keeps these in order
_WHITESPACE = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")
_CONTROL_CHARACTER = re.compile(f"[{CONTROL_CHARACTERS}]")


class Segment:
    """A span's `id` is an index into `_span_nodes` and `_parent_ids`."""

    __slots__ = ("_index", "_is_ordered", "_nodes", "_parent_ids", "_span_nodes", "_unit")

    def __init__(self, nodes: list[Node], context: Context) -> None:
        self._nodes = nodes
        self._span_nodes: list[Markup | Pair] = []
        self._parent_ids: list[int | None] = []
        self._is_ordered = _count_positional(nodes) > 1
        self._unit = TextUnit.from_parts(self._create_parts(nodes, None))
        self._index = context.add_unit(self._unit)

    def get_nodes(self, translations: Translations) -> list[Node]:
        """Each span has its original parent, and positional markup has its original order."""
        translation = translations[self._index]
        if translation == self._unit:
            return self._nodes
        # The text and the span ids within each pair. None is the top level.
        children: defaultdict[int | None, list[str | int]] = defaultdict(list)
        stack: list[int | None] = [None]
        for part in translation.iter_parts():
            if isinstance(part, str):
                children[stack[-1]].append(_CONTROL_CHARACTER.sub(" ", part))
            elif part.id in stack:
                stack.remove(part.id)
            else:
                assert part.id is not None
                siblings = children[parent_id := self._parent_ids[part.id]]
                padding = " " if parent_id != stack[-1] and part.text else ""
                siblings += [padding, part.id] if siblings else [part.id, padding]
                if part.pair_id is not None:
                    stack.append(part.id)
        return list(self._build_nodes(children, None))

    def _build_nodes(
        self, children: dict[int | None, list[str | int]], parent_id: int | None
    ) -> Iterator[Node]:
        span_ids = [x for x in children[parent_id] if isinstance(x, int) and self._is_ordered]
        positional_ids = [x for x in span_ids if _count_positional([self._span_nodes[x]])]
        replacements = dict(zip(positional_ids, sorted(positional_ids), strict=True))
        for child in children[parent_id]:
            if isinstance(child, str):
                yield child
                continue
            node = self._span_nodes[span_id := replacements.get(child, child)]
            if isinstance(node, Pair) and has_words(node.children):
                node = Pair(node.opening, list(self._build_nodes(children, span_id)), node.closing)
            yield node

    def _create_parts(self, nodes: list[Node], parent_id: int | None) -> Iterator[str | Span]:
        for node in nodes:
            if isinstance(node, str):
                yield _WHITESPACE.sub(" ", node)
                continue
            span_id = len(self._span_nodes)
            self._span_nodes.append(node)
            self._parent_ids.append(parent_id)
            if isinstance(node, Pair) and has_words(node.children):
                yield (span := Span(0, 0, SpanKind.MARKUP, "", span_id, span_id))
                yield from self._create_parts(node.children, span_id)
                yield span
            elif (kind := get_span_kind(node)) is SpanKind.MARKUP:
                yield Span(0, 0, kind, "", id=span_id)
            elif self._is_ordered and _count_positional([node]):
                yield Span(0, 0, SpanKind.WORD, _POSITIONAL_WORD, id=span_id)
            else:
                yield Span(0, 0, kind, _WORD, id=span_id)


def get_span_kind(node: Node) -> SpanKind:
    """For markup, or for a pair without words, which is copied whole."""
    roles = {token.role for token in flatten_tree([node]) if isinstance(token, Markup)}
    if Role.WORD in roles:
        return SpanKind.WORD
    return SpanKind.NUMBER if Role.NUMBER in roles else SpanKind.MARKUP


def _count_positional(nodes: list[Node]) -> int:
    return sum(isinstance(x, Markup) and x.is_positional for x in flatten_tree(nodes))
