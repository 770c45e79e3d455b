"""Inline content in a form that is independent of the format: text, markup, and a tree of pairs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from mt_dist.documents.context import Fragment
from mt_dist.documents.limits import MAX_INLINE_DEPTH


class Role(Enum):
    OPEN = auto()  # the start of an inline element, such as <b>
    CLOSE = auto()
    WORD = auto()  # a constituent of the sentence that is copied, such as inline code
    NUMBER = auto()  # the same for a number, such as %d
    MARK = auto()  # hidden from the model, such as an image or a footnote mark
    BOUNDARY = auto()  # ends a unit, such as <br>


@dataclass(eq=False, slots=True)
class Markup:
    role: Role
    source: Fragment
    tag: str = ""  # the element's name, such as `a` for a link in any format
    opening: "Markup | None" = None  # of a CLOSE
    is_positional: bool = False  # keeps its order among the positional markup of a unit


type Token = str | Markup  # a str is unescaped text


@dataclass(eq=False, slots=True)
class Pair:
    opening: Markup
    children: "list[Node]"
    closing: Markup


type Node = Token | Pair


class TagMatcher:
    """Pairs each end tag with the last open start tag of the same name."""

    def __init__(self) -> None:
        self._open_tags: defaultdict[str, list[Markup]] = defaultdict(list)

    def open_tag(self, name: str, source: Fragment) -> Markup:
        self._open_tags[name].append(opening := Markup(Role.OPEN, source, name))
        return opening

    def close_tag(self, name: str, source: Fragment) -> Markup:
        stack = self._open_tags[name]
        return Markup(Role.CLOSE, source, name, stack.pop() if stack else None)

    def get_unclosed_tags(self) -> list[Markup]:
        return [opening for stack in self._open_tags.values() for opening in stack]


def build_tree(tokens: Iterable[Token]) -> list[Node]:
    """Nest the pairs that contain no boundary. Any other OPEN or CLOSE stays at the top level."""
    nodes: list[Node] = []
    stack: list[tuple[Markup, int]] = []  # each opening with its index in `nodes`
    for token in tokens:
        if isinstance(token, str) or token.role in (Role.WORD, Role.NUMBER, Role.MARK):
            nodes.append(token)
        elif token.role is Role.OPEN and len(stack) < MAX_INLINE_DEPTH:
            stack.append((token, len(nodes)))
            nodes.append(token)
        elif stack and token.opening is stack[-1][0]:
            opening, index = stack.pop()
            nodes[index:] = [Pair(opening, nodes[index + 1 :], token)]
        else:
            stack.clear()
            nodes.append(token)
    return nodes


def flatten_tree(nodes: Iterable[Node]) -> Iterator[Token]:
    for node in nodes:
        if isinstance(node, Pair):
            yield node.opening
            yield from flatten_tree(node.children)
            yield node.closing
        else:
            yield node


def is_boundary(node: Node) -> bool:
    """For a top-level node of `build_tree`."""
    return isinstance(node, Markup) and node.role in (Role.OPEN, Role.CLOSE, Role.BOUNDARY)


def get_text(nodes: Iterable[Node]) -> str:
    return "".join(token for token in flatten_tree(nodes) if isinstance(token, str))


def has_words(nodes: Iterable[Node]) -> bool:
    return any(isinstance(x, str) and any(map(str.isalnum, x)) for x in flatten_tree(nodes))


def merge_text[Item](items: Iterable[Item | str]) -> list[Item | str]:
    """Concatenate adjacent strings, and drop empty ones."""
    merged: list[Item | str] = []
    for is_text, group in groupby(filter(None, items), lambda item: isinstance(item, str)):
        run = list(group)
        merged += ["".join(map(str, run))] if is_text else run
    return merged
