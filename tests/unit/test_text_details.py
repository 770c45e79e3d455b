import json

import pytest
from helpers import INPUTS
from hypothesis import given
from hypothesis import strategies as st
from scripted_model import ScriptedModel, load_pretrained

from mt_dist import InputError, Translator
from mt_dist.text.pipeline.mapped_text import MappedText

LINES = [json.loads(x)["input"] for x in (INPUTS / "typed-text.jsonl").read_bytes().splitlines()]


def list_warnings(line, result):
    return [
        (x.kind, line[slice(*x.source)], x.target and result.text[slice(*x.target)])
        for x in result.warnings
    ]


@pytest.mark.parametrize("beam", [1, 2])
def test_details_describe_output_of_translate(beam):
    translator, lines = Translator(load_pretrained().backend, beam=beam), [*LINES, "", " \t", "12"]
    results = translator.translate_detailed(lines)
    assert [result.text for result in results] == translator.translate(lines)
    assert results[:5] == [translator.translate_detailed([line])[0] for line in lines[:5]]
    for line, result in zip(lines, results, strict=True):
        targets = [link.target for link in result.alignment]
        assert targets == sorted(targets) == [word.target for word in result.word_confidences]
        assert all(line[slice(*link.source)].strip() for link in result.alignment)
        assert all(0 <= x.confidence <= 1 for x in [result, *result.word_confidences])
        assert json.loads(json.dumps(result.to_dict()))["text"] == result.text


def test_alignment_has_ranges_of_line_as_typed():
    line = "  - L' e\u0301te\u0301 ﬁnit <b>d&eacute;j&agrave;</b>\u200b  à 18h45.\tSi"
    links = {"Summer": "été", "ends": "finit", "early": "déjà", "at": "à", "So": "Si"}
    model = ScriptedModel.from_outputs("Summer's end ends early at {0}.{1}.", "So", links=links)
    result = model.translate_detailed(line)
    actual = {result.text[slice(*x.target)]: line[slice(*x.source)] for x in result.alignment}
    del actual["end"]
    assert actual == {
        **{"Summer's": "e\u0301te\u0301", "ends": "ﬁnit", "early": "d&eacute;j&agrave;"},
        **{"at": "à", "18:45": "18h45", "So": "Si"},
    }


@pytest.mark.parametrize(
    ("line", "output", "expected"),
    [
        ("Nous voyons", "We see", []),
        ("Nous zigzaguons", "We zigzaguons", [("untranslated_word", *["zigzaguons"] * 2)]),
        ("Nous voyons a.pdf", "We see", [("span_placed_by_attention", "a.pdf", "a.pdf")]),
        (
            "Nous voyons le bon vieux port",
            "We see",
            [("dropped_content", "le bon vieux port", None)],
        ),
    ],
)
def test_warning_locates_its_cause(line, output, expected):
    model = ScriptedModel.from_outputs(output, links={"We": "Nous", "see": "voyons"})
    assert list_warnings(line, model.translate_detailed(line)) == expected


def test_confidence_is_lower_for_broken_output():
    line = "Le débat est clos et nous allons voter."
    outputs = "The debate is closed and we are going to vote.", "The debate.", "Fig clos nous go."
    correct, *broken = (ScriptedModel(lambda _, x=x: x).translate_detailed(line) for x in outputs)
    assert all(result.confidence < correct.confidence for result in broken)


@pytest.mark.parametrize("method", ["translate_detailed", "translate_units"])
def test_raw_translator_has_no_details_or_units(method):
    with pytest.raises(InputError, match="cannot be combined with raw"):
        getattr(Translator(load_pretrained().backend, raw=True), method)([])


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3), st.text("-", max_size=3))))
def test_mapped_text_locates_unedited_characters(edits):
    original = "abcdefghijklmnop"
    mapped = MappedText(original).slice(1, 15)
    for start, length, replacement in edits:
        end = min(start + length, len(mapped.text))
        mapped = mapped.replace([(min(start, end), end, replacement)])
    for index, character in enumerate(mapped.text):
        assert character in ("-", original[slice(*mapped.get_original_range(index, index + 1))])
