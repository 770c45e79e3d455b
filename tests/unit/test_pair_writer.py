"""`prepare --output` and `--rejected`."""

import gzip
from pathlib import Path

import pytest
from helpers import write_corpus

from mt_dist import prepare_data
from mt_dist.errors import InputError

PAIRS = [
    ("Bonjour  Marie.", "Hello Marie."),
    ("", "=1+1"),
    ('"un" ' * 30, "one"),
    ("Merci\tbien", "Thanks"),
]


@pytest.fixture
def overrides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "train", *zip(*PAIRS, strict=True))
    write_corpus(tmp_path / "dev", ["Oui."], ["Yes."])
    for language, text in ("fr", b"Non.\n\n"), ("en", b"No.\nNone.\n"):
        Path(f"extra.{language}.gz").write_bytes(gzip.compress(text))
    values = {"train": "train,extra", "valid": "dev", "tokenizer": "words", "max_length": 20}
    return {f"data.{key}": value for key, value in (values | {"case_noise_rate": 0.5}).items()}


def test_each_pair_is_written_once_without_augmentation(overrides):
    for prefix in "out/first", "out/cached":
        report = prepare_data("demo", overrides, output_prefix=prefix, rejected_path="r.tsv").report
        assert Path(f"{prefix}.fr").read_text("utf-8") == "Bonjour Marie.\nMerci bien\nNon.\n"
        assert Path(f"{prefix}.en").read_text("utf-8") == "Hello Marie.\nThanks\nNo.\n"
        assert Path("r.tsv").read_text("utf-8").splitlines() == [
            "corpus\tline\treason\tfr\ten",
            "train\t2\tempty\t\t =1+1",
            f"train\t3\ttoo_long\t {PAIRS[2][0].strip()}\tone",
            "extra\t2\tempty\t\tNone.",
        ]
        assert "16.7% that are too long, raise data.max_length" in report


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({"output_prefix": "train"}, "also an input"),
        ({"rejected_path": "dev.en"}, "also an input"),
        ({"output_prefix": "extra"}, "instead of the input extra.fr.gz"),
        ({"output_prefix": "new", "rejected_path": "./new.en"}, "both name"),
        ({"output_prefix": "."}, "is a directory"),
    ],
)
def test_output_that_would_lose_data_is_rejected(overrides, tmp_path, paths, message):
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        prepare_data("demo", overrides, **paths)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents
