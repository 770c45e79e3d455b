import pytest
from lxml import etree
from scripted_translators import create_random_translator, get_unit_texts, read_sample, translate

from mt_dist.documents import DocumentError

VERSION_1 = read_sample("units.xlf")
VERSION_2 = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0"
 version="2.1" srcLang="fr-CA">
<x:file id="f"><x:unit id="1"><x:notes><x:note>Une note</x:note></x:notes>
  <x:segment state='initial'>
    <x:source>Le <x:pc id="1">vote <x:ph id="2"/></x:pc> de <x:sc id="3"/>ce<x:ec startRef="3"/>\
 soir, <x:mrk id="4" translate="no">ici</x:mrk></x:source>
  </x:segment>
  <x:ignorable><x:source> </x:source></x:ignorable>
  <x:segment><x:source><![CDATA[Un & %s]]></x:source><x:target order="1"/></x:segment>
  <x:segment><x:source>Merci.</x:source><x:target>Cheers.</x:target></x:segment></x:unit>
<x:group id="g" translate="no">
<x:unit id="2"><x:segment><x:source>Non</x:source></x:segment></x:unit>
</x:group></x:file></x:xliff>"""


def wrap_unit(content):
    return (
        f'<xliff version="1.2"><file><body><trans-unit>{content}</trans-unit></body></file></xliff>'
    )


def describe_codes(element):
    return sorted((x.tag, x.items(), describe_codes(x)) for x in element)


def test_version_1_adds_one_target():
    target = (
        '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
        'LE DÉBAT EST <g id="a">CLOS</g>.<x id="b"/></target>'
    )
    assert translate(VERSION_1, "xliff") == VERSION_1.replace("</source>", f"</source>{target}", 1)


def test_version_2_adds_targets_and_language():
    assert get_unit_texts(VERSION_2, "xliff") == ["Le vote _ de ce soir, _", "Un & _"]
    output = translate(VERSION_2, "xliff")
    assert 'srcLang="fr-CA" trgLang="en">' in output
    assert output.count('<x:segment state="translated" subState="mt-dist:needs-review">') == 2
    assert '</x:source>\n    <x:target>LE <x:pc id="1">VOTE <x:ph id="2"/></x:pc> DE' in output
    assert ']]></x:source><x:target order="1">UN &amp; %s</x:target>' in output
    assert translate(output, "xliff") == output


@pytest.mark.parametrize(("source", "count"), [(VERSION_1, 2), (VERSION_2, 3)], ids=["1", "2"])
def test_targets_have_codes_of_their_sources(source, count):
    for translator in [list, *map(create_random_translator, range(60))]:
        root = etree.fromstring(translate(source.encode(), "xliff", translator))
        targets = list(root.iter("{*}target"))
        assert len(targets) == count
        for target in targets:
            original = target.getprevious()
            assert describe_codes(target) == describe_codes(original)
            if translator is list and target.text != "Cheers.":
                assert list(target.itertext()) == list(original.itertext())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<source>Un</source><target state="new">Un</target>', ["Un"]),
        ('<source>Un <bpt id="1">&lt;b></bpt>mot<ept id="1">b</ept> ici</source>', ["Un mot ici"]),
        ('<source>Un<x ctype="lb"/>Deux</source>', ["Un", "Deux"]),
        (
            '<source>Un. Deux.</source><seg-source><mrk mtype="seg">Un.</mrk> '
            '<mrk mtype="seg">Deux.</mrk></seg-source>',
            ["Un.", "Deux."],
        ),
        (
            '<source>{N, plural, =1 {un vote} other {<x id="n"/> votes}}</source>',
            ["un vote", "_ votes"],
        ),
    ],
)
def test_units(content, expected):
    assert get_unit_texts(wrap_unit(content), "xliff") == expected


@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16"])
def test_declared_encoding_is_kept(encoding):
    source = VERSION_1.replace("UTF-8", encoding)
    assert translate(source.encode(encoding), "xliff").decode(encoding) == translate(
        source, "xliff"
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (VERSION_1.replace("</g>", ""), "line 5: invalid XML: mismatched tag"),
        (
            VERSION_1.replace('"en"', '"de"'),
            "line 3: target-language is de, but the model is fr-en",
        ),
        ('<!DOCTYPE a [<!ENTITY e "b">]><xliff>&e;</xliff>', "line 1: the entity &e; is not"),
        ("<tmx/>", "the root element is <tmx>"),
        (wrap_unit("<g>" * 200 + "</g>" * 200), "nested deeper than the limit of 200"),
    ],
    ids=range(5),
)
def test_malformed_file_is_rejected(source, message):
    with pytest.raises(DocumentError, match=message):
        translate(source, "xliff")
