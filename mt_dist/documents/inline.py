"""`InlineText`: from tokens to units, and from their translations back to tokens."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise

from mt_dist.documents.context import (
    CONTROL_CHARACTERS,
    SPAN_CHARACTER,
    Context,
    Translations,
    render_fragment,
)
from mt_dist.documents.tokens import (
    Markup,
    Node,
    Pair,
    Role,
    Token,
    build_tree,
    flatten_tree,
    get_text,
    has_words,
    is_boundary,
    merge_text,
)
from mt_dist.text.units import Span, SpanKind, TextUnit

_WHITESPACE = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")
_CONTROL_CHARACTER = re.compile(f"[{CONTROL_CHARACTERS}]")


class InlineText:
    """Adds one unit to `context` for each run of `tokens` between boundaries that has words.

    Whitespace and markup around a whole run are no part of its unit. With `split_labels`, adjacent
    elements that do not form a sentence, such as the links of a menu, are separate units.
    """

    def __init__(
        self, tokens: Iterable[Token], context: Context, split_labels: bool = False
    ) -> None:
        self._context, self._split_labels = context, split_labels
        self._pieces: list[Node | _Segment] = []
        for is_copied, nodes in groupby(build_tree(merge_text(tokens)), is_boundary):
            if is_copied:
                self._pieces += nodes
            else:
                self._add_run(list(nodes))

    def get_tokens(self, translations: Translations) -> list[Token]:
        """The translated text, with each markup token once and within its original pair."""
        nodes: list[Node] = []
        for piece in self._pieces:
            nodes += piece.get_nodes(translations) if isinstance(piece, _Segment) else [piece]
        return merge_text(flatten_tree(nodes))

    def render(self, escape: Callable[[str], str], translations: Translations) -> str:
        return render_tokens(self.get_tokens(translations), escape, translations)

    def _add_run(self, nodes: list[Node]) -> None:
        if not has_words(nodes):
            self._pieces += nodes
            return
        prefix, nodes, suffix = _strip_nodes(nodes)
        self._pieces += prefix
        if len(nodes) == 1 and isinstance(pair := nodes[0], Pair):
            self._pieces.append(pair.opening)
            self._add_run(pair.children)
            self._pieces.append(pair.closing)
        elif self._split_labels and (indices := _find_label_boundaries(nodes)):
            for start, end in pairwise([0, *indices, len(nodes)]):
                self._add_run(nodes[start:end])
        else:
            self._pieces.append(_Segment(nodes, self._context))
        self._pieces += suffix


def render_tokens(
    tokens: Iterable[Token], escape: Callable[[str], str], translations: Translations
) -> str:
    return "".join(
        escape(token) if isinstance(token, str) else render_fragment(token.source, translations)
        for token in tokens
    )


class _Segment:
    """The nodes of one unit. A span's `id` is an index into `_span_nodes` and `_parent_ids`."""

    __slots__ = ("_index", "_nodes", "_parent_ids", "_span_nodes", "_unit")

    def __init__(self, nodes: list[Node], context: Context) -> None:
        self._nodes = nodes
        self._span_nodes: list[Markup | Pair] = []
        self._parent_ids: list[int | None] = []
        self._unit = TextUnit.from_parts(self._create_parts(nodes, None))
        self._index = context.add_unit(self._unit)

    def get_nodes(self, translations: Translations) -> list[Node]:
        translation = translations[self._index]
        if translation == self._unit:
            return self._nodes

        children: dict[int | None, list[Node]] = {None: []}
        children |= {span.id: [] for span in self._unit.spans}
        positional_ids = (
            index for index, node in enumerate(self._span_nodes) if _is_positional(node)
        )
        stack: list[int | None] = [None]
        for part in translation.iter_parts():
            if isinstance(part, str):
                children[stack[-1]].append(_CONTROL_CHARACTER.sub(" ", part))
            elif part.id in stack:
                stack.remove(part.id)
            else:
                assert part.id is not None
                is_positional = _is_positional(self._span_nodes[part.id])
                span_id = next(positional_ids) if is_positional else part.id
                node, parent_id = self._span_nodes[span_id], self._parent_ids[span_id]
                # A span that the translation moved to another pair returns to its own.
                padding = [" "] if parent_id != stack[-1] and part.text else []
                if part.pair_id is not None and isinstance(node, Pair):
                    node = Pair(node.opening, children[span_id], node.closing)
                    stack.append(span_id)
                siblings = children[parent_id]
                siblings += [*padding, node] if siblings else [node, *padding]
        return children[None]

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
            else:
                kind = _get_span_kind(node)
                yield Span(
                    0, 0, kind, "" if kind is SpanKind.MARKUP else SPAN_CHARACTER, id=span_id
                )


def _is_positional(node: Node) -> bool:
    return any(isinstance(x, Markup) and x.is_positional for x in flatten_tree([node]))


def _get_span_kind(node: Node) -> SpanKind:
    """For markup, or for a pair without words, which is copied whole."""
    roles = {token.role for token in flatten_tree([node]) if isinstance(token, Markup)}
    if Role.WORD in roles:
        return SpanKind.WORD
    return SpanKind.NUMBER if Role.NUMBER in roles else SpanKind.MARKUP


def _strip_nodes(nodes: list[Node]) -> tuple[list[Node], list[Node], list[Node]]:
    """Split off the whitespace and the hidden markup at both ends of a run that has words."""

    def is_visible(node: Node) -> bool:
        if isinstance(node, str):
            return not node.isspace()
        return has_words([node]) or _get_span_kind(node) is not SpanKind.MARKUP

    indices = [index for index, node in enumerate(nodes) if is_visible(node)]
    start, end = indices[0], indices[-1] + 1
    prefix, nodes, suffix = nodes[:start], nodes[start:end], nodes[end:]
    if isinstance(text := nodes[0], str):
        nodes[0] = stripped = text.lstrip()
        prefix.append(text[: len(text) - len(stripped)])
    if isinstance(text := nodes[-1], str):
        nodes[-1] = stripped = text.rstrip()
        suffix.insert(0, text[len(stripped) :])
    return prefix, nodes, suffix


def _find_label_boundaries(nodes: list[Node]) -> list[int]:
    """The indices before and after the gaps between elements that are separate labels.

    Two elements are separate if both are links or the second starts with a capital, provided that
    they touch or that the run has no words outside its elements.
    """
    pairs = [(i, node) for i, node in enumerate(nodes) if isinstance(node, Pair)]
    pairs = [(index, pair) for index, pair in pairs if has_words(pair.children)]
    is_list = not has_words(node for node in nodes if isinstance(node, str))
    indices = []
    for (first_index, first), (second_index, second) in pairwise(pairs):
        before, after = get_text(first.children), get_text(second.children)
        is_touching = second_index == first_index + 1 and before[-1].islower() and after[0] != " "
        are_links = first.opening.tag == second.opening.tag == "a"
        if (is_list or is_touching) and (are_links or after.lstrip()[0].isupper()):
            indices += [first_index + 1, second_index]
    return indices
