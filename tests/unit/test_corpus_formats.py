"""The field's corpus formats, in `data.train`, `data.valid` and `--test-set` alike."""

import csv
import gzip
import json
import random
import zipfile

import pytest
from helpers import INPUTS, write_lines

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
    (tmp_path / name.partition("::")[0]).write_text(text)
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
