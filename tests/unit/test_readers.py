"""Every corpus format yields the pairs of `clean`, or an error that names the cause."""

import csv
import gzip
import lzma
import tarfile

import pyarrow.parquet
import pytest
from helpers import INPUTS

from mt_dist.config import DataConfig
from mt_dist.data.prepare import prepare
from mt_dist.errors import InputError

FRENCH, ENGLISH = (
    (INPUTS / f"clean.{code}").read_text("utf-8").splitlines() for code in ("fr", "en")
)
PAIRS = list(zip(FRENCH, ENGLISH, strict=True))


def prepare_inputs(*names, **options):
    """The first corpus is also `data.valid`, so that both read paths are tested."""
    names = tuple(str(INPUTS / name) if ":" not in str(name) else name for name in names)
    return prepare(DataConfig(train=names, valid=names[:1], **options))


def decode_pairs(data):
    decode = data.tokenizers.source.decode
    actual = []
    for pairs in data.train, data.valid_sets[0].dataset:
        rows = list(range(len(pairs)))
        sides = [
            map(decode, map(list, side.get_sentences(rows)))
            for side in (pairs.source, pairs.target)
        ]
        actual.append(list(zip(*sides, strict=True)))
    assert actual[1] == actual[0][: len(actual[1])]
    return actual[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ["clean", "notepad", "inner-breaks", "decomposed", "blank-rows"]),
        *((name, {}) for name in ["titled.tsv", "excel-fr.csv", "hub.jsonl"]),
        ("windows-1252", {"encoding": "windows-1252"}),
        ("utf-16", {"encoding": "utf-16"}),
        ("phrasebook.tsv", {"columns": ("2", "1")}),
        ("excel-fr.csv", {"columns": ("2", "3")}),
    ],
)
def test_corpus_format_yields_clean_pairs(name, options):
    data = prepare_inputs(name, **options)
    assert decode_pairs(data) == PAIRS
    assert data.digests["data.train"] == prepare_inputs("clean").digests["data.train"]


def test_report_lists_dropped_pairs_with_line_numbers():
    assert (
        "10 read, 6 kept\n          4  a side is empty (lines 3, 4, 9, 10)"
        in prepare_inputs("blank-rows").report
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("one-short", r"one-short.fr has 6 lines, but .*one-short.en has 5"),
        ("windows-1252", r"windows-1252.fr, line 1: .*data.encoding"),
        ("utf-16", r"utf-16.fr, line 1: .*data.encoding"),
        ("phrasebook.tsv", r"phrasebook.tsv: .*data.columns"),
        ("missing", r"missing.fr: no such file"),
        ("missing.csv", r"missing.csv: no such file"),
    ],
)
def test_unreadable_corpus_is_rejected(name, message):
    with pytest.raises(InputError, match=message):
        prepare_inputs(name)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.CSV", ";"), ("a.tsv", "\t")])
@pytest.mark.parametrize("header", [True, False])
def test_spreadsheet_dialects_yield_clean_pairs(tmp_path, name, delimiter, quoting, header):
    with (tmp_path / name).open("w", encoding="utf-8-sig", newline="") as file:
        rows = [["A title", ""], [" Fr", "EN "]] * header + PAIRS + [["", ""]]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert (
        decode_pairs(prepare_inputs(tmp_path / name, columns=() if header else ("1", "2"))) == PAIRS
    )


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ('"Oui, merci"\tYes\nNon\tNo\n', ["Oui, merci", "Non"]),  # Excel quotes a comma
        ('"Oui\tmerci"\t"Yes"\n"Non"\t"No"\n', ["Oui merci", "Non"]),
        ('"Oui, merci"\tYes, thanks\nNon\tNo\n', ['"Oui, merci"', "Non"]),  # no quoting convention
        ('"Oui\nmerci"\tYes, thanks\nNon\tNo\n', ["Oui merci", "Non"]),  # as pandas writes it
        ('"Oui"\tYes\nNon\tNo\n', ['"Oui"', "Non"]),
    ],
)
def test_tsv_quotes_are_literal_without_quoting_convention(tmp_path, text, sources):
    (tmp_path / "a.tsv").write_text(text)
    actual = decode_pairs(prepare_inputs(tmp_path / "a.tsv", columns=("1", "2")))
    assert [source for source, _ in actual] == sources


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "fr,en\nOui,Yes\nOui, merci,Yes thanks\n", "line 3: expected 2 columns, got 3"),
        ("a.csv", 'fr,en\n"Oui,Yes\nNon,No\n', "unbalanced quotes"),
        ("a.tsv", "fr\ten\nOui\nmerci\tYes\n", "line 2: expected 2 columns, got 1"),
        ("a.tsv", "", "is empty"),
        ("a.jsonl", '{"fr": "Oui", "en": "Yes"}\n{"fr": \n', "line 2: not JSON"),
        ("a.jsonl", '{"de": "Ja", "en": "Yes"}\n', "no field 'fr' among de, en"),
        ("a.parquet", "text", "not Parquet"),
        ("a.tgz", "text", "corrupt"),
    ],
)
def test_malformed_table_error_names_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        prepare_inputs(tmp_path / name)


def test_compressed_files_archives_and_parquet_yield_clean_pairs(tmp_path):
    (tmp_path / "c.fr.gz").write_bytes(gzip.compress((INPUTS / "clean.fr").read_bytes()))
    (tmp_path / "c.en.xz").write_bytes(lzma.compress((INPUTS / "clean.en").read_bytes()))
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress((INPUTS / "titled.tsv").read_bytes()))
    pyarrow.parquet.write_table(
        pyarrow.table({"en": ENGLISH, "fr": FRENCH}), tmp_path / "p.parquet"
    )
    with tarfile.open(tmp_path / "fr-en.tgz", "w:gz") as archive:
        for code in "en", "fr":
            archive.add(INPUTS / f"clean.{code}", f"europarl-v7.fr-en.{code}")
    for name in "c", "t.tsv.gz", "p.parquet", "fr-en.tgz":
        assert decode_pairs(prepare_inputs(tmp_path / name)) == PAIRS

    (tmp_path / "cut.tgz").write_bytes((tmp_path / "fr-en.tgz").read_bytes()[:-150])
    with pytest.raises(InputError, match=r"cut\.tgz is corrupt or truncated"):
        prepare_inputs(tmp_path / "cut.tgz")


def test_multiple_corpora_and_reversed_direction():
    assert decode_pairs(prepare_inputs("clean", "hub.jsonl")) == PAIRS * 2
    assert decode_pairs(prepare_inputs("titled.tsv", source="en", target="fr")) == [
        p[::-1] for p in PAIRS
    ]
