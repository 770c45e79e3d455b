import re

import pytest
from helpers import ROOT
from scripted_translators import (
    create_random_translator,
    get_unit_texts,
    map_text,
    read_sample,
    translate,
    translate_as,
)

from benchmarks.document_structure import COMMONMARK, MARKDOWN, read_html_structure
from mt_dist.text.units import TextUnit

SPECIFICATION = ROOT.parent / "shared" / "data" / "commonmark" / "spec.txt"
NOTES = read_sample("notes.md")
EXTENSIONS = """Titre *un*
===

| a \\| b | **c** et `d\\|e` <abbr title="Un">f</abbr> |
|---|---|
| ~~un~~ deux | [foo] et ![un chat](a.png) |

> - [x] fait, `a` et `b`  
>   puis **_ceci_ et [cela][]**[^1] <kbd>a</kbd> fin
>
> <div title="Un">
> Le <b>texte</b>
> </div>

[foo]: /a
[cela]: /b
Une phrase <!-- note --> ici.

[^1]: La note.
"""  # noqa: W291


@pytest.fixture(scope="module")
def examples():
    if not SPECIFICATION.exists():
        pytest.skip("needs the CommonMark specification")
    sources = re.findall(
        r"^`{32} example\n(.*?)^\.\n", SPECIFICATION.read_text("utf-8"), re.M | re.S
    )
    assert len(sources) > 600
    return [source.replace("→", "\t") for source in sources]


def test_identity_translation_keeps_bytes_of_commonmark_examples(examples):
    assert [translate(source, "markdown", list) for source in examples] == examples


def test_rewritten_commonmark_examples_render_same_html(examples):
    def render(source):
        return re.sub(r"(?<=>)\t", "", COMMONMARK.render(source)).casefold().split()

    for source in examples:
        assert render(translate(source, "markdown", map_text(str.swapcase))) == render(source)


def test_random_translations_keep_structure_of_commonmark_examples(examples):
    for seed, source in enumerate(examples * 2):
        output = translate(source, "markdown", create_random_translator(seed))
        actual, expected = (read_html_structure(COMMONMARK.render(x)) for x in (output, source))
        assert actual == expected, output


@pytest.mark.parametrize("source", [NOTES, EXTENSIONS, EXTENSIONS.replace("\n", "\r\n")])
def test_random_translations_keep_structure(source):
    assert translate(source, "markdown", list) == source
    expected = read_html_structure(MARKDOWN.render(source))
    for seed in range(60):
        output = translate(source, "markdown", create_random_translator(seed))
        assert read_html_structure(MARKDOWN.render(output)) == expected, output


def test_sample_units_and_output():
    assert get_unit_texts(NOTES, "markdown") == [
        *("Le rapport annuel", "Oui", "Non", "Merci"),
        "Je ne pense pas que nous puissions partir demain.",
        *("Le débat est clos.", "Le vote aura lieu demain.", "Lancez _ ce soir."),
        *("La séance est ouverte.", "Pays", "Budget", "La France", "2 536,5"),
        "Le rapport est prêt.",
    ]
    output = translate(NOTES, "markdown")
    assert output.startswith("---\nslug: le-rapport\n---\n\n# LE RAPPORT ANNUEL\n\n[OUI](a.md) | [")
    assert "NOUS PUISSIONS PARTIR **DEMAIN**[^1].\n" in output
    assert '```sh\necho "Le débat est clos"\n```' in output


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("voir [ici]\n\n[ici]: /a", "VOIR [ICI][ici]\n\n[ici]: /a"),
        ("# un {#le-titre}", "# UN {#le-titre}"),
        ("> [!NOTE]\n> un\n> deux", "> [!NOTE]\n> UN DEUX"),
        (":::tip\nun\n:::", ":::tip\nUN\n:::"),
        ("!!! note\n    un\n    deux", "!!! note\n    UN DEUX"),
        ("un $a_b$ <http://a.b> deux", "UN $a_b$ <http://a.b> DEUX"),
        ('+++\ntitle = "un"\n+++\nun', '+++\ntitle = "un"\n+++\nUN'),
        ("un\n\n---\ndeux\n---\n", "UN\n\n---\nDEUX\n---\n"),
        (
            '<div translate="no">\n\nun\n\n</div>\n\nun',
            '<div translate="no">\n\nun\n\n</div>\n\nUN',
        ),
        ("<details>\n<summary>un</summary>\n\nun", "<details>\n<summary>UN</summary>\n\nUN"),
    ],
)
def test_block_output(source, expected):
    assert translate(source, "markdown") == expected


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("a_b, 2 * 3 & [c] < d!", "a_b, 2 * 3 & [c] < d!"),
        ("*a* <b>", "\\*a\\* \\<b>"),
        ("1. a", "1\\. a"),
        ("- a", "\\- a"),
    ],
)
def test_only_syntax_is_escaped(translation, expected):
    assert translate_as("un", "markdown", translation) == expected


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(("a", " b ", "c"), "a **b** c"), (("a", '"b"', "c"), 'a<strong>"b"</strong>c')],
)
def test_emphasis_survives_its_new_neighbors(texts, expected):
    def translate_units(units):
        opening, closing = units[0].spans
        return [TextUnit.from_parts([texts[0], opening, texts[1], closing, texts[2]])]

    assert translate("un **deux** trois", "markdown", translate_units) == expected
