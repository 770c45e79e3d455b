"""What all formats share: detection, decoding, limits, and errors for corrupt input."""

import random
from contextlib import suppress

import pytest
from scripted_translators import (
    DOCUMENTS,
    FRAGMENTS,
    map_text,
    read_sample,
    translate,
    translate_as,
)

from mt_dist.documents import DocumentError, detect_format, parse_document
from mt_dist.errors import InputError

SAMPLES = sorted(path.name for path in DOCUMENTS.iterdir())


def test_format_is_detected_by_suffix():
    names = "a/B.HTM", "a.pot", "a.txt", "a.fr", "md"
    assert list(map(detect_format, names)) == ["html", "po", "text", None, None]


def test_plain_text_keeps_blank_lines_and_line_ends():
    assert translate("un\r\n\r\n \ndeux", "text") == "UN\r\n\r\n \nDEUX"


@pytest.mark.parametrize("name", SAMPLES)
def test_byte_order_mark_is_kept(name):
    text, format_name = read_sample(name), detect_format(name)
    output = translate(text.encode("utf-8-sig"), format_name)
    assert output == translate(text, format_name).encode("utf-8-sig")


@pytest.mark.parametrize("name", SAMPLES)
def test_cr_line_ends_are_kept(name):
    text, format_name = read_sample(name).replace("\r", ""), detect_format(name)
    output = translate(text.replace("\n", "\r"), format_name)
    assert output == translate(text, format_name).replace("\n", "\r")


@pytest.mark.parametrize("name", SAMPLES)
def test_empty_translation_keeps_source(name):
    text, format_name = read_sample(name), detect_format(name)
    output = translate(text, format_name, map_text(lambda _: " "))
    assert output == translate(text, format_name, list)


@pytest.mark.parametrize("name", SAMPLES)
def test_corrupt_sample_is_translated_or_rejected(name):
    rng, sample = random.Random(0), read_sample(name)
    for _ in range(150):
        text = sample
        for start in rng.sample(range(len(sample)), 3):
            text = text[:start] + rng.choice(FRAGMENTS) + text[start + rng.choice([0, 1, 20]) :]
        with suppress(DocumentError):
            assert translate(text, detect_format(name)).encode()


def test_other_encoding_needs_option_and_gives_utf8():
    data = "un\n\nété".encode("cp1252")
    with pytest.raises(DocumentError, match=r"a\.md, line 3: not utf-8 text; set --encoding"):
        parse_document(data, "markdown", None, name="a.md")
    document = parse_document(data, "markdown", None, encoding="cp1252")
    assert document.render(document.units) == "un\n\nété".encode()
    assert translate_as("été".encode("utf-16"), "markdown", "à") == "à".encode()


def test_limits_and_unknown_format_are_named():
    with pytest.raises(DocumentError, match="limit of 10 bytes"):
        parse_document(b"a" * 11, "html", None, max_bytes=10)
    with pytest.raises(DocumentError, match="limit of 1,000,000 characters"):
        parse_document("a" * 1_000_001, "html", None)
    with pytest.raises(InputError, match="must be one of text, html"):
        parse_document("", "pdf", None)
