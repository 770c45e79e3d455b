import io
import zipfile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from lxml import etree
from scripted_translators import create_random_translator, get_unit_texts, translate

from mt_dist.documents import DocumentError, parse_document

FIELD = (
    '<w:r><w:fldChar w:fldCharType="begin"/></w:r><w:r><w:instrText>REF a</w:instrText></w:r>'
    '<w:r><w:fldChar w:fldCharType="separate"/></w:r><w:r><w:t>le tableau</w:t></w:r>'
    '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
)
PARAGRAPH = f"""<w:p {nsdecls("w")}><w:pPr><w:jc w:val="center"/></w:pPr>
<w:r><w:t xml:space="preserve">Voir </w:t></w:r>{FIELD}<w:proofErr w:type="spellStart"/>
<w:bookmarkStart w:id="0" w:name="a"/><w:r><w:t xml:space="preserve"> et </w:t></w:r>
<w:bookmarkEnd w:id="0"/><w:hyperlink w:anchor="a"><w:r><w:t>le lien</w:t></w:r></w:hyperlink>
<w:del w:id="1"><w:r><w:delText>ancien</w:delText></w:r></w:del>
<w:r><w:tab/></w:r><w:sdt><w:sdtPr/><w:sdtContent>
<w:r><w:rPr><w:lang w:val="fr-FR"/></w:rPr><w:t>Le nom</w:t></w:r></w:sdtContent></w:sdt>
<w:r><w:pict><w:txbxContent><w:p><w:r><w:t>La zone</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>
</w:p>"""


@pytest.fixture(scope="module")
def source():
    document = docx.Document()
    document.styles.element.clear()  # its 400 kB would only slow the tests down
    paragraph = document.add_paragraph("Le vo")
    paragraph.add_run("te aura lieu ")
    paragraph.add_run("demain").bold = True
    paragraph.add_run(" & ici.")
    paragraph._p.addnext(parse_xml(PARAGRAPH))
    document.add_table(1, 1).cell(0, 0).text = "La cellule"
    document.sections[0].header.paragraphs[0].text = "Le titre"
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def read_members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def describe_element(element):
    """The tree without the runs of text, whose number a translation changes."""
    children = [
        describe_element(child)
        for child in element
        if child.find("{*}t") is None and etree.QName(child).localname != "proofErr"
    ]
    is_inline = etree.QName(element).localname == "p"
    return element.tag, element.items(), sorted(children, key=repr) if is_inline else children


def test_runs_are_merged_into_sentences(source):
    assert sorted(get_unit_texts(source, "docx")) == [
        *("La cellule", "La zone", "Le nom", "Le titre", "Le vote aura lieu demain & ici."),
        "Voir le tableau et le lien",
    ]


def test_translation_keeps_formatting(source):
    output = translate(source, "docx")
    document = docx.Document(io.BytesIO(output))
    runs = [(run.text, run.bold) for run in document.paragraphs[0].runs]
    assert runs == [("LE VOTE AURA LIEU ", None), ("DEMAIN", True), (" & ICI.", None)]
    assert document.paragraphs[1].hyperlinks[0].text == "LE LIEN"
    assert document.tables[0].cell(0, 0).text == "LA CELLULE"
    assert document.sections[0].header.paragraphs[0].text == "LE TITRE"
    body = read_members(output)["word/document.xml"].decode()
    assert all(text in body for text in ("LA ZONE", '<w:lang w:val="en"/>', ">ancien<", ">REF a<"))


def test_identity_translation_keeps_every_member(source):
    assert read_members(translate(source, "docx", list, None)) == read_members(source)


def test_random_translations_keep_structure(source):
    document = parse_document(source, "docx", None)
    expected = describe_element(etree.fromstring(read_members(source)["word/document.xml"]))
    for seed in range(40):
        output = document.render(create_random_translator(seed)(document.units))
        root = etree.fromstring(read_members(output)["word/document.xml"])
        assert describe_element(root) == expected
        assert [x.values()[0] for x in root.iter("{*}fldChar")] == ["begin", "separate", "end"]
        marks = root.iter("{*}bookmarkStart", "{*}bookmarkEnd")
        assert [x.tag.endswith("Start") for x in marks] == [True, False]
        assert all(x.getprevious() is None for x in root.iter("{*}pPr", "{*}sdtPr", "{*}rPr"))


def test_malformed_archive_is_rejected(source):
    for data, message in [
        (source[:-100], "not a valid DOCX file"),
        (source[:200] + bytes(50) + source[250:], "not a valid DOCX file"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "encrypted"),
        (write_members({"a.txt": "a"}), "no word/document.xml"),
        (write_members({"word/document.xml": "<a>\n<b></a>"}), "document.xml, line 2: invalid XML"),
        (write_members({"word/document.xml": " " * 100_001}), "limit of 100,000 bytes"),
    ]:
        with pytest.raises(DocumentError, match=message):
            parse_document(data, "docx", None, max_bytes=100_000)
