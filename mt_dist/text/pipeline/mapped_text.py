"""Edited text that can map its character ranges back to the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

type Range = tuple[int, int]  # start and end, in characters
type Edit = tuple[int, int, str]  # a range and its replacement


class MappedText:
    """Immutable. An edit only records itself, because few ranges are ever mapped."""

    __slots__ = ("_edits", "_offset", "_parent", "text")

    def __init__(self, text: str, parent: "MappedText | None" = None, offset: int = 0) -> None:
        self.text, self._parent, self._offset = text, parent, offset
        self._edits: list[tuple[int, int, int, int]] = []  # a range here, and in the parent

    def slice(self, start: int, end: int) -> "MappedText":
        return MappedText(self.text[start:end], self, start)

    def replace(self, edits: Iterable[Edit]) -> "MappedText":
        """`edits` are disjoint and in order."""
        result, parts, offset, length = MappedText("", self), [], 0, 0
        for start, end, replacement in edits:
            length += start - offset
            result._edits.append((length, length + len(replacement), start, end))
            parts += [self.text[offset:start], replacement]
            offset, length = end, length + len(replacement)
        if not parts:
            return self
        result.text = "".join(parts) + self.text[offset:]
        return result

    def substitute(self, pattern: Any, replacement: str | Callable[[str], str]) -> "MappedText":
        """Replace each match of a compiled `pattern` by a literal, or by a function of its text."""
        if not pattern.search(self.text):
            return self
        function = (lambda _: replacement) if isinstance(replacement, str) else replacement
        outputs = ((match, function(match[0])) for match in pattern.finditer(self.text))
        return self.replace((x.start(), x.end(), text) for x, text in outputs if text != x[0])

    def get_original_range(self, start: int, end: int) -> Range:
        """A range that overlaps a replacement grows to include all that it replaced."""
        if self._parent is None:
            return start, end
        if index := bisect_right(self._edits, start, key=itemgetter(0)):
            _, new_end, old_start, old_end = self._edits[index - 1]
            start = old_start if start < new_end else old_end + start - new_end
        if index := bisect_left(self._edits, end, key=itemgetter(0)):
            _, new_end, _, old_end = self._edits[index - 1]
            end = old_end + max(0, end - new_end)
        return self._parent.get_original_range(start + self._offset, max(start, end) + self._offset)
