"""PO catalogs and JSON locales, and the messages in them."""

import io
import json
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po
from pyicumessageformat import Parser
from scripted_translators import (
    create_random_translator,
    get_unit_texts,
    read_sample,
    translate,
    translate_as,
)

from mt_dist.documents import DocumentError
from mt_dist.text.units import TextUnit

CATALOG = read_sample("messages.po")
LOCALE = read_sample("locale.json")
ICU_MESSAGE = (
    "{g, select, f {Elle a {n, plural, offset:1 =0 {l''air <b>libre</b>} other {# votes '{x}'}}}"
    " other {Il a {n, number, integer} votes}} à {heure, time}, {name} !"
)
FORMAT_CALLS = {
    "Le fichier %s a %d lignes, soit %.1f %%.\n": lambda text: text % ("a", 1, 2.5),
    "Un %s <b>de %d <i>à %s</i></b> <u>et %d</u>": lambda text: text % ("a", 1, "b", 2),
    "De %(a)s à %(b)d": lambda text: text % {"a": "a", "b": 1},
    "De {} à {:d}, {name}": lambda text: text.format("a", 1, name="b"),
}


def read_messages(text):
    return [message for message in read_po(io.StringIO(text), abort_invalid=True) if message.id]


def list_icu_arguments(nodes):
    return sorted(
        (
            node["name"],
            node.get("type", ""),
            {key: list_icu_arguments(x) for key, x in node.get("options", {}).items()}.__repr__(),
        )
        for node in nodes
        if isinstance(node, dict)
    )


def test_catalog_fills_empty_entries_only():
    expected = (
        CATALOG.replace("#, python", "#, fuzzy, python")
        .replace("msgctxt", "#, fuzzy\nmsgctxt")
        .replace('%d"\nmsgstr ""', '%d"\nmsgstr "LA POLITIQUE %s DE %d"')
        .replace('clos.\\n"\nmsgstr ""', 'clos.\\n"\nmsgstr "LE DÉBAT EST CLOS.\\n"')
        .replace('[0] ""', '[0] "%d VOTE"')
        .replace('[1] ""', '[1] "%d VOTES"')
    )
    assert translate(CATALOG, "po") == expected
    assert translate(CATALOG.replace("\n", "\r\n"), "po") == expected.replace("\n", "\r\n")
    assert translate(expected, "po") == expected


def test_identity_translation_fills_catalog_with_sources():
    *filled, _ = read_messages(translate(CATALOG, "po", list))
    assert len(filled) == 3 and all(message.string == message.id for message in filled)


def test_random_translations_keep_catalog_entries():
    for seed in range(60):
        messages = read_messages(translate(CATALOG, "po", create_random_translator(seed)))
        assert [x.id for x in messages] == [x.id for x in read_messages(CATALOG)]
        assert messages[0].string % ("a", 1) and all(x % 1 for x in messages[2].string)
        assert messages[1].string.endswith("\n") and messages[3].string == "Cheers."


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
def test_msgfmt_accepts_random_translations():
    command = ["msgfmt", "--check", "--use-fuzzy", "-o", "-", "-"]
    for seed in range(20):
        output = translate(CATALOG.encode(), "po", create_random_translator(seed))
        process = subprocess.run(command, input=output, capture_output=True)
        assert process.returncode == 0, process.stderr


def test_template_gets_charset_language_and_plural_forms():
    template = (
        CATALOG.replace("UTF-8", "CHARSET")
        .replace("Language: en", "Language: ")
        .replace("2; plural=(n != 1)", "INTEGER; plural=EXPRESSION")
    )
    catalog = read_po(io.BytesIO(translate(template.encode(), "po", languages=("fr", "ru"))))
    assert (catalog.charset, catalog.locale_identifier, catalog.num_plurals) == ("utf-8", "ru", 3)
    assert catalog["%d vote"].string == ("%d VOTE", "%d VOTES", "%d VOTES")


def test_catalog_in_declared_charset_becomes_utf8():
    latin1 = CATALOG.replace("UTF-8", "ISO-8859-1").encode("latin-1")
    assert translate(latin1, "po") == translate(CATALOG.encode(), "po")


