"""`InlineText`: from tokens to units, and from their translations back to tokens."""

from collections.abc import Callable, Iterable
from itertools import groupby, pairwise

from mt_dist.documents.context import Context, Translations, render_fragment
from mt_dist.documents.segment import Segment, get_span_kind
from mt_dist.documents.tokens import (
    Node,
    Pair,
    Token,
    build_tree,
    flatten_tree,
    get_text,
    has_words,
    is_boundary,
    merge_text,
)
from mt_dist.text.units import SpanKind


class InlineText:
    """Adds one unit to `context` for each run of `tokens` between boundaries that has words.

    Whitespace and markup around a whole run are no part of its unit. With `split_labels`, adjacent
    elements that do not form a sentence, such as the links of a menu, are separate units.
    """

    def __init__(
        self, tokens: Iterable[Token], context: Context, split_labels: bool = False
    ) -> None:
        self._context, self._split_labels = context, split_labels
        self._pieces: list[Node | Segment] = []
        for is_copied, nodes in groupby(build_tree(merge_text(tokens)), is_boundary):
            if is_copied:
                self._pieces += nodes
            else:
                self._add_run(list(nodes))

    def get_tokens(self, translations: Translations) -> list[Token]:
        """The translated text, with each markup token once and within its original pair."""
        nodes: list[Node] = []
        for piece in self._pieces:
            nodes += piece.get_nodes(translations) if isinstance(piece, Segment) else [piece]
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
            self._pieces.append(Segment(nodes, self._context))
        self._pieces += suffix


def render_tokens(
    tokens: Iterable[Token], escape: Callable[[str], str], translations: Translations
) -> str:
    return "".join(
        escape(token) if isinstance(token, str) else render_fragment(token.source, translations)
        for token in tokens
    )


def _strip_nodes(nodes: list[Node]) -> tuple[list[Node], list[Node], list[Node]]:
    """Split off the whitespace and the hidden markup at both ends of a run that has words."""

    def is_visible(node: Node) -> bool:
        if isinstance(node, str):
            return not node.isspace()
        return has_words([node]) or get_span_kind(node) is not SpanKind.MARKUP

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
