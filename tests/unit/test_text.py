import gzip
import io
import lzma
import unicodedata
from collections import Counter

import pytest
from helpers import INPUTS, generate_pairs
from hypothesis import example, given
from hypothesis import strategies as st

from mt_dist.config.encoding import UTF8, Encoding
from mt_dist.errors import InputError
from mt_dist.text import lines
from mt_dist.text.language_rules import LanguageRules
from mt_dist.text.lines import read_blocks, read_lines
from mt_dist.text.normalize import normalize
from mt_dist.text.pipeline.segmentation import split_into_segments
from mt_dist.text.special_tokens import UNK
from mt_dist.text.subwords import SentencePieceTokenizer
from mt_dist.text.words import WordTokenizer, split_as_tutorial, split_words

ANY_TEXT = st.text(st.characters(exclude_categories=[]))


@pytest.fixture(scope="module")
def subwords():
    sources, targets = generate_pairs(200)
    return SentencePieceTokenizer.train(sources + targets, 8000)


class SingleByteStream(io.BytesIO):
    def read1(self, size):
        return super().read1(1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  a\u00a0\u202f b\t\r\u2028c\x85", "a b c"),
        ("\ufeffco\u00adop\u200bérer\u200e", "coopérer"),
        ("e\u00ad\u0301", "é"),
        ("10⁶ m² ﬁn", "10⁶ m² ﬁn"),
        ("می\u200cخواهم", "می\u200cخواهم"),
    ],
)
def test_normalize_examples(text, expected):
    assert normalize(text) == expected


@given(ANY_TEXT)
def test_normalize_is_idempotent_and_yields_one_line(text):
    clean = normalize(text)
    assert normalize(clean) == clean == " ".join(clean.split())
    assert unicodedata.is_normalized("NFC", clean) and len(clean.splitlines()) <= 1


@given(ANY_TEXT)
@example("▁a ▁ b▁▁")
@example("<eos> <unk> <s> </s> <0x0A> 😀 \ufffd ▅")
def test_subword_tokenizer_round_trips_any_text(subwords, text):
    (ids,) = subwords.encode([normalize(text)])
    assert subwords.decode(ids) == normalize(text)
    assert all(token > UNK for token in ids)


def test_subword_tokenizer_decodes_newline_byte_as_space(subwords):
    newline = next(i for i in range(len(subwords)) if subwords.id_to_piece(i) == "<0x0A>")
    (word,) = subwords.encode(["rapport"])
    assert subwords.decode([*word, newline, *word]) == "rapport rapport"


@given(ANY_TEXT)
@example("L'être (peut-être) coûte 1,5 €... « Non ! »")
def test_word_tokenizer_round_trips_known_words(text):
    text = normalize(text)
    words = WordTokenizer.from_counts("words", Counter(split_words(text)), 10_000)
    assert words.decode(words.encode([text])[0]) == text


def test_split_words_preserves_accents_digits_and_hyphens():
    assert split_words("Être peut-être 1,5") == ["Être", "peut-être", "1,5"]


def test_word_tokenizer_maps_unknown_words_and_special_pieces_to_unk():
    words = WordTokenizer("tutorial", ["oui", ".", ""])
    assert words.encode(["Oui <eos> non."]) == [[4, UNK, UNK, 5, 6]]
    assert words.decode([4, UNK, 5, 6]) == "oui <unk> ."


def test_tutorial_splitter_matches_tutorial_cleaning():
    assert split_as_tutorial("Être là, en 1999!") == ["", "tre", "là", ",", "en", "!", ""]
    assert split_as_tutorial("Reprise de la session") == ["reprise", "de", "la", "session"]
    assert split_as_tutorial("1999") == []


@given(st.text("ab.!, 。"), st.integers(1, 12))
def test_segments_respect_max_length_and_preserve_text(subwords, text, max_length):
    text = normalize(text)
    segments = split_into_segments(text, subwords, max_length, LanguageRules())
    assert all(
        1 <= len(ids) <= max_length for ids in subwords.encode([x for x in segments if len(x) != 1])
    )
    assert "".join(segments).replace(" ", "") == text.replace(" ", "")


def test_long_line_is_segmented_at_sentence_boundaries(subwords):
    sentences = generate_pairs(6)[0]
    max_length = max(map(len, subwords.encode(sentences)))
    assert (
        split_into_segments(" ".join(sentences), subwords, max_length, LanguageRules()) == sentences
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_read_blocks_is_independent_of_read_size(encoding):
    data = "é\r\n\n😀\rx\u2028y\r\nlast".encode(encoding)
    for stream in io.BytesIO(data), SingleByteStream(data):
        actual = [line for block in read_blocks(stream, "f", Encoding(encoding)) for line in block]
        assert actual == ["é", "", "😀\rx\u2028y", "last"]


def test_decoding_error_reports_line_number_in_large_file(tmp_path):
    (tmp_path / "f").write_bytes(b"plain\n" * 400_000 + b"caf\xe9\n")
    with pytest.raises(InputError, match=r"f, line 400001: not utf-8 text; set --encoding"):
        list(read_lines(tmp_path / "f"))


def test_oversized_line_is_rejected_within_two_blocks():
    stream = io.BytesIO(b"ok\n" + b"x" * 20_000_000)
    with pytest.raises(InputError, match="line 2: longer than the limit"):
        list(read_blocks(stream, "f", UTF8))
    assert stream.tell() <= 2 * lines.BLOCK_BYTES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("binary", b"\x7fELF\0\0\0", "NUL byte"),
        ("no-bom", "text\n".encode("utf-16-le"), "NUL byte"),
        ("old-mac", b"one\rtwo\r", "CR line ends"),
        ("cut.gz", gzip.compress((INPUTS / "clean.fr").read_bytes())[:-20], "truncated"),
        ("cut.xz", lzma.compress((INPUTS / "clean.fr").read_bytes())[:-20], "truncated"),
        ("plain.gz", b"not compressed", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_non_text_file_error_names_file(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        list(read_lines(tmp_path / name))