def test_catalog_with_unusual_spelling():
    source = (
        '#note\n#,c-format\n#| msgid "a"\nmsgid"\\033 un\\a\u2028"\n\n"deux\\\\033"\nmsgstr ""\n'
        '""\n\n#, fuzzy\n#~ msgid "b"\n#~ msgstr ""\n\nmsgid "trois"\nmsgstr ""\n# fin'
    )
    output = translate(source, "po")
    assert output.startswith('msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n')
    assert "#note\n#, fuzzy,c-format\n" in output
    assert 'msgstr "\x1b UN\a\u2028DEUX\\\\033"\n\n#, fuzzy\n#~' in output
    assert output.endswith('#, fuzzy\nmsgid "trois"\nmsgstr "TROIS"\n# fin')


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('de %d"', "de %d", "line 9: invalid PO"),
        ("msgctxt", "context", "line 12: invalid PO"),
        ('msgstr "Cheers."\n', "", "line 23: invalid PO"),
        ("Language: en", "Language: de", "line 1: the catalog holds de translations"),
    ],
)
def test_malformed_catalog_is_rejected(old, new, message):
    with pytest.raises(DocumentError, match=message):
        translate(CATALOG.replace(old, new), "po")


def test_locale_keeps_keys_layout_and_other_values():
    expected = LOCALE
    for text in "Le rapport annuel", "Merci", "Il reste un vote", "Il reste # votes", "Oui", "Non":
        expected = expected.replace(text, text.upper())
    assert translate(LOCALE, "json") == expected
    source = '{"\\u00e9" : [1.50e+3, null, "\\u00e9\\/"], "a": "", "a": "b"}'
    assert translate(source, "json", list) == source


def test_random_translations_keep_locale_and_arguments():
    source = json.dumps({"icu": [ICU_MESSAGE, 3], **{text: text for text in FORMAT_CALLS}})
    expected_arguments = list_icu_arguments(Parser().parse(ICU_MESSAGE))
    for seed in range(200):
        locale = json.loads(translate(source.encode(), "json", create_random_translator(seed)))
        assert list(locale) == ["icu", *FORMAT_CALLS] and locale["icu"][1] == 3
        assert list_icu_arguments(Parser().parse(locale["icu"][0])) == expected_arguments
        for key, format_message in FORMAT_CALLS.items():
            assert format_message(locale[key])


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (ICU_MESSAGE, ["l'air libre", "_ votes", "Elle a _", "Il a _ votes", "_ à _, _ !"]),
        ("Salut {{name}}, ${a} $b $t(c) @:d.e %1$s", ["Salut _, _ _ _ _ _"]),
        ("\x1b[32mun\x1b[0m deux", ["un", "deux"]),
        ("50 % des votes", ["50 % des votes"]),
        ("Voir https://a.org/b%20c.", ["Voir _."]),
        ("un <0>lien</0> <fichier><br/>deux", ["un lien _", "deux"]),
        ("  -a, --all   tout voir\nune | deux", ["-a, --all", "tout voir", "une", "deux"]),
    ],
)
def test_message_units(message, expected):
    assert get_unit_texts(json.dumps(message), "json") == expected


def test_positional_placeholders_keep_their_order_and_named_ones_move():
    def reverse_spans(units):
        return [TextUnit.from_parts([x.spans[1], " and ", x.spans[0]]) for x in units]

    output = translate('["%s et %d", "{a} et {b}"]', "json", reverse_spans)
    assert output == '["%s and %d", "{b} and {a}"]'


def test_percent_sign_is_doubled_in_printf_format_only():
    assert translate_as('["5 %%", "5 %"]', "json", "5%", "5%") == '["5%%", "5%"]'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (LOCALE.replace('"Non"]', '"Non"'), "line 8: invalid JSON"),
        (LOCALE.replace("votes}}", "votes}"), "line 5: invalid ICU message"),
        ("\n" + "[" * 201 + "]" * 201, "line 2: nested deeper than the limit of 200"),
        ("[" * 1_000_000, "line 1: nested deeper than the limit of 200"),
        (json.dumps("{a, select, other {" * 40 + "}}" * 40), "line 1: invalid ICU message"),
    ],
    ids=range(5),
)
def test_malformed_locale_is_rejected(source, message):
    with pytest.raises(DocumentError, match=message):
        translate(source, "json")
