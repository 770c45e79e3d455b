import re

import pytest
from scripted_model import ScriptedModel

from mt_dist.text import language_rules
from mt_dist.text.language_rules import LOCALES_DIRECTORY, load_language_rules
from mt_dist.text.pipeline.numbers import localize_number
from mt_dist.text.pipeline.sentences import split_sentences


@pytest.mark.parametrize("path", sorted(LOCALES_DIRECTORY.glob("*.toml")), ids=lambda x: x.stem)
def test_locale_file_is_valid(path):
    rules = load_language_rules(path.stem)
    patterns = [getattr(rules, x) for x in rules.__struct_fields__ if x.endswith("_pattern")]
    assert not any(re.compile(pattern).groupindex for pattern in patterns)
    words = rules.titles | rules.nonbreaking_prefixes | rules.common_words | rules.conjunctions
    assert rules.number_symbols and all(word.islower() for word in words)


def test_new_language_needs_only_its_file(tmp_path, monkeypatch):
    line = "Voir bv. Paris ici."
    (tmp_path / "af.toml").write_text('nonbreaking_prefixes = "bv"\n')
    monkeypatch.setattr(language_rules, "LOCALES_DIRECTORY", tmp_path)
    for code, expected in ("af", [line]), ("zu", ["Voir bv.", "Paris ici."]):
        model = ScriptedModel(languages=(code, "xh"))
        assert model.translate(line) == line and model.inputs == expected


@pytest.mark.parametrize(
    ("number", "languages", "expected"),
    [
        ("2 536 816,25", ("fr", "en"), "2,536,816.25"),
        ("30.000", ("fr", "en"), "30,000"),
        ("3.141", ("fr", "en"), "3.141"),
        ("3.141,5", ("fr", "en"), "3,141.5"),
        ("3.14.1", ("fr", "en"), "3.14.1"),
        ("3.141", ("de", "en"), "3,141"),
        ("1,5", ("fr", "de"), "1,5"),
        ("1,234.5", ("en", "de"), "1.234,5"),
        ("-1,234.5", ("en", "fra_Latn"), "-1 234,5"),
        ("1,234", ("es-MX", "en"), "1,234"),
        ("1,234", ("es", "en"), "1.234"),
        ("1,234.50", ("en", "es-MX"), "1,234.50"),
        ("1'234.5", ("de-CH", "fr"), "1 234,5"),
        ("1,5", ("source", "en"), "1,5"),
        ("1,5", ("fr", ""), "1,5"),
    ],
)
def test_number_symbols_follow_locale(number, languages, expected):
    assert localize_number(number, *map(load_language_rules, languages)) == expected


@pytest.mark.parametrize(
    ("code", "sentences"),
    [
        ("fr", ["Le vote est clos.", "L'heure tourne!", "À demain."]),
        ("fr", ["LE VOTE EST CLOS.", "IL FAUT AGIR."]),
        ("fr", ["M.Dupont et Mme.Martin ont un Ph.D en ASP.NET aux U.S.A aussi."]),
        ("fr", ["Voir p. ex. Paris.", " Merci."]),
        ("en", ["I met my ex.", " She was late."]),
        (
            "de",
            ["Das war im Jahr 2020.", " Merkel kam am 3. Oktober.", " Er ist 25.", " Das geht."],
        ),
        ("pl", ["Mieszkam przy ul. Długiej."]),
        ("es", ["Hable Ud. Pérez."]),
        ("ur", ["یہ ہے۔", " وہ ہے۔"]),
        ("hy", ["Այո։", " Ոչ։"]),
        ("am", ["ሰላም።", " ደህና።"]),
        ("my", ["ဟုတ်။", " မဟုတ်။"]),
        ("km", ["បាទ។", " ទេ។"]),
        ("zh", ["「好。」", "３．５是。"]),
        ("el", ["Τι κάνεις;", " Καλά."]),
        ("en", ["One thing; Another."]),
        ("ru", ["Это всё.я знаю"]),
        ("vi", ["Xong.", "Ảnh đây."]),
    ],
)
def test_sentence_boundaries_follow_language(code, sentences):
    actual = split_sentences("".join(sentences), load_language_rules(code))
    assert list(filter(None, actual)) == sentences


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("The word is written", "Le mot 'liberté' s'écrit", "Le mot 'liberté' s'écrit"),
        ("The 42nd report", "Le {0}er rapport", "Le 42e rapport"),
        ("The 1st time", "La 1re fois", "La 1re fois"),
        ('The "plan" is good', 'Le "plan" est bon', "Le « plan » est bon"),
        ("See the bid now", "Voir le {0} ici", "Voir l'offre ici"),
    ],
)
def test_output_rules_are_those_of_target_language(source, output, expected):
    model = ScriptedModel.from_outputs(output, languages=("en", "fr"), glossary={"bid": "offre"})
    assert model.translate(source) == expected
