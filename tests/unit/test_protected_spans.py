"""The spans that the pipeline finds in prose, and how it restores them in scripted outputs."""

import pytest
from scripted_model import SUBSTITUTE, ScriptedModel

from mt_dist.text.pipeline.mapped_text import MappedText
from mt_dist.text.pipeline.repetition import collapse_repetitions


def list_spans(line):
    """A model that outputs only its substitutes, between bars, shows where each span ends."""

    def list_substitutes(source):
        times_as_one = source.replace("h", ".") if "h" in source else source
        words = [x for x in times_as_one.replace("'", " ").split() if SUBSTITUTE.match(x)]
        return " | ".join(["x", *(word.rstrip(".,") for word in words), "x" * len(source)])

    return ScriptedModel(list_substitutes).translate(line).split(" | ")[1:-1]


@pytest.mark.parametrize(
    "span",
    [
        *("-250", "−12", "+5", "±3", "-$250", "+/-5", "- 250", "-5/-10", "-5,-10", "$40"),
        *("+33 123 456 789", "514 555 1234", "00:01:15,200", "14:30", "XXXIV"),
        *("60 ha", "10km", "90 km/h", "-3 °C", "30 £", "5 ‰", "12 m²", "&"),
        *("192.168.100.200", "10.100.200.250:8080", "3.141", "10.100.200"),
        *("%ds", "%dh", "%dmin", "%d%%", "%dh%02dm", "%.1fs", "%zu", "%.*s", "%date%"),
        *("a.txt", "2.pdf", "chanson.mp3", "index.xhtml", "a.7z", "main.c", ".gitignore", "*.txt"),
        *("/tmp", "./run", "~/notes", "src/main.py", "src\\main.py", "example.org/a.pdf?b=c"),
        *(
            "o'brien@example.com",
            "--force",
            "__init__",
            "_a_b",
            "https://a.org/?x[i]=1&amp;y",
            "`<b>`",
        ),
    ],
)
def test_span_is_protected_whole_and_unchanged(span):
    assert list_spans(f"Nous avons reçu {span} ce matin.") == [span]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Il faut 1,250-1,750 euro par litre.", ["1.250-1.750"]),
        ("Il faut 10 000-15 000 emplois.", ["10,000-15,000"]),
        ("Ouvert de 9h30-12h30.", ["9:30-12:30"]),
        ("Ouvert de 9h à 17 h ce soir.", ["9:00", "17:00"]),
        ("Il est à 2 h de Paris.", ["2 h"]),
        ("Le solde est de -1 250,5 euros.", ["-1,250.5"]),
        ("Il pèse 3,5 Mo ici.", ["3.5 MB"]),
        ("Les 3 s'en vont.", ["3"]),
        ("Voir la version 2.000 du texte.", ["2.000"]),
        ("Voir l'admin@example.org demain.", ["admin@example.org"]),
        ("Oui et/ou non, et /ou p.ex. demain.", []),
        ("Au XIXe siècle, au xviiie siècle et sous la Ve République.", ["19th", "18th", "5th"]),
        ("Vers la Vie, Le Mer.", []),
    ],
)
def test_spans_are_localized_and_exclude_adjacent_text(line, expected):
    assert list_spans(line) == expected


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Il vaut -250 euros.", "It is EUR {0}.", "It is EUR -250."),
        ("Voir a.pdf ou b.pdf ici.", "See {1} or {0} here.", "See b.pdf or a.pdf here."),
        ("Voir a.pdf ici.", "See {0} here {0}.", "See a.pdf here."),
        ("Voir a.pdf ici.", "See {0}here.", "See a.pdf here."),
        ("Il a 987 ans.", "He is 44 years old.", "He is 987 years old."),
        ("Le vote est à 18h45.", "The vote is at {0}.{1} a.m.", "The vote is at 18:45."),
        ("À 8h05, il vote.", "At {0}:{1} p.m., he votes.", "At 8:05, he votes."),
        ("Il vote à 15 heures.", "He votes at 3 p.m.", "He votes at 3 p.m."),
        ("Il vote à 15 heures.", "He votes at 15 p.m.", "He votes at 15."),
        ("Le 42e rapport", "The {0}th report", "The 42nd report"),
        ("Le 3e rapport", "The {0} report", "The 3rd report"),
        ("Le 3e rapport", "The third report", "The third report"),
        ("Le vote du 1er mai", "The vote of 1 May", "The vote of 1 May"),
        ("Le 41 du mois", "The {0}th of the month", "The 41st of the month"),
        ("Le d&eacute;bat&nbsp;: oui", "The debate: yes", "The debate&nbsp;: yes"),
        ("Le vote est clos[^1].", "The vote is closed.", "The vote is closed[^1]."),
        ("Voir **/tmp** ici.", "See {0} here.", "See **/tmp** here."),
        ("LE DÉBAT EST CLOS", "The debate is closed.", "THE DEBATE IS CLOSED"),
        ("Rapport Annuel sur les Droits", "Annual report on rights", "Annual Report on Rights"),
        ("Rapport Annuel Sur Les Droits", "Annual report on rights", "Annual Report On Rights"),
        ("le débat est clos", "The debate is closed.", "the debate is closed"),
        ("je refuse", "I refuse", "I refuse"),
        ("Il a dit :", "He said.", "He said:"),
        ("Le rôle de l'Union", "The Union' s ( only ) role\ufffd", "The Union's (only) role"),
        ("Il est malade.", ".", "Il est malade."),
        ("Le « plan » est bon.", "The ‘plan' is good.", 'The "plan" is good.'),
        ("Le « plan » est bon.", "The plan is ‘good.", 'The "plan" is good.'),
        ('Le "plan" des pays', "The 'plan' of States' own", 'The "plan" of States\' own'),
    ],
)
def test_restoration_of_scripted_output(source, output, expected):
    assert ScriptedModel.from_outputs(output, links={"is": "est"}).translate(source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Une question <i>politique</i> ici", "A <i>political</i> issue here"),
        ("Une <b>question</b> <i>politique</i> ici", "A <i>political</i> <b>issue</b> here"),
        ("Une <b>question <i>politique</i></b> ici", "A <b><i>political</i> issue</b> here"),
        ("Une [question](/a_(b)) politique ici", "A political [issue](/a_(b)) here"),
        ("Une question POLITIQUE ici", "A POLITICAL issue here"),
        ("Une question🎉 politique ici", "A political issue🎉 here"),
    ],
)
def test_markup_follows_attention(source, expected):
    links = {"A": "Une", "political": "politique", "issue": "question", "here": "ici"}
    model = ScriptedModel.from_outputs("A political issue here", links=links)
    assert model.translate(source) == expected
    assert model.inputs == ["Une question politique ici"]


