"""What every adapter uses: the list of units, errors with a line, and edits of the source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mt_dist.documents.limits import MAX_TEXT_BYTES
from mt_dist.errors import InputError
from mt_dist.text.lines import MAX_LINE_CHARACTERS
from mt_dist.text.units import TextUnit

# For a character class: line breaks, and the characters that XML or UTF-8 cannot represent.
CONTROL_CHARACTERS = r"\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff"

type Translations = Sequence[TextUnit]  # one for each unit of the document
type Renderer = Callable[[Translations], str]
type Fragment = str | Renderer  # escaped output, which may depend on the translations


class DocumentError(InputError):
    """A document is malformed or exceeds a limit."""


@dataclass
class Context:
    """The parameters of one document, and the units that its adapter has extracted."""

    name: str
    languages: tuple[str, str] | None  # the source and target codes
    max_bytes: int = MAX_TEXT_BYTES
    units: list[TextUnit] = field(default_factory=list)

    def add_unit(self, unit: TextUnit) -> int:
        """Returns the index of the unit's translation."""
        if len(unit.text) > MAX_LINE_CHARACTERS:
            raise self.create_error(
                f"the paragraph that starts with {unit.text[:30]!r} is longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters"
            )
        self.units.append(unit)
        return len(self.units) - 1

    def create_error(self, message: str, line: int | None = None) -> DocumentError:
        location = self.name if line is None else f"{self.name}, line {line}"
        return DocumentError(f"{location}: {message}")

    def check_size(self, byte_count: int, limit: int) -> None:
        if byte_count > limit:
            raise self.create_error(f"larger than the limit of {limit:,} bytes")


class Editor:
    """A `Renderer` that copies `source[start:end]`, except for the ranges that were replaced.

    `source` is UTF-8 bytes for a parser that reports byte offsets.
    """

    def __init__(
        self, source: str | bytes, context: Context, start: int = 0, end: int | None = None
    ) -> None:
        self._source, self._units, self._start, self._end = source, context.units, start, end
        self._edits: list[tuple[int, int, Fragment, slice | None]] = []

    def replace(self, start: int, end: int, fragment: Fragment) -> None:
        self._edits.append((start, end, fragment, None))

    def replace_if_translated(
        self, start: int, end: int, fragment: Fragment, first_unit: int
    ) -> None:
        """The range keeps its bytes if no translation changes the units since `first_unit`."""
        if first_unit < len(self._units):
            self._edits.append((start, end, fragment, slice(first_unit, len(self._units))))

    def __call__(self, translations: Translations) -> str:
        parts, offset = [], self._start
        for start, end, fragment, indices in sorted(self._edits, key=lambda edit: edit[0]):
            if indices is None or list(translations[indices]) != self._units[indices]:
                parts += [self._copy(offset, start), render_fragment(fragment, translations)]
                offset = end
        return "".join([*parts, self._copy(offset, self._end)])

    def _copy(self, start: int, end: int | None) -> str:
        text = self._source[start:end]
        return text if isinstance(text, str) else text.decode()


def render_fragment(fragment: Fragment, translations: Translations) -> str:
    return fragment if isinstance(fragment, str) else fragment(translations)


def join_fragments(*fragments: Fragment) -> Renderer:
    return lambda translations: "".join(render_fragment(x, translations) for x in fragments)


def get_line_number(source: str | bytes, offset: int) -> int:
    if isinstance(source, str):
        return source.count("\n", 0, offset) + 1
    return source.count(b"\n", 0, offset) + 1
