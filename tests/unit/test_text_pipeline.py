"""The guarantees of text processing, with real models and with outputs that copy nothing."""

import random
import re
from xml.etree import ElementTree

import pytest
import torch
from helpers import INT8_BUNDLE, MODELS, RUN, build_random_model, build_word_tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import SUBSTITUTE, ScriptedModel, load_pretrained

from mt_dist import Translator
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.inference.pipelines import _has_placeholders
from mt_dist.inference.search.attention_recorder import AttentionRecorder
from mt_dist.inference.search.forced_decoding import compute_attention_weights
from mt_dist.inference.search.greedy import greedy_search
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage.run import Run
from mt_dist.text.special_tokens import EOS, PLACEHOLDERS, UNK
from mt_dist.text.units import Span, SpanKind, TextUnit

WORDS = "Le débat est clos et nous verrons TRÈS bien demain . , ? Merci".split(" ")  # noqa: SIM905
MARKS = [*"()\"«»'-|\t\n:", "...", "a)", "\x01", "  "]
SPANS = [
    *("https://example.org/a_(b)?x=1&y=2#z", "www.example.com", "jean.dupont+tag@example.fr"),
    *("{count}", "{{user.name}}", "${HOME}", "%s", "%(name)d", "%1$s", "&nbsp;", "`ls -l`"),
    *("<br/>", '<img alt="a > b. Non">', "[b]", "{\\an8}", "🎉", "👩‍👩‍👧", "🇫🇷", "❤️", "1️⃣", "€"),
    *("A5-0317/2000", "max_length", "0x1F", "/usr/local/bin", "rapport.pdf", "@marie", "#vote"),
    *("東京", "Dvořák", "Привет", "नमस्ते", "58565", "9205", "12/03/2031", "37×41", "§"),
]


@pytest.fixture(
    scope="module",
    params=["pretrained", "synthetic-beam", "untrained-words", "untrained-placeholders"],
)
def any_translator(request):
    if request.param == "untrained-words":
        model = build_random_model(MODELS["default"])
        return Translator(TorchBackend(model, build_word_tokenizers(), 20))
    if request.param == "untrained-placeholders":
        return Translator(build_placeholder_backend())
    return load_pretrained() if request.param == "pretrained" else Translator(INT8_BUNDLE, beam=2)


def build_placeholder_backend():
    """Its random output is full of placeholders: duplicated, missing, and not in the source."""
    tokenizers = Run.open(RUN).tokenizers
    ids = [EOS, UNK, *tokenizers.target.encode([f"the garden {PLACEHOLDERS}"])[0]]
    torch.manual_seed(0)
    model = Seq2Seq(MODELS["default"], tokenizers, torch.tensor(ids).unique())
    return TorchBackend(model, tokenizers, 20)


def build_random_output_model(seed):
    """It drops, repeats and reorders the substitutes, among other words and marks."""
    rng = random.Random(seed)

    def generate_output(source):
        words = [*SUBSTITUTE.findall(source) * 2, *"a an it 's 3rd p.m. \" ' ( ) . ,".split()]  # noqa: SIM905
        return " ".join(rng.choices(words, k=rng.randrange(10)))

    return ScriptedModel(generate_output, glossary={"nous verrons": "we see"})


def test_placeholders_are_substitutes_only_for_model_that_can_output_them():
    assert _has_placeholders(build_placeholder_backend())
    assert not _has_placeholders(Translator(INT8_BUNDLE).backend)


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=8),
    st.lists(st.sampled_from(SPANS), min_size=1, max_size=12, unique=True),
    st.sampled_from([str, str.upper, str.title]),
    st.randoms(use_true_random=False),
)
@settings(max_examples=20)
def test_protected_spans_survive_exactly_once(any_translator, words, spans, change_case, rng):
    parts = [*map(change_case, words), *spans]
    rng.shuffle(parts)
    for text, _ in any_translator.nbest([" ".join(parts)])[0]:
        assert [text.count(span) for span in spans] == [1] * len(spans)
        assert "\ufffd" not in text and not re.search("[\0-\x1f]", text)


