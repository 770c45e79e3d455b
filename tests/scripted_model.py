"""The text pipeline around a function in place of the model, so that tests can state its output."""

import re
from functools import cache

import numpy as np

from mt_dist import Translator
from mt_dist.inference.batching import create_batcher
from mt_dist.inference.pipelines import Output, TextPipeline
from mt_dist.text.glossary import Glossary
from mt_dist.text.special_tokens import PLACEHOLDERS

SUBSTITUTE = re.compile(rf"[{PLACEHOLDERS}]|\d+")


@cache
def load_pretrained():
    return Translator("europarl-fr-en", threads=1)


@cache
def build_pipeline(languages):
    """The pretrained model gives the vocabulary."""
    backend = Translator("europarl-fr-en").backend if languages else load_pretrained().backend
    backend.languages = languages or backend.languages
    return TextPipeline(backend, create_batcher(backend, 1, None, 1))


def list_token_words(ids, text):
    """The word that contains each token."""
    offsets = load_pretrained().backend.tokenizers.source.get_offsets(ids, text)
    words = list(re.finditer(r" ?(\w+|\S)", text))
    return [next((x[1] for x in words if x.end() > start), "") for start, _ in offsets]


def build_attention(source_words, target_words, links):
    """A token attends to its word in `links`, or to the same word, or else to the diagonal."""
    weights = np.zeros((len(target_words) + 1, len(source_words) + 1))
    for row, word in enumerate(target_words):
        columns = [x for x, other in enumerate(source_words) if other == links.get(word, word)]
        weights[row, columns or row * len(source_words) // len(target_words)] = 1
    weights[-1, -1] = 1
    return weights / weights.sum(1, keepdims=True)


class ScriptedModel:
    """`function` maps each input of the model to its output. `inputs` records them."""

    def __init__(self, function=str, links=None, glossary=None, languages=None):
        self.inputs, self._function, self._links = [], function, links or {}
        self._glossaries = [Glossary(glossary)] if glossary else []
        self._pipeline = build_pipeline(languages)

    @classmethod
    def from_outputs(cls, *outputs, **options):
        """One output for each input, in which {0}, {1} and so on are the input's substitutes."""
        remaining = iter(outputs)
        return cls(lambda source: next(remaining).format(*SUBSTITUTE.findall(source)), **options)

    def translate(self, line):
        return self._pipeline.translate_lines([line], self._search, self._glossaries)[0][0].text

    def translate_unit(self, unit):
        return self._pipeline.translate_units([unit], self._search, self._glossaries)[0]

    def translate_detailed(self, line):
        return self._pipeline.translate_detailed([line], self._search, self._glossaries)[0]

    def _search(self, sources, attention_rows):
        return [[self._decode(ids)] for ids in sources]

    def _decode(self, source_ids):
        tokenizer = load_pretrained().backend.tokenizers.source
        source = tokenizer.decode_verbatim(source_ids)
        self.inputs.append(source)
        (ids,) = tokenizer.encode([self._function(source)])
        words = (list_token_words(x, tokenizer.decode_verbatim(x)) for x in (source_ids, ids))
        return Output(ids, 0.0, build_attention(*words, self._links))
