import pytest
from scripted_model import ScriptedModel, load_pretrained

from mt_dist import InputError, Translator
from mt_dist.text.glossary import Glossary
from mt_dist.text.units import Span, SpanKind, TextUnit

TERMS = {
    **{"débat": "talk", "débat public": "town hall", "CE": "EC", "G20": "Group of 20"},
    **{"État": "Realm", "cœur": "core", "soeur": "sibling", "porte": "gate", "côte": "coast"},
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Le débat public et le débat", "Le town hall et le talk"),
        ("LE DÉBAT, LE DEBAT ET LE CŒUR", "LE TALK, LE TALK ET LE CORE"),
        ("Débat public", "Town hall"),
        ("Le G20 et la CE", "Le Group of 20 et la EC"),
        ("Un Etat, un coeur et une sœur", "Un Realm, un core et une sibling"),
        ("Le <b>débat</b> public ici", "Le <b>town hall</b> ici"),
        ("Le dé<i>bat</i> ici", "Le <i>talk</i> ici"),
        ("Ce sont des débats, un état et une cote.", None),
        ("Le porte-parole est ici", None),
        ("Voir https://example.org/débat demain.", None),
    ],
)
def test_longest_whole_term_is_replaced(source, expected):
    assert ScriptedModel(glossary=TERMS).translate(source) == (expected or source)


@pytest.mark.parametrize(
    ("output", "translation", "expected"),
    [
        ("It is a {0}", "offer", "It is an offer"),
        ("It is an {0}", "bid", "It is a bid"),
        ("It is an {0}", "unit", "It is a unit"),
        ("A {0} it is", "hour", "An hour it is"),
        ("It is plan A {0}", "offer", "It is plan A offer"),
    ],
)
def test_article_agrees_with_term(output, translation, expected):
    model = ScriptedModel.from_outputs(output, glossary={"offre": translation})
    assert model.translate("Une offre ici") == expected


def test_term_is_plain_text_in_unit_so_that_format_escapes_it():
    image = Span(0, 0, SpanKind.MARKUP, "<img>")
    unit = TextUnit.from_parts(["La recherche ici", image])
    actual = ScriptedModel(glossary={"recherche": "R&D <x>"}).translate_unit(unit)
    assert actual == TextUnit.from_parts(["La R&D <x> ici", image])


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.tsv", 'été\tsummer\tnote\nun, deux\tsay "hi"\t\n#vote\t#poll\n', "utf-8"),
        ("a.txt", '# A glossary, by me\nété\tsummer\n\nun, deux\tsay "hi"\n#vote\t#poll', "utf-8"),
        ("a.tsv", '"été"\tsummer\r\n"un, deux"\t"say ""hi"""\r\n#vote\t#poll\r\n', "utf-16"),
        ("a.csv", 'été,summer,FR,EN\n"un, deux","say ""hi""",FR,EN\n#vote,#poll\n', "utf-8-sig"),
        ("a.csv", 'Source;Target\nété;summer\nun, deux;"say ""hi"""\n#vote;#poll\n', "utf-8"),
        ("a.tsv", 'EN\tFR\nsummer\tété\nsay "hi"\tun, deux\n#poll\t#vote\n', "utf-8"),
    ],
)
def test_file_is_read_as_tools_save_it(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    terms = Glossary(tmp_path / name, ("fr", "en")).find_terms("été un, deux #vote source en")
    assert [translation for *_, translation in terms] == ["summer", 'say "hi"', "#poll"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("été\tsummer\n".encode("windows-1252"), "line 1: not utf-8 text; save the file as UTF-8"),
        (b"a\tb\nc\n", "line 2: expected a term and its translation"),
        (b"a\tb\nc\t\n", "line 2: expected a term and its translation"),
        (b"a\tb\na\tc\n", "line 2: 'a' already has a translation"),
    ],
)
def test_invalid_file_is_rejected_with_its_line(tmp_path, content, message):
    (tmp_path / "a.tsv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        Glossary(tmp_path / "a.tsv")


@pytest.mark.parametrize("name", ["a.tsv", "a.csv"])
def test_empty_file_has_no_terms(tmp_path, name):
    (tmp_path / name).write_text("# nothing yet\n")
    assert not list(Glossary(tmp_path / name).find_terms("nothing yet"))


def test_glossary_of_call_has_priority_and_does_not_persist():
    translator = Translator(load_pretrained().backend, glossary={"débat": "talk", "vote": "poll"})
    assert translator.translate(["débat", "vote"], glossary={"vote": "say"}) == ["talk", "say"]
    assert translator.translate(["vote"]) == ["poll"]


@pytest.mark.parametrize("options", [{"glossary": {"a": ""}}, {"glossary": {}, "raw": True}])
def test_invalid_glossary_is_rejected(options):
    with pytest.raises(InputError, match="glossary"):
        Translator(load_pretrained().backend, **options)