def generate_parts(rng, depth=0):
    """Prose and spans, which may be empty or touch their neighbors. Pairs are nested."""
    for _ in range(rng.randint(1, 6)):
        choice, span_id = rng.random(), rng.randrange(10**9)
        if choice < 0.2 and depth < 3:
            span = Span(0, 0, SpanKind.MARKUP, rng.choice(["", "<x>"]), span_id, span_id)
            yield from (span, *generate_parts(rng, depth + 1), span)
        elif choice < 0.35:
            yield Span(0, 0, rng.choice(list(SpanKind)), rng.choice(["", "7", "x"]), id=span_id)
        else:
            yield rng.choice(rng.choice([WORDS, WORDS, MARKS, ["%s", "%d", "12h30", "3e", "15"]]))
        yield rng.choice(["", " ", " "])


def describe_structure(unit):
    """Each span, with its enclosing pair if it is in a pair, and the number of blocks before it."""
    stack, block_count, rows = [None], 0, []
    for span in unit.spans:
        assert unit.text[span.start : span.end] == span.text
        if span.pair_id is not None:
            stack = stack[:-1] if stack[-1] == span.pair_id else [*stack, span.pair_id]
        rows.append((span.id, span[2:], span.pair_id and stack, block_count))
        block_count += span.kind is SpanKind.BLOCK
    return sorted(rows, key=lambda row: row[0])


@pytest.mark.parametrize("seed", range(4))
def test_unit_keeps_its_structure_whatever_the_model_outputs(seed):
    rng, model = random.Random(seed), build_random_output_model(seed)
    for _ in range(100):
        unit = TextUnit.from_parts(generate_parts(rng))
        actual = model.translate_unit(unit)
        assert describe_structure(actual) == describe_structure(unit)
        for pattern in "%[sd]", "[\t\n|]":
            assert re.findall(pattern, actual.text) == re.findall(pattern, unit.text)


def test_unit_is_not_parsed_as_markup():
    model = ScriptedModel()
    actual = model.translate_unit(TextUnit("Le <b>vote</b> d&eacute;j&agrave; de 2 536,5"))
    assert actual.spans == () and "&eacute;" in actual.text and "2,536.5" in actual.text


@given(
    st.recursive(
        st.sampled_from(WORDS),
        lambda children: st.builds(
            lambda tag, parts: f"<{tag}>{' '.join(parts)}</{tag}>",
            st.sampled_from("abip"),
            st.lists(children, min_size=1, max_size=4),
        ),
        max_leaves=10,
    )
)
def test_tags_keep_their_nesting(line):
    def list_edges(text):
        root = ElementTree.fromstring(f"<root>{text}</root>")
        return sorted((parent.tag, child.tag) for parent in root.iter() for child in parent)

    assert list_edges(load_pretrained().translate([line])[0]) == list_edges(line)


@pytest.mark.parametrize("line", ["97", "***", "§ 4", "1,5", "00:00:01,000 --> 00:00:04,000"])
def test_line_without_letters_is_copied(any_translator, line):
    assert any_translator.translate([line]) == [line]


@pytest.mark.parametrize("word", ["mot, ", "mot ", "a", "a.pdf ", '"a" ', "東", "<b>a</b> "])
def test_long_sentence_is_split_within_maximum_length(word):
    model, backend = ScriptedModel(), load_pretrained().backend
    line = f"Le {word * 300}fin"
    assert sorted(model.translate(line).replace(" ", "")) == sorted(line.replace(" ", ""))
    assert max(map(len, backend.tokenizers.source.encode(model.inputs))) <= backend.max_length


def test_processed_lines_are_independent_of_their_batch():
    translator = load_pretrained()
    lines = [f"Le <b>vote</b> sur {span} aura lieu DEMAIN. Merci." for span in SPANS[::3]]
    assert translator.translate(lines) == [translator.translate([line])[0] for line in lines]


@pytest.mark.parametrize("model", [RUN, INT8_BUNDLE], ids=lambda path: path.name)
def test_recorded_attention_equals_that_of_forced_decoding(model):
    backend = Translator(model).backend
    sources = backend.tokenizers.source.encode(["Le chat dort.", "Oui", "Le chien voit le chat."])
    recorder = AttentionRecorder([True, False, True])
    outputs = greedy_search(backend, sources, recorder=recorder)
    expected = compute_attention_weights(backend, sources, outputs)
    actual = list(map(recorder.get_weights, range(3), sources, outputs))
    assert actual[1] is None
    assert all(actual[row] == pytest.approx(expected[row], abs=1e-5) for row in (0, 2))