def test_dropped_span_is_inserted_by_attention():
    links = {"We": "Nous", "see": "voyons", "it": "voyons", "today": "demain"}
    model = ScriptedModel.from_outputs("We see it today.", links=links)
    assert model.translate("Nous voyons a.pdf demain.") == "We see it a.pdf today."


def test_time_is_replaced_by_time():
    model = ScriptedModel()
    model.translate("Le vote est à 18h45.")
    assert model.inputs == ["Le vote est à 11h30."]


@pytest.mark.parametrize(
    ("source", "outputs", "expected"),
    [
        ("Les %d jours de %s", ["{1}'s {0} days", "The {0} days", "Of {0}"], "The %d days of %s"),
        ("Les {} jours de {}", ["{1}'s {0} days", "The {0} days", "Of {0}"], "The {} days of {}"),
        ("Les %1$d jours de %2$s", ["{1}'s {0} days"], "%2$s's %1$d days"),
        (
            "Le vote (très long) est clos.",
            ["The vote is closed.", "The vote", "Very long", "Is closed."],
            "The vote (very long) is closed.",
        ),
        (
            "Il porte une charge de 10 kg, et il marche chaque jour sur 60 km.",
            ["A burden of {0}.", "He carries a burden of {0}.", "And he walks {0} each day."],
            "He carries a burden of 10 kg, and he walks 60 km each day.",
        ),
        (
            "Il faut le dire, et nous allons le dire aussi.",
            ["We must say so.", "Say so", "As we do."],
            "We must say so.",
        ),
    ],
)
def test_incomplete_output_is_translated_again_in_parts(source, outputs, expected):
    model = ScriptedModel.from_outputs(*outputs)
    assert model.translate(source) == expected
    assert len(model.inputs) == len(outputs)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("La Chambre vote.", "The law of the law of the law is it.", "The law of the law is it."),
        ("Non, non, non, non !", "No, no, no, no!", None),
        ("C'est très très très bien.", "It is very very very good.", None),
        ("Les élus et les élues et les étudiants et étudiantes et", "So they and they and I", None),
        ("Il avait eu tort.", "He had had it wrong.", None),
    ],
)
def test_collapse_keeps_only_repetitions_of_source(source, translation, expected):
    assert collapse_repetitions(MappedText(translation), source).text == (expected or translation)
