import lxml.html
import pytest
from scripted_translators import (
    create_random_translator,
    get_unit_texts,
    read_sample,
    translate,
    translate_as,
)

from benchmarks.document_structure import read_html_structure
from mt_dist.text.units import TextUnit

PAGE = read_sample("page.html")
FRAGMENT = """<ul>
<li>Un <a href=a>lien <em>très <code>x<y</code></em> court</a> et <a href=b>deux</a>
<li translate=no>Non<li>Avant <!-- note --> après<br>la <b>suite<br>et</b> fin
<img alt='Un chat'></ul>
<table><tr><td title="Le titre">Oui <svg><style>a{}</style><text>z</text></svg> là<td>Non</table>
<textarea placeholder=Nom>a <b></textarea><pre>a\n  b</pre>"""


def test_sample_units():
    assert get_unit_texts(PAGE, "html") == [
        *("Le rapport annuel", "Le vote", "Le débat", "Le débat est clos", "La séance est ouverte"),
        "Le débat est clos\xa0: merci. Le vote aura lieu demain & le rapport est prêt.",
        "Merci _ pour le rapport. Lancez _ demain.",
        *("n < 5", "Le rapport est adopté", "Une femme et un enfant", "Votre nom", "Oui", "Non"),
    ]


def test_sample_output():
    output = translate(PAGE, "html")
    assert output.startswith('<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8">')
    assert "<b>DEMAIN</b> &amp; LE RAPPORT<sup>1</sup> EST PRÊT." in output
    assert '<a title="N &lt; 5" data-content="<img src=x alt=y>" onclick="if (a<b) go()"' in output
    assert '<img src="a.png" alt="UNE FEMME ET UN ENFANT"><input placeholder="VOTRE NOM">' in output
    for copied in '{ label = "Le vote"; }', "Le nom reste", ">le chat<", ">rapport annuel<":
        assert copied in output


@pytest.mark.parametrize("page", [PAGE, FRAGMENT, PAGE.replace("\n", "\r\n")])
def test_identity_translation_keeps_bytes(page):
    assert translate(page, "html", list) == page.replace('lang="fr"', 'lang="en"')


@pytest.mark.parametrize("page", [PAGE, FRAGMENT])
def test_random_translations_keep_structure(page):
    for seed in range(60):
        output = translate(page, "html", create_random_translator(seed))
        assert read_html_structure(output) == read_html_structure(page), output


def test_translated_attribute_and_text_stay_text():
    text = "\"'><img src=x onerror=y> &amp;"
    element = lxml.html.fromstring(translate_as("<p title=Un>Deux</p>", "html", text, text))
    assert (element.attrib, element.text, len(element)) == ({"title": text}, text, 0)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<p translate=no>un<p>deux", "<p translate=no>un<p>DEUX"),
        ("<tr><td translate=no><b>un<td>deux", "<tr><td translate=no><b>un<td>DEUX"),
        ("<p translate=no>un <i translate=yes>a</i>", "<p translate=no>un <i translate=yes>A</i>"),
        ("<img translate=no alt=un>deux", "<img translate=no alt=un>DEUX"),
        ("un <q lang=de>ja</q><p lang=fr-CA>a", 'UN <q lang=de>ja</q><p lang="en">A'),
        ("<P\r\n  TITLE = 'un'\r\n>\r\n deux\r\n", '<P\r\n  title="UN"\r\n>\r\n DEUX\r\n'),
        ("un <a href='deux", "UN <a href='deux"),
        ("a &#" + "1" * 5000, "A \ufffd"),
        (
            '<a xmlns="http://www.w3.org/1999/xhtml"/><script/>un',
            '<a xmlns="http://www.w3.org/1999/xhtml"/><script/>UN',
        ),
    ],
    ids=lambda text: text[:30],
)
def test_fragment_output(source, expected):
    assert translate(source, "html") == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<span>Le débat </span><span>est clos</span>", ["Le débat est clos"]),
        ("<b>L</b><i>e débat</i>", ["Le débat"]),
        ("<a href=a>aide</a> | <a href=b>contact</a>", ["aide", "contact"]),
        ("Voir <a href=a>ceci</a>, <a href=b>cela</a>.", ["Voir ceci, cela."]),
        ("<span>Accueil</span><span>Contact</span>", ["Accueil", "Contact"]),
        ("Le 1<sup>er</sup> vote<a href=#n><sup>2</sup></a> ici", ["Le 1er vote ici"]),
    ],
)
def test_inline_elements_form_sentences_or_labels(source, expected):
    assert get_unit_texts(source, "html") == expected


def test_span_moved_out_of_its_element_returns_to_it():
    def move_code_last(units):
        opening, code, closing = units[0].spans
        return [TextUnit.from_parts(["So ", opening, "run", closing, code])]

    output = translate("Alors <b>lancez <code>x</code></b>", "html", move_code_last)
    assert output == "So <b>run <code>x</code></b>"


def test_declared_encoding_is_read_and_written():
    page = "<meta charset=iso-8859-1><p>été</p><!-- é -->".encode("latin-1")
    assert get_unit_texts(page, "html") == ["été"]
    assert translate_as(page, "html", "é東") == page.replace(b"\xe9t\xe9", b"\xe9&#26481;")


def test_deep_nesting_needs_no_recursion():
    page = "<b>un " * 3000 + "</b>" * 3000
    assert translate(page, "html") == page.replace("un", "UN")
