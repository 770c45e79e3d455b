import re

import pysubs2
import pytest
from scripted_translators import (
    create_random_translator,
    get_unit_texts,
    read_sample,
    translate,
    translate_as,
)

from mt_dist.documents import DocumentError

SRT = read_sample("cues.srt")
VTT = """WEBVTT - le titre
Kind: captions

STYLE
::cue { color: red }

NOTE le commentaire

intro
00:00:01.000 --> 00:00:02.000 align:start line:0
<v Marie>Je <b>crois</b> que le vote &amp; le débat
auront <c.loud>lieu</c> ce soir.

00:00:05.000 --> 00:00:06.000
<i>Un <00:00:05.200>deux <00:00:05.600>trois
et quatre.</i>
"""


def create_srt(*texts, pause=0):
    starts = [index * (1 + pause) for index in range(len(texts))]
    return "".join(
        f"{number}\n00:00:{start:02},000 --> 00:00:{start + 1:02},000\n{text}\n\n"
        for number, (start, text) in enumerate(zip(starts, texts, strict=True), 1)
    )


def read_structure(text, format_name):
    cues = pysubs2.SSAFile.from_string(text, format_name, keep_html_tags=True)
    tags = [sorted(re.findall(r"<[^<> ][^<>]*>|\{\\(?!N)", cue.text)) for cue in cues]
    return [(cue.start, cue.end, bool(cue.text)) for cue in cues], tags


@pytest.mark.parametrize(("source", "format_name"), [(SRT, "srt"), (VTT, "vtt")])
def test_random_translations_keep_cues_times_and_tags(source, format_name):
    assert translate(source, format_name, list) == source
    for seed in range(100):
        output = translate(source, format_name, create_random_translator(seed))
        assert read_structure(output, format_name) == read_structure(source, format_name), output
        assert len(re.findall(r"\n\s*\n", output)) == len(re.findall(r"\n\s*\n", source))


def test_sentences_are_joined_and_divided_again():
    assert get_unit_texts(SRT, "srt") == [
        "Je ne pense pas que nous puissions partir demain.",
        *("Tu viens ?", "Oui, je viens.", "Je crois que le vote aura lieu ce soir."),
    ]
    texts = (
        "I do not think that we can leave tomorrow.",
        "Coming?",
        "Yes.",
        "Well, we vote tonight.",
    )
    lines = translate_as(SRT, "srt", *texts).split("\r\n")
    assert [line for line in lines if re.search("[a-z]", line)] == [
        *("I do not think that we", "can leave tomorrow.", "- Coming?", "- Yes."),
        *("<i>Well,</i>", "<i>we vote tonight.</i>"),
    ]
    assert len(lines) == len(SRT.split("\r\n"))


def test_webvtt_metadata_and_settings_are_copied():
    head, _, cues = translate(VTT, "vtt").partition("<v Marie>")
    assert VTT.startswith(head) and head.endswith("align:start line:0\n")
    assert cues.startswith("JE <b>CROIS</b> QUE LE VOTE &amp; LE DÉBAT\nAURONT <c.loud>LIEU</c> CE")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (create_srt("Je vois M.", "Dupont."), ["Je vois M. Dupont."]),
        (create_srt("Oui.", "Non."), ["Oui.", "Non."]),
        (create_srt("Je vois", "le chat", pause=5), ["Je vois", "le chat"]),
        (create_srt("{\\an8}♪ La nuit\n♪ Le jour"), ["La nuit", "Le jour"]),
        (create_srt("-5 degrés"), ["-5 degrés"]),
        (create_srt("Oui.", "Non.").replace("\n\n", "\n"), ["Oui.", "Non."]),
        (create_srt("Oui.\n\nNon.", "", "1984"), ["Oui.", "Non.", "1984"]),
    ],
)
def test_units(source, expected):
    assert get_unit_texts(source, "srt") == expected


def test_translation_with_too_few_words_leaves_no_cue_empty():
    assert translate_as(create_srt("Je ne\nsais", "pas."), "srt", "Dunno.") == create_srt(
        "Dunno.", "Dunno."
    )


def test_text_without_spaces_is_divided():
    output = translate_as(create_srt("Je ne sais", "pas du tout."), "srt", "我完全，不知道。")
    assert output == create_srt("我完全，", "不知道。")


@pytest.mark.parametrize(
    ("source", "format_name", "line"),
    [
        (SRT.replace("04,000 -->", "04,000 ->"), "srt", 7),
        ("Bonjour\n", "srt", 1),
        (SRT, "vtt", 1),
        (VTT.replace("05.000 -->", "5s -->"), "vtt", 14),
    ],
    ids=range(4),
)
def test_malformed_file_is_rejected_with_its_line(source, format_name, line):
    with pytest.raises(DocumentError, match=f"line {line}: "):
        translate(source, format_name)
