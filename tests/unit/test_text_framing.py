"""What the model sees of a line, and what is copied around it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted_model import ScriptedModel, load_pretrained

MARKERS = ["", "- ", "— ", "-", "• ", "* ", "+ ", "a) ", "12. ", "(iv) ", "B. ", "3° ", "2.1 "]
MARKERS += ["## ", "> ", "\t", "- [x] ", "1) ", "🎉 ", "♪ ", "<li>", "... "]
WRAPPERS = ["{}", '"{}"', "« {} »", "«{}»", "“{}”", "'{}'", "„{}“", "({})", "[{}]", "(« {} »)"]
WRAPPERS += ["**{}**", "_{}_", "<b>{}</b>", "「{}」"]
SEPARATORS = [
    "\t",
    "\t\t",
    " | ",
    "   |  ",
    "\n    ",
    "|",
    " > ",
    " › ",
    " → ",
    "\n",
    "\r\n",
    "<br>",
    " (...) ",
]
SENTENCES = [
    "Elle a raison.",
    "Qui est contre ?",
    "Le débat n'est pas clos",
    "Oui",
    "M. Prodi vote.",
]


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(*map(st.sampled_from, (MARKERS, WRAPPERS, SENTENCES, SEPARATORS))),
        min_size=1,
        max_size=4,
    )
)
def test_frames_survive_and_do_not_change_the_translation(items):
    def join_items(sentences):
        pairs = zip(items, sentences, strict=True)
        return "".join(a + b.format(text) + c for (a, b, _, c), text in pairs)

    translator, sentences = load_pretrained(), [item[2] for item in items]
    expected = join_items(translator.translate(sentences))
    assert translator.translate([join_items(sentences)]) == [expected]


@pytest.mark.parametrize(
    ("line", "expected_inputs"),
    [
        ("- Tu viens ? - oui, je viens.", ["Tu viens ?", "Oui, je viens."]),
        ("Je crois que... tu as raison.", ["Je crois que", "Tu as raison."]),
        ("Accueil » Produits / Contact", ["Accueil", "Produits", "Contact"]),
        ("(Elle a raison. Nous votons.)", ["Elle a raison.", "Nous votons."]),
        ("« Elle a raison ».", ["Elle a raison."]),
        ("<b>Elle a raison</b>.", ["Elle a raison."]),
        ("Il a dit : « Oui. Non. »", ["Il a dit :", "Oui.", "Non."]),
        ('"Je suis contre", dit-il.', ["Je suis contre,", "Dit-il."]),
        ("<b>Il est clos.</b>La voici.", ["Il est clos.", "La voici."]),
        ("<a>Oui.</a><a>M. Prodi</a>", ["Oui.", "M. Prodi"]),
        ("<b>Il vote.</b>UE et nous", ["Il vote.", "UE et nous"]),
        ('"Le "plan" est bon."', ['Le " plan" est bon.']),
        ("<a>Oui</a><a>Non</a>", ["Oui", "Non"]),
        ("(Oui) et [non] ici", ["( Oui) et [ non] ici"]),
        (
            "M. Prodi cite l'art. 3. Il y en a. Merci !",
            ["M. Prodi cite l'art. 3.", "Il y en a.", "Merci !"],
        ),
    ],
)
def test_model_sees_only_sentences(line, expected_inputs):
    model = ScriptedModel()
    assert model.translate(line).lower() == line.lower()
    assert model.inputs == expected_inputs


def test_detached_apostrophe_does_not_close_quotation():
    model = ScriptedModel()
    assert model.translate("'Le rôle de l' Union. Un p'tit' mot.'").endswith("mot.'")
    assert model.translate("'Un p'tit' mot.'") == "'Un p'tit' mot.'"
    assert model.inputs == ["Le rôle de l'Union.", *["Un p'tit' mot."] * 2]


@pytest.mark.parametrize("template", ["({})", "[{}]", '"{}"', "«{}»", "“{}”", "'{}'"])
def test_word_is_tokenized_the_same_after_opening_mark(template):
    model = ScriptedModel()
    model.translate(f"Il dit {template.format('Elle vote')} ici.")
    assert " Elle vote" in model.inputs[0]


@pytest.mark.parametrize(
    ("line", "output", "expected"),
    [
        ("Le « plan » est bon.", 'The " plan" is good.', 'The "plan" is good.'),
        ("Le plan (« A ») est bon.", "The plan ( ' A') is good.", 'The plan ("A") is good.'),
        ("Le plan (Nord) est bon.", "The ' plan' ( North) is good.", "The 'plan' (North) is good."),
        ("Le plan des Verts est bon.", "The Greens' plan is good.", "The Greens' plan is good."),
    ],
)
def test_output_has_no_space_after_opening_mark(line, output, expected):
    assert ScriptedModel.from_outputs(output).translate(line) == expected


@pytest.mark.parametrize("apostrophe", [*"’ʼ´`", "' ", "’ "])
def test_variant_characters_reach_model_in_canonical_form(apostrophe):
    plain = "L'accord n'est pas la fin du conflit difficile."
    variant = plain.replace("'", apostrophe).replace("ffi", "ﬃ").replace("fl", "ﬂ")
    model = ScriptedModel()
    assert model.translate(variant) == model.translate(plain)
    assert model.inputs[0] == model.inputs[1]


@pytest.mark.parametrize(
    ("line", "expected_inputs"),
    [
        ("She always keeps her promises.", []),
        ("Hello. I paid 1,234 dollars for this at 10:30.\t1,500", []),
        ("Le débat est clos. This is what they said.", ["Le débat est clos."]),
        ("Il chante Let it be avec nous.", ["Il chante Let it be avec nous."]),
        ("On a un but.", ["On a un but."]),
        ("Welcome", ["Welcome"]),
    ],
)
def test_only_clear_target_language_is_copied(line, expected_inputs):
    model = ScriptedModel()
    result = model.translate_detailed(line)
    assert result.text == line and model.inputs == expected_inputs
    has_warning = any(warning.kind == "copied_target_language" for warning in result.warnings)
    assert has_warning == (expected_inputs != [line])
