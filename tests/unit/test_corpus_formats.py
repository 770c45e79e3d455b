"""The field's corpus formats, in `data.train`, `data.valid` and `--test-set` alike."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile

import pytest
from helpers import INPUTS, RUN, write_lines

from mt_dist import InputError
from mt_dist.config import DataConfig
from mt_dist.config.evaluation import load_job
from mt_dist.data.prepare import prepare
from mt_dist.data.readers import xml_stream
from mt_dist.data.readers.dispatch import open_corpus
from mt_dist.evaluation.test_sets import load_test_sets
from mt_dist.text import lines

FORMATS = INPUTS / "formats"
BOOK_PAIRS = [(f"Il y a {n} livres.", f"There are {n} books.") for n in range(2, 62)]
DEBATE_PAIRS = [
    ("Le débat est clos.", "The debate is closed."),
    ("Le vote aura lieu demain.", "The vote will take place tomorrow."),
    ("Je vous remercie pour votre réponse.", "Thank you for your reply."),
]


def read_test_set(spec, languages=("fr", "en"), columns=()):
    job = load_job(None, {"models": "unused", "test_sets": [spec], "columns": columns})
    (test_set,) = load_test_sets(job, list(languages))
    return list(zip(test_set.sources, *test_set.references, strict=True))


def read_pairs(name, source="fr", target="en", columns=()):
    config = DataConfig(source=source, target=target, columns=columns)
    pairs = [row[1:] for row in open_corpus(str(name), config).read_rows()]
    assert read_test_set(name, (source, target), columns) == pairs
    return pairs


def format_tmx(*units, doctype=""):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        + "</tu>"
        for unit in units
    )
    return f"{doctype}<tmx><body>{body}</body></tmx>"


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        *((name, (), BOOK_PAIRS) for name in ["pairs.json", "pairs.tmx", "en-fr.txt.zip"]),
        ("fra.txt", ("2", "1"), BOOK_PAIRS),
        ("pairs.tsv", (), DEBATE_PAIRS),
        (f"test-src.fr.sgm::{FORMATS}/test-ref.en.sgm", (), DEBATE_PAIRS),
        ("wmt.xml", (), DEBATE_PAIRS),
        (f"wmt.xml::{FORMATS}/wmt.xml", (), DEBATE_PAIRS),
    ],
    ids=lambda value: value[:15] if isinstance(value, str) else "",
)
def test_format_yields_its_pairs(name, columns, expected):
    assert read_pairs(FORMATS / name, columns=columns) == expected


def test_pair_of_files_may_have_any_names(tmp_path):
    sources, targets = zip(*DEBATE_PAIRS, strict=True)
    files = write_lines(tmp_path / "a.txt", sources), write_lines(tmp_path / "b", targets)
    assert read_pairs(f"{files[0]}::{files[1]}") == DEBATE_PAIRS
    with pytest.raises(
        InputError, match=r"no known corpus format \(\.tsv, .*\.tmx.*SOURCE::TARGET"
    ):
        read_pairs(files[1])


@pytest.mark.parametrize("indent", [None, 2])
def test_json_array_is_read_across_blocks(tmp_path, monkeypatch, indent):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 7)
    records = [{"fr": source, "en": target} for source, target in DEBATE_PAIRS]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=indent), "utf-8-sig")
    assert read_pairs(tmp_path / "a.json") == DEBATE_PAIRS


def test_tmx_omits_native_codes_and_selects_regional_variant(tmp_path):
    french = 'Un <bpt i="1">&lt;b></bpt>gros<ept i="1">&lt;/b></ept> <hi>camion</hi> &amp; moi'
    text = format_tmx(
        {"FR": french, "en-GB": "lorry", "en-US": "truck"}, {"fr": "Oui", "en": "Yes"}
    )
    (path := tmp_path / "a.tmx.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    assert read_pairs(path, target="en_US") == [("Un gros camion & moi", "truck"), ("Oui", "Yes")]
    with pytest.raises(InputError, match="unit 1: en could be en-GB or en-US"):
        read_pairs(path)


def test_tmx_unit_without_translation_is_dropped_from_training_but_not_from_test_set(tmp_path):
    (path := tmp_path / "a.tmx").write_text(format_tmx({"fr": "Oui", "en": "Yes"}, {"fr": "Non"}))
    report = prepare(DataConfig(train=(str(path),), valid=(str(path),), tokenizer="words")).report
    assert "a side is empty (lines 2)" in report
    with pytest.raises(InputError, match="row 2: one side is empty"):
        read_test_set(path)


def test_sgml_keeps_unescaped_text_and_rejects_reordered_documents(tmp_path):
    first = '<DOC docid="a"><seg id=1>R&D < 5 &amp;\n&copy=2</seg><seg id="2"></seg></DOC>'
    second = '<doc docid="b"><seg id="1">B</seg></doc>'
    source = write_lines(tmp_path / "src.sgm", [first, second])
    assert read_pairs(f"{source}::{source}")[0] == ("R&D < 5 & &copy=2",) * 2
    reference = write_lines(tmp_path / "ref.sgm", [second, first])
    with pytest.raises(InputError, match=r"segment 1 is a/1 in .*src\.sgm, but b/1 in"):
        read_test_set({"source": source, "references": reference})


def test_xml_entities_are_never_expanded(tmp_path):
    secret = write_lines(tmp_path / "secret", ["secret"])
    for definition in f'SYSTEM "{secret.as_uri()}"', '"text"':
        doctype = f"<!DOCTYPE tmx [<!ENTITY x {definition}>]>"
        (tmp_path / "a.tmx").write_text(format_tmx({"fr": "&x;", "en": "Yes"}, doctype=doctype))
        with pytest.raises(InputError, match="the entity &x; is not expanded"):
            read_pairs(tmp_path / "a.tmx")


def test_xml_size_limit_applies_to_each_element(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    monkeypatch.setattr(xml_stream, "MAX_ELEMENT_BYTES", 500)
    assert read_pairs(FORMATS / "pairs.tmx") == BOOK_PAIRS
    (tmp_path / "a.tmx").write_text(format_tmx({"fr": "a" * 1000, "en": "b"}))
    with pytest.raises(InputError, match="no complete <tu> element within the limit"):
        read_pairs(tmp_path / "a.tmx")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"fr": "Oui", "en": "Yes"}, {"fr": "No', "row 2: not JSON, truncated"),
        ("a.json", '[{"fr": "Oui", "en": "Yes"}', "row 2: not JSON, truncated"),
        ("a.json", "[" * 100_000, "row 1: not JSON"),
        ("a.json", '[["Oui", "Yes"]]', "row 1: not an object"),
        ("a.tmx", format_tmx({"de": "Ja", "en": "Yes"}), "the last has de, en. Set data.source"),
        ("a.tmx", format_tmx({"fr": "Oui", "en": "Yes"})[:-10], "not valid XML"),
        ("a.tmx", "\n" + format_tmx({"fr": "Oui&nbsp;!", "en": "Yes"}), "line 2: .*'nbsp'"),
        ("a.tmx", format_tmx({"fr": "<x:b>Oui</x:b>", "en": "Yes"}), "line 1: .*prefix x"),
        ("a.tmx", '<?xml version="1.0" encoding="rot13"?><tmx/>', "unknown encoding rot13"),
        ("a.tmx", '<?xml version="1.0" encoding="ascii"?>\n<é/>', "line 2: not ascii text"),
        ("a.xml::a.xml", "<doc><seg>&#1;</seg></doc>", "line 1: a control character"),
        ("a.json", "[" + " " * 200_000 + "x", "row 1: not JSON"),
        ("a.xml", "<html></html>", "no <doc> with a <src> and a <ref>"),
        ("a.tmx::a.tmx", "<tmx/>", "has both languages"),
        ("a.zip", "text", "corrupt"),
        ("a.sgm::a.sgm", '<doc><seg id="1">Oui</seg>', "truncated"),
        ("a.sgm::a.sgm", '<seg id="1">Oui\n<seg id="2">Non</seg>', "line 2: unbalanced <seg>"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_corpus_error_names_cause(tmp_path, monkeypatch, name, text, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name.partition("::")[0]).write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_pairs(name)


def test_zip_member_with_wrong_checksum_is_rejected(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.fr", "Oui\n")
        archive.writestr("a.en", "Yes\n")
    path.write_bytes(path.read_bytes().replace(b"Oui", b"Non"))
    with pytest.raises(InputError, match=r"a\.fr in .*corrupt"):
        read_pairs(path)


def test_rare_malformed_row_is_dropped_only_from_training_data():
    name = str(FORMATS / "stray-tab.tsv")
    report = prepare(DataConfig(train=(name,), valid=(str(INPUTS / "clean"),))).report
    assert "60 read, 59 kept" in report and "stray delimiter (lines 47)" in report
    for read in read_test_set, lambda name: prepare(DataConfig(train=(name,), valid=(name,))):
        with pytest.raises(InputError, match="line 47: expected 2 columns, got 3"):
            read(name)


@pytest.mark.parametrize("index", [0, 50])
@pytest.mark.parametrize("row", ["Yes\tthanks\tOui\tCredit", "Yes Oui\tCredit"])
def test_shifted_row_without_header_is_found_at_any_index(tmp_path, row, index):
    rows = (FORMATS / "fra.txt").read_text().splitlines()
    rows.insert(index, row)
    with pytest.raises(InputError, match=f"line {index + 1}: expected 3 columns"):
        read_pairs(write_lines(tmp_path / "a.txt", rows), columns=("2", "1"))


def test_many_malformed_rows_reject_training_data(tmp_path):
    path = write_lines(
        tmp_path / "a.jsonl", ['{"fr": "Oui", "en": "Yes"}'] * 57 + ["{", "[]", "{}"]
    )
    with pytest.raises(InputError, match=r"line 58: not JSON.*\n3 of 60 rows are malformed"):
        prepare(DataConfig(train=(str(path),)))


def test_open_quote_never_merges_rows(tmp_path):
    header, *rows = (FORMATS / "swallow.tsv").read_text().splitlines()
    assert read_pairs(FORMATS / "swallow.tsv") == [tuple(row.split("\t")) for row in rows]
    # With more quoted cells, the file is a spreadsheet's, in which the quote opens a cell.
    with pytest.raises(InputError, match="line 38: ambiguous quote"):
        read_pairs(write_lines(tmp_path / "a.tsv", [header, *rows, rows[0]]))


@pytest.mark.parametrize("seed", range(3))
def test_tsv_quoting_does_not_depend_on_row_order(tmp_path, seed):
    header, *rows = (FORMATS / "excel-late-quotes.tsv").read_text().splitlines()
    expected = read_pairs(FORMATS / "excel-late-quotes.tsv")
    assert expected[-1] == ("Oui, merci.", "Yes, thanks.")
    random.Random(seed).shuffle(rows)
    assert sorted(read_pairs(write_lines(tmp_path / "a.tsv", [header, *rows]))) == sorted(expected)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_quoted_tsv_cell_may_contain_line_break(tmp_path, quoting):
    pairs = [("Oui,\nmerci", "Yes, thanks"), ("Non", "No")]
    with (tmp_path / "a.tsv").open("w", newline="") as file:
        rows = [["id", "fr", "en"], *([index, *pair] for index, pair in enumerate(pairs))]
        csv.writer(file, delimiter="\t", quoting=quoting).writerows(rows)
    assert read_pairs(tmp_path / "a.tsv") == pairs


def test_json_white_space_does_not_count_towards_the_item_limit(tmp_path):
    record = '{"fr": "Oui", "en": "Yes"}'
    (tmp_path / "a.json").write_text(
        (" " * 2_200_000).join(["", "[", record, ",", record, "]", ""])
    )
    assert read_pairs(tmp_path / "a.json") == [("Oui", "Yes")] * 2


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('<ph type="lb"/>', " "),
        ("<ph>&lt;br/&gt;</ph>", " "),
        ('<ph>&lt;w:br w:type="page"/></ph>', " "),
        ("<ut>{\\line}</ut>", " "),
        ("<ph>\n</ph>", " "),
        ('<bpt i="1" type="bold">&lt;b></bpt>', ""),
        ("<ph>{\\b }</ph>", ""),
    ],
)
def test_tmx_break_code_separates_words(tmp_path, code, expected):
    (tmp_path / "a.tmx").write_text(format_tmx({"fr": f"lieu{code}demain", "en": "tomorrow"}))
    assert read_pairs(tmp_path / "a.tmx") == [(f"lieu{expected}demain", "tomorrow")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "windows-1252"])
def test_tmx_control_character_makes_only_its_unit_malformed(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 3)
    texts = ["a&#xB;b", "d&#233;jà &amp;#1;", "a\x1fb", "a&#0;b", "a&#xD800;b", "fin"]
    declaration = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>'
    units = [{"fr": text, "en": "x", "de": "&#1;"} for text in texts]
    (path := tmp_path / "a.tmx").write_text(format_tmx(*units, doctype=declaration), encoding)
    rows = list(open_corpus(str(path), DataConfig()).parse_rows())
    assert [row.number for row in rows if len(row) == 2] == [1, 3, 4, 5]
    assert [row for row in rows if len(row) == 3] == [(2, "déjà &#1;", "x"), (6, "fin", "x")]


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_zip_may_contain_tmx_or_regional_language_codes(tmp_path):
    tmx = (FORMATS / "pairs.tmx").read_bytes()
    path = write_zip(tmp_path / "a.tmx.zip", {"README": "", "a.TMX": tmx, "__MACOSX/._a.TMX": ""})
    assert read_pairs(path) == BOOK_PAIRS
    members = {
        "a.en-zh_CN.en": "Yes",
        "a.en-zh_CN.zh_CN": "是",
        "a.en-zh_CN.xml": "",
        "LICENSE": "",
    }
    assert read_pairs(write_zip(path, members), "en", "zh") == [("Yes", "是")]
    with pytest.raises(InputError, match="zh could be zh_CN or zh_TW"):
        read_pairs(write_zip(path, members | {"a.zh_TW": "是"}), "en", "zh")


def test_zip_member_name_with_invalid_utf8_is_rejected(tmp_path):
    path = write_zip(tmp_path / "a.zip", {"é.fr": "Oui", "é.en": "Yes"})
    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xe9\xe9"))
    with pytest.raises(InputError, match="member name"):
        read_pairs(path)


@pytest.mark.parametrize(
    "name", ["a.tgz", "a.tar.xz", "a.tar.bz2", "a.tsv.gz", "a.tsv.xz", "a.tsv.bz2"]
)
def test_flipped_bit_in_compressed_corpus_never_changes_pairs(tmp_path, name):
    content = io.BytesIO()
    if "tsv" in name:
        content.write("".join(f"{x}\t{y}\n" for x, y in [("fr", "en"), *BOOK_PAIRS]).encode())
    else:
        with tarfile.open(fileobj=content, mode="w") as archive:
            for language, texts in zip(("fr", "en"), zip(*BOOK_PAIRS, strict=True), strict=True):
                archive.add(write_lines(tmp_path / language, texts), f"a.{language}")
    compress = {"gz": gzip, "xz": lzma, "z2": bz2}[name[-2:]].compress
    split = content.getvalue().index(b"There are 30 books.\n") + 20
    data = compress(content.getvalue()[:split]) + compress(content.getvalue()[split:])  # as pbzip2
    (path := tmp_path / name).write_bytes(data)
    assert read_pairs(path) == BOOK_PAIRS
    rejected_count = 0
    for index in random.Random(0).sample(range(len(data)), 40):
        path.write_bytes(data[:index] + bytes([data[index] ^ 4]) + data[index + 1 :])
        try:
            assert read_pairs(path) == BOOK_PAIRS
        except InputError:
            rejected_count += 1
    assert rejected_count > 30


@pytest.mark.parametrize("spec", [RUN, RUN / "valid.json"], ids=["directory", "file"])
def test_run_is_a_test_set_of_its_validation_pairs(spec):
    expected = list(zip(*json.loads((RUN / "valid.json").read_bytes()), strict=True))
    assert read_test_set(spec) == read_test_set(spec, languages=()) == expected
    with pytest.raises(InputError, match="are fr-en, not en-fr"):
        read_test_set(spec, ("en", "fr"))
