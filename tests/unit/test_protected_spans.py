"""The exact spans, numbers and sentences that text processing finds, and their translations."""

import time

import pytest

from mt_dist import Translator
from mt_dist.text.numbers import localize_number
from mt_dist.text.preprocessing import Segment
from mt_dist.text.segmentation import split_into_segments
from mt_dist.text.sentences import split_sentences


@pytest.fixture(scope="module")
def pretrained():
    return Translator("europarl-fr-en", threads=1)


def list_span_texts(translator, line):
    parts = translator._pipeline.split_text(line)
    return [span.text for part in parts if isinstance(part, Segment) for span in part.spans]


@pytest.mark.parametrize(
    "span",
    [
        *("-250", "−12", "+5", "±3", "-$250", "+33 123 456 789", "00:01:15,200"),
        *("192.168.100.200", "10.100.200.250:8080", "3.141", "10.100.200"),
        *("%ds", "%dh", "%dmin", "%d%%", "%dh%02dm", "%.1fs", "%zu", "%.*s", "%date%"),
        *("a.txt", "2.pdf", "chanson.mp3", "index.xhtml", "a.7z", "main.c", ".gitignore", "*.txt"),
        *("/tmp", "./run", "~/notes", "src/main.py", "src\\main.py", "example.org/a.pdf?b=c"),
        "o'brien@example.com",
    ],
)
def test_span_is_protected_whole_and_unchanged(pretrained, span):
    line = f"Nous avons reçu {span} ce matin."
    assert list_span_texts(pretrained, line) == [span]
    assert pretrained.translate([line])[0].count(span) == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Il faut 1,250-1,750 euro par litre.", ["1.250-1.750"]),
        ("Il faut 1,5-2,5 %.", ["1.5-2.5"]),
        ("Il faut 10 000-15 000 emplois.", ["10,000-15,000"]),
        ("Ouvert de 9h30-12h30.", ["9:30-12:30"]),
        ("Le solde est de -1 250,5 euros.", ["-1,250.5"]),
        ("Voir la version 2.000 du texte.", ["2.000"]),
        ("Voir l'admin@example.org demain.", ["admin@example.org"]),
        ("Oui et/ou non, et /ou p.ex. demain.", []),
        ("Il y a 20 %des voix - 5 de plus.", ["20", "5"]),
    ],
)
def test_spans_are_localized_and_exclude_adjacent_text(pretrained, line, expected):
    assert list_span_texts(pretrained, line) == expected


@pytest.mark.parametrize(
    ("number", "languages", "expected"),
    [
        ("3.141", ("fr", "en"), "3.141"),
        ("3.141,5", ("fr", "en"), "3,141.5"),
        ("3.141", ("de", "en"), "3,141"),
        ("-1,234.5", ("en", "fr"), "-1 234,5"),
    ],
)
def test_number_is_parsed_with_source_language_separators(number, languages, expected):
    assert localize_number(number, *languages) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Le budget est de -250 euros.", "The budget is EUR -250."),
        ("<td>2 536,5</td><td>Merci</td>", "<td>2,536.5</td><td>Thank you</td>"),
        ("2 536,5", "2 536,5"),
        (
            "Nous défendons les droits de l'homme.Il faut agir vite.",
            "We defend human rights. We need to act quickly.",
        ),
        (
            "Nous avons adopté le [rapport](https://example.org/r.pdf) ce matin.",
            "We adopted the [report](https://example.org/r.pdf) this morning.",
        ),
        ("Le prix est de 30 £.", "The price is 30 £."),
        ("Le prix est de 30 £, soit trop.", "The price is 30 £, either too."),
        (
            "Le taux est de 5 ‰, selon la Commission.",
            "The rate is 5 ‰, according to the Commission.",
        ),
        ("Le 3e rapport", "The 3rd report"),
        ("Le 3e rapport est adopté.", "The 3rd report is adopted."),
        ("La 2e lecture", "2nd reading"),
        ("Le vote aura lieu le 1er mai.", "The vote will take place on 1 May."),
    ],
)
def test_pretrained_model_restores_spans(pretrained, source, expected):
    assert pretrained.translate([source]) == [expected]


@pytest.mark.parametrize(
    "closing_tag", ["](https://example.org/r.pdf)", "](/a_(b))", '](r.pdf "Le titre")']
)
def test_markdown_link_is_markup_pair(pretrained, closing_tag):
    line = f"Voir [le rapport{closing_tag} pour les détails."
    assert list_span_texts(pretrained, line) == ["[", closing_tag]
    assert f"[report{closing_tag} " in pretrained.translate([line])[0]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Le vote est clos.", "L'heure tourne!", "À demain."],
        ["LE VOTE EST CLOS.", "IL FAUT AGIR."],
        ["M.Dupont et Mme.Martin ont un Ph.D en ASP.NET aux U.S.A aussi."],
    ],
    ids=lambda sentences: sentences[0],
)
def test_sentence_ends_without_following_space(sentences):
    assert list(split_sentences("".join(sentences), "fr")) == sentences


def test_long_text_is_not_segmented_after_abbreviation(pretrained):
    sentences = ["Je remercie M. Prodi pour l'art. 3 du texte.", "Le débat est clos."]
    tokenizer = pretrained.backend.tokenizers.source
    max_length = len(tokenizer.encode(sentences)[0])
    assert split_into_segments(" ".join(sentences), tokenizer, max_length) == sentences


@pytest.mark.parametrize(
    "unit",
    ["[", "[a]", "](", "](a(b)", '](a "', "a/", "a.b/", "a\\", "a'", "%d", "-1", ".Il", ".)"],
)
def test_span_search_time_is_linear(pretrained, unit):
    start = time.process_time()
    pretrained._pipeline.split_text(f"Oui {unit * (20_000 // len(unit))}x")
    assert time.process_time() - start < 1
