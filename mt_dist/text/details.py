"""The result of `Translator.translate_detailed`.

A range is [start, end) in code points: a `source` in the input line, a `target` in `text`.
"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

type WarningKind = Literal[
    "dropped_content", "untranslated_word", "span_placed_by_attention", "copied_target_language"
]


@dataclass(frozen=True)
class AlignmentLink:
    source: tuple[int, int]
    target: tuple[int, int]


@dataclass(frozen=True)
class WordConfidence:
    target: tuple[int, int]
    confidence: float  # the model's probability of the word, or 1 for a copy


@dataclass(frozen=True)
class TranslationWarning:
    kind: WarningKind
    message: str
    source: tuple[int, int] | None
    target: tuple[int, int] | None


@dataclass(frozen=True)
class DetailedTranslation:
    text: str
    alignment: list[AlignmentLink]  # one link for each word of `text`, in order
    confidence: float  # from 0 to 1: an estimate of chrF / 100
    word_confidences: list[WordConfidence]  # one for each word of `text`, in order
    warnings: list[TranslationWarning]

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, as `translate --details` writes it."""
        return asdict(self)
