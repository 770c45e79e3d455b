"""Default text processing, through the pretrained model and through models that copy nothing."""

import re
import time
from xml.etree import ElementTree

import pytest
import torch
from helpers import INT8_BUNDLE, MODELS, RUN, build_random_model, build_word_tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from mt_dist import InputError, Translator
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.storage.run import Run
from mt_dist.text.numbers import localize_number
from mt_dist.text.repetition import collapse_repetitions
from mt_dist.text.special_tokens import EOS, PLACEHOLDERS, UNK

WORDS = "Le débat est clos et nous verrons TRÈS bien demain . , ? Merci".split(" ")  # noqa: SIM905
SPANS = [
    *("https://example.org/a_(b)?x=1&y=2#z", "www.example.com", "jean.dupont+tag@example.fr"),
    *("{count}", "{{user.name}}", "${HOME}", "%s", "%(name)d", "%1$s", "&nbsp;", "`ls -l`"),
    *(
        "<br/>",
        '<img alt="a > b. Non">',
        "[b]",
        "{\\an8}",
        "🎉",
        "👩‍👩‍👧",
        "🇫🇷",
        "❤️",
        "1️⃣",
        "€",
        "§",
    ),
    *("A5-0317/2000", "max_length", "0x1F", "/usr/local/bin", "rapport.pdf", "@marie", "#vote"),
    *("東京", "Dvořák", "Привет", "नमस्ते", "58565", "9205", "12/03/2031", "37×41"),
]


@pytest.fixture(scope="module")
def pretrained():
    return Translator("europarl-fr-en", threads=1)


@pytest.fixture(
    scope="module",
    params=["pretrained", "synthetic-beam", "untrained-words", "untrained-placeholders"],
)
def any_translator(request, pretrained):
    if request.param == "untrained-words":
        model = build_random_model(MODELS["default"])
        return Translator(TorchBackend(model, build_word_tokenizers(), 20))
    if request.param == "untrained-placeholders":
        return build_placeholder_translator()
    return pretrained if request.param == "pretrained" else Translator(INT8_BUNDLE, beam=2)


def build_placeholder_translator():
    """Its random output is full of placeholders: duplicated, missing, and not in the source."""
    tokenizers = Run.open(RUN).tokenizers
    ids = [EOS, UNK, *tokenizers.target.encode([f"the garden {PLACEHOLDERS}"])[0]]
    torch.manual_seed(0)
    model = Seq2Seq(MODELS["default"], tokenizers, torch.tensor(ids).unique())
    return Translator(TorchBackend(model, tokenizers, 20))


def test_placeholders_are_surrogates_only_for_model_that_can_output_them():
    (trained,) = build_placeholder_translator()._pipeline.split_text("Le {name} cherche.")
    (untrained,) = Translator(INT8_BUNDLE)._pipeline.split_text("Le {name} cherche.")
    assert PLACEHOLDERS[0] in trained.text and PLACEHOLDERS[0] not in untrained.text


def translate_line(translator, line):
    return translator.translate([line])[0]


@given(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=8),
    st.lists(st.sampled_from(SPANS), min_size=1, max_size=12, unique=True),
    st.sampled_from([str, str.upper, str.title]),
    st.randoms(use_true_random=False),
)
@settings(max_examples=30)
def test_protected_spans_survive_exactly_once(any_translator, words, spans, change_case, rng):
    parts = [*map(change_case, words), *spans]
    rng.shuffle(parts)
    for text, _ in any_translator.nbest([" ".join(parts)])[0]:
        assert [text.count(span) for span in spans] == [1] * len(spans)
        assert "\ufffd" not in text and not re.search("[\0-\x1f]", text)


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
def test_tags_keep_their_nesting(pretrained, line):
    def list_edges(text):
        root = ElementTree.fromstring(f"<root>{text}</root>")
        return sorted((parent.tag, child.tag) for parent in root.iter() for child in parent)

    assert list_edges(translate_line(pretrained, line)) == list_edges(line)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("LE DÉBAT EST CLOS", "THE DEBATE IS CLOSED"),
        ("Rapport Annuel Sur Les Droits De L'Homme", "Annual Report On Human Rights"),
        ("Rapport Annuel sur les Droits de l'Homme", "Annual Report on Human Rights"),
        ("Ce point est TRÈS IMPORTANT pour nous.", "This is VERY IMPORTANT for us."),
        ("Je remercie l'ONU et l'OTAN.", "I thank the UN and NATO."),
        ("<p>Le débat est <b>clos</b>.</p>", "<p>The debate is <b>closed</b>.</p>"),
        ("C'est une question <i>politique</i>.", "It is a <i>political</i> question."),
        (
            "Nous avons reçu {count} messages ce matin.",
            "We have received {count} message this morning.",
        ),
        ("Je remercie M. Dvořák pour son rapport.", "I thank Mr Dvořák for his report."),
        ("Je vous remercie pour votre aide 🎉", "Thank you for your help 🎉"),
        ("Le budget est de 2 536 816,5 euros.", "The budget is EUR 2,536,816.5."),
        ("Merci.\r\n\nLe débat est clos.\n", "Thank you.\r\n\nThe debate is closed.\n"),
    ],
)
def test_pretrained_model_translates_typed_text(pretrained, source, expected):
    assert translate_line(pretrained, source) == expected


