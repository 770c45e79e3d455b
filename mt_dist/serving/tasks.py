"""The `Translator` calls that a request can need."""

from typing import NamedTuple

from mt_dist.inference.translator import Translator
from mt_dist.text.details import DetailedTranslation
from mt_dist.text.glossary import Glossary
from mt_dist.text.units import TextUnit


class UnitResult(NamedTuple):
    ranked: list[TextUnit]  # best first
    details: DetailedTranslation | None = None


class Task(NamedTuple):
    """The units of concurrent requests share a call if their tasks are equal."""

    is_plain_text: bool = True  # each unit is a line, as `mt-dist translate` reads it
    glossary: Glossary | None = None
    nbest_count: int = 1
    has_details: bool = False

    def translate(self, translator: Translator, units: list[TextUnit]) -> list[UnitResult]:
        if not self.is_plain_text:
            translations = translator.translate_units(units, glossary=self.glossary)
            return [UnitResult([unit]) for unit in translations]
        lines = [unit.text for unit in units]
        details = None
        if self.has_details:
            details = translator.translate_detailed(lines, glossary=self.glossary)
        if (count := min(self.nbest_count, translator.beam)) > 1:
            nbest_lists = translator.nbest(lines, count, glossary=self.glossary)
            ranked_lines = [[x.text for x in nbest_list] for nbest_list in nbest_lists]
        elif details:
            ranked_lines = [[x.text] for x in details]
        else:
            ranked_lines = [[text] for text in translator.translate(lines, glossary=self.glossary)]
        return [
            UnitResult(list(map(TextUnit, ranked)), details[index] if details else None)
            for index, ranked in enumerate(ranked_lines)
        ]
