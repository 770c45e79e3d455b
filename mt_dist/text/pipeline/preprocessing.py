"""From a unit to the plain sentences that a model was trained on.

For example, with W, N and M for the masks of `SpanKind.WORD`, `NUMBER` and `MARKUP`:

    unit          - Voir <b>a.pdf</b> ici. (Il reste 1,5-2,5 %.)
    masked text   - Voir MWM ici. (Il reste N %.)         no period of a span can end a sentence
    sentences     - Voir MWM ici.  |  (Il reste N %.)
    copies        "- "  |  " ("  |  ")"                   the frames, which the model never sees
    segments      Voir 36 ici.  |  Il reste 35 %.         a substitute for W and N, nothing for M

Each segment is then truecased and encoded. `restoration` restores its spans and its case.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from mt_dist.text.glossary import Glossary, add_terms
from mt_dist.text.language_rules import load_language_rules
from mt_dist.text.pipeline.casing import CaseStyle, Truecaser
from mt_dist.text.pipeline.character_normalizer import CharacterNormalizer
from mt_dist.text.pipeline.framing import find_end_of_direct_speech, find_frame, split_at_separators
from mt_dist.text.pipeline.language_detection import TargetLanguageDetector
from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.masking import MASK, MaskedText, ProtectedSpan, mask_unit
from mt_dist.text.pipeline.plain_lines import parse_line
from mt_dist.text.pipeline.quotations import count_quotation_marks, mask_quotation_marks
from mt_dist.text.pipeline.segmentation import split_long_sentence
from mt_dist.text.pipeline.sentences import split_sentences
from mt_dist.text.pipeline.spans import SpanFinder, merge_adjacent_spans
from mt_dist.text.pipeline.substitution import Substituter, Substitution
from mt_dist.text.pipeline.vocabulary_statistics import VocabularyStatistics
from mt_dist.text.tokenizer import Tokenizers
from mt_dist.text.units import SpanKind, TextUnit

CLOSING_MARKS_ID = "closing marks"  # the `pair_id` of the span for `Frame.closing_marks`

_LETTER = re.compile(r"[^\W\d_]")
_AFTER_OPENING_BRACKET = re.compile(r"(?<=[(\[])(?=[^\W\d_])")


class Copy(NamedTuple):
    """A part of a unit that is not translated."""

    source: MaskedText
    is_verbatim: bool = False  # its numbers are not localized, and no glossary applies
    is_target_language: bool = False


@dataclass(slots=True)
class Segment:
    """One input of the model, and all that restores its translation."""

    source: MaskedText
    mapped: MappedText  # as long as `text`, and maps its ranges to the input
    text: str
    ids: list[int]
    substitutions: list[Substitution]
    style: CaseStyle
    emphasis_offsets: list[int]


type Part = Copy | Segment
_SPACE = Copy(MaskedText(MappedText(" ")))


class Preprocessor:
    def __init__(
        self,
        tokenizers: Tokenizers,
        max_length: int,
        languages: tuple[str, str],
        has_placeholders: bool = False,
    ) -> None:
        self._tokenizer, self._max_length = tokenizers.source, max_length
        self.source_rules, self.target_rules = map(load_language_rules, languages)
        rules = self.source_rules, self.target_rules
        self.vocabulary = VocabularyStatistics(tokenizers)
        self._normalizer = CharacterNormalizer(self.vocabulary, self.source_rules)
        self._span_finder = SpanFinder(self.vocabulary, self._normalizer.pattern, *rules)
        self._detector = TargetLanguageDetector(*rules)
        self._substituter = Substituter(self.vocabulary, self.source_rules, has_placeholders)
        self._truecaser = Truecaser(self.vocabulary, self.source_rules)

    def split_line(self, line: str, glossaries: Sequence[Glossary] = ()) -> list[Part]:
        """A line without letters, such as a subtitle's timestamp, is copied."""
        masked = mask_unit(*parse_line(line))
        return self._split_masked(masked, glossaries) if _LETTER.search(line) else [Copy(masked)]

    def split_unit(self, unit: TextUnit, glossaries: Sequence[Glossary] = ()) -> list[Part]:
        """Parts whose outputs concatenate to the translation."""
        return self._split_masked(mask_unit(unit), glossaries)

    def split_at_offsets(self, masked: MaskedText, offsets: Iterable[int]) -> list[Part]:
        """Treat the text between each two of the sorted `offsets` as a sentence."""
        bounds = pairwise([0, *offsets, len(masked.text)])
        return [x for start, end in bounds for x in self._split_sentence(masked.slice(start, end))]

    def _split_masked(self, masked: MaskedText, glossaries: Sequence[Glossary]) -> list[Part]:
        spans = self._span_finder.find_spans(masked)
        if glossaries:
            spans = add_terms(glossaries, masked, spans)
        masked = masked.replace(merge_adjacent_spans(masked.text, spans))

        sentences = list(self._find_sentences(masked.text))
        is_target_language = self._detector.detect([masked.text[a:b] for a, b in sentences])
        parts: list[Part] = []
        offset, is_verbatim = 0, any(is_target_language) and all(is_target_language)
        for (start, end), is_copied in zip(sentences, is_target_language, strict=True):
            if offset < start:
                parts.append(Copy(masked.slice(offset, start), is_verbatim))
            elif start > 0 and not is_copied and _lacks_space(masked.text, start):
                parts.append(_SPACE)
            sentence, offset = masked.slice(start, end), end
            parts += [Copy(sentence, True, True)] if is_copied else self._split_sentence(sentence)
        if offset < len(masked.text):
            parts.append(Copy(masked.slice(offset, len(masked.text)), is_verbatim))
        return parts

    def _find_sentences(self, text: str) -> Iterator[tuple[int, int]]:
        for start, end in split_at_separators(text):
            for sentence in split_sentences(text[start:end], self.source_rules):
                middle = find_end_of_direct_speech(sentence) or 0
                for part in sentence[:middle], sentence[middle:]:
                    if _LETTER.search(part):
                        yield start + part.startswith(" "), start + len(part)
                    start += len(part)

    def _split_sentence(self, sentence: MaskedText) -> list[Part]:
        sentence = self._normalizer.attach_elisions(sentence)
        start, end, closing_marks = find_frame(sentence, self.source_rules)
        if not _LETTER.search(sentence.text, start, end):
            return [Copy(sentence)]
        body = sentence.slice(start, end)
        if closing_marks:
            marks = tuple(sentence.slice(*closing_marks).unmask())
            span = ProtectedSpan(SpanKind.MARKUP, marks, pair_id=CLOSING_MARKS_ID)
            body = body.replace([(closing_marks[0] - start, closing_marks[1] - start, span)])
        parts = self._split_body(body)
        if start > 0:
            parts.insert(0, Copy(sentence.slice(0, start)))
        if end < len(sentence.text):
            parts.append(Copy(sentence.slice(end, len(sentence.text))))
        return parts

    def _split_body(self, body: MaskedText) -> list[Part]:
        # Substitution is not linear in the number of spans, and quotation marks become spans.
        if len(body.spans) + count_quotation_marks(body.text) <= self._max_length:
            segment = self._build_segment(body)
            if len(segment.ids) <= self._max_length or len(body.text) == 1:
                return [segment] if segment.ids else [Copy(body)]
        texts = split_long_sentence(body.text, self._tokenizer, self._max_length)
        if len(texts) == 1:  # its substitutes have more tokens than its masks
            middle = body.text.find(" ", len(body.text) // 2, -1) + 1 or len(body.text) // 2
            return self.split_at_offsets(body, [middle])
        return self.split_at_offsets(body, accumulate(map(len, texts[:-1])))

    def _build_segment(self, source: MaskedText) -> Segment:
        masked = mask_quotation_marks(source, self.target_rules, self._normalizer)
        mapped = self._normalizer.normalize(masked.mapped)
        if "(" in mapped.text or "[" in mapped.text:  # or the word would be tokenized as letters
            mapped = mapped.substitute(_AFTER_OPENING_BRACKET, " ")
        substitutions: list[Substitution] = []
        if masked.spans:
            masked = MaskedText(mapped, masked.spans)
            mapped, substitutions = self._substituter.substitute_spans(masked)
        text, style, emphasis_offsets = self._truecaser.truecase(mapped.text)
        (ids,) = self._tokenizer.encode([text])
        return Segment(source, mapped, text, ids, substitutions, style, emphasis_offsets)


def _lacks_space(text: str, boundary: int) -> bool:
    """Whether two sentences touch, as in "clos.Il" and in Chinese, with no markup between."""
    neighbors = text[boundary - 1 : boundary + 1]
    return " " not in neighbors and not MASK.match(neighbors) and neighbors[1].isalpha()