@pytest.mark.parametrize("line", ["97", "***", "§ 4", "1,5", "00:00:01,000 --> 00:00:04,000"])
def test_line_without_letters_is_copied(any_translator, line):
    assert translate_line(any_translator, line) == line


@pytest.mark.parametrize(
    "sentences",
    [
        ["Le vote est terminé.", "Qui est contre ?", "Personne.", "La séance est levée."],
        ["M. Prodi et J.-C. Juncker citent l'art. 3.", "Il y en a.", "Le taux est de 3.5 %."],
        ["« Le débat est clos. »", "Voir https://example.org/A.B?c.", "Merci !"],
        ["je refuse.", "nous verrons demain."],
    ],
    ids=lambda sentences: sentences[0],
)
def test_line_is_translated_sentence_by_sentence(pretrained, sentences):
    line = " ".join(sentences)
    assert sum(not isinstance(x, str) for x in pretrained._pipeline.split_text(line)) == len(
        sentences
    )
    assert translate_line(pretrained, line) == " ".join(pretrained.translate(sentences))


@pytest.mark.parametrize("apostrophe", [*"’ʼ´`", "' ", "’ "])
def test_lookalikes_translate_as_plain_forms(pretrained, apostrophe):
    plain = "L'accord n'est pas la fin du conflit difficile."
    variant = (
        plain.replace("'", apostrophe).replace("ffi", "ﬃ").replace("fi", "ﬁ").replace("fl", "ﬂ")
    )
    assert translate_line(pretrained, variant) == translate_line(pretrained, plain)


def test_loop_of_bare_model_is_removed(pretrained):
    source = "Le tam-tam et le didgeridoo du zoo."
    assert "o" * 8 in translate_line(Translator(pretrained.backend, raw=True), source)
    assert "o" * 8 not in translate_line(pretrained, source)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        (
            "La Chambre vote.",
            "The House of the House of the House votes.",
            "The House of the House votes.",
        ),
        ("Non, non, non, non !", "No, no, no, no!", None),
        ("C'est très très très bien.", "It is very very very good.", None),
        (
            "Les étudiants et les étudiantes et moi",
            "Both the students and the students and I",
            None,
        ),
        ("Il avait eu tort.", "He had had it wrong.", None),
    ],
)
def test_collapse_keeps_only_repetitions_of_source(source, translation, expected):
    assert collapse_repetitions(translation, source) == (expected or translation)


def test_glossary_forces_longest_whole_word_terms(pretrained):
    terms = {"débat": "discussion", "débat public": "town hall", "CE": "EC", "G20": "Group of 20"}
    translator = Translator(pretrained.backend, glossary=terms)
    lower, upper, alone = translator.translate(
        ["Le débat est clos.", "LE DÉBAT EST CLOS", "Débat public"]
    )
    assert "discussion is closed" in lower and "DISCUSSION IS CLOSED" in upper
    assert alone == "Town hall"
    assert "Group of 20" in translate_line(translator, "Le G20 est d'accord.")
    unmatched = ["Ce sont des débats.", "Voir https://example.org/débat demain."]
    assert translator.translate(unmatched) == pretrained.translate(unmatched)


@pytest.mark.parametrize("options", [{"glossary": {"a": ""}}, {"glossary": {}, "raw": True}])
def test_invalid_glossary_is_rejected(pretrained, options):
    with pytest.raises(InputError, match="glossary"):
        Translator(pretrained.backend, **options)


def test_processed_lines_are_independent_of_their_batch(pretrained):
    lines = [f"Le <b>vote</b> sur {span} aura lieu DEMAIN. Merci." for span in SPANS[::3]]
    assert pretrained.translate(lines) == [translate_line(pretrained, line) for line in lines]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "unit",
    [
        ".",
        ". ",
        "?!",
        "a",
        "a.",
        "A. ",
        "a-",
        "a@",
        "<a",
        '<a "',
        "{",
        "%",
        "1 ",
        "1.",
        "/a",
        "é_",
        "東a",
    ],
)
def test_splitting_time_is_linear(pretrained, raw, unit):
    split_text = Translator(pretrained.backend, raw=raw)._pipeline.split_text
    start = time.process_time()
    split_text(f"Oui {unit * (20_000 // len(unit))}x")
    assert time.process_time() - start < 1  # quadratic time is over 5 s


@pytest.mark.parametrize(
    ("number", "languages", "expected"),
    [
        ("2 536 816,25", ("fr", "en"), "2,536,816.25"),
        ("30.000", ("fr", "en"), "30,000"),
        ("20h30", ("fr", "en"), "20:30"),
        ("1,234.5", ("en", "de"), "1.234,5"),
        ("3.14.1", ("fr", "en"), "3.14.1"),
        ("1,5", ("fr", "de"), "1,5"),
    ],
)
def test_number_separators_follow_target_language(number, languages, expected):
    assert localize_number(number, *languages) == expected


def test_ordinal_suffix_matches_number_instead_of_surrogate(pretrained):
    assert "42nd" in translate_line(pretrained, "C'est le 42e anniversaire du traité.")
