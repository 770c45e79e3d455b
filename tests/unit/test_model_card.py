"""The model card: its metadata and figures, and a user's edits across exports."""

import shutil

import msgspec
import pytest
from helpers import BUNDLE, INT8_BUNDLE
from huggingface_hub import ModelCard

from mt_dist import InputError
from mt_dist.storage import model_card
from mt_dist.storage.bundle import Languages, read_manifest
from mt_dist.storage.model_card import format_model_card, read_model_card, write_model_card

OLD_MANIFEST, NEW_MANIFEST = read_manifest(BUNDLE), read_manifest(INT8_BUNDLE)


def add_license(card):
    return card.replace("---\n", "---\nlicense: mit\n", 1) + "\nDonnées internes.\n"


@pytest.fixture
def replace_card(tmp_path, monkeypatch):
    """A function from the old bundle's card to the new bundle's card and the warnings."""
    old_directory, warnings = shutil.copytree(BUNDLE, tmp_path / "old"), []
    monkeypatch.setattr(model_card.logger, "warning", warnings.append)

    def replace_card(old_card):
        (old_directory / "README.md").write_bytes(old_card)
        write_model_card(tmp_path, NEW_MANIFEST, old_directory)
        return (tmp_path / "README.md").read_bytes(), warnings

    return replace_card


@pytest.mark.parametrize(
    ("languages", "expected"),
    [(("no", "zho_Hans"), ["no", "zh"]), (("pt-BR", "pt"), ["pt"]), (("source", "target"), None)],
)
def test_card_has_hub_metadata_and_check_result(languages, expected):
    manifest = msgspec.structs.replace(NEW_MANIFEST, languages=Languages(*languages))
    card = ModelCard(format_model_card(manifest))
    assert (card.data.language, card.data.pipeline_tag) == (expected, "translation")
    assert f"| Greedy BLEU of this bundle | {manifest.check.onnx_bleu:.2f} |" in card.text


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "cp1252")])
def test_new_export_updates_figures_and_keeps_edits(replace_card, newline, encoding):
    old_card, expected = (
        add_license(format_model_card(manifest)).replace("\n", newline).encode(encoding)
        for manifest in (OLD_MANIFEST, NEW_MANIFEST)
    )
    assert old_card != expected and replace_card(old_card) == (expected, [])


def test_new_export_keeps_edited_table_and_warns(replace_card):
    old_card = format_model_card(OLD_MANIFEST).replace("Precision", "Précision").encode()
    card, (warning,) = replace_card(old_card)
    assert card == old_card and "figures may be outdated" in warning


def test_card_for_upload_is_generated_if_missing_and_must_be_utf8(tmp_path):
    assert read_model_card(tmp_path, NEW_MANIFEST) == format_model_card(NEW_MANIFEST)
    card = add_license(format_model_card(NEW_MANIFEST))
    (tmp_path / "README.md").write_text(card, "utf-8-sig")
    assert read_model_card(tmp_path, NEW_MANIFEST) == card
    (tmp_path / "README.md").write_text(card, "cp1252")
    with pytest.raises(InputError, match=r"README\.md is not UTF-8"):
        read_model_card(tmp_path, NEW_MANIFEST)
