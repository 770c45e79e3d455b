"""A bundle's model card: a README.md with the Hub's YAML metadata, which the user may edit."""

import logging
from contextlib import suppress
from pathlib import Path

import yaml

from mt_dist.errors import InputError
from mt_dist.storage import bundle
from mt_dist.storage.files import read_versioned_json
from mt_dist.text.languages import parse_language

logger = logging.getLogger(__name__)

MODEL_CARD = "README.md"  # not in the manifest's checksums

_TEMPLATE = """\
# Translation model, {source} to {target}

A GRU attention model as an ONNX bundle of mt-dist. It runs on onnxruntime, without PyTorch.

```sh
mt-dist translate MODEL -i input.{source} -o output.{target}
```

`MODEL` is this directory, or `hf:OWNER/NAME` on the Hugging Face Hub.

{details}
## Limits

The model can drop or invent words, most of all in text that is unlike its training data. A score on
its own validation set is not comparable with the scores of other models.

<!-- Describe the training data and the intended use here, and add `license:` to the metadata. -->
"""


def format_model_card(manifest: bundle.Manifest) -> str:
    """Made from the manifest alone, which holds no path and no corpus text."""
    source, target = manifest.languages.source, manifest.languages.target
    body = _TEMPLATE.format(source=source, target=target, details=_format_details(manifest))
    return _format_metadata(manifest) + body


def read_model_card(directory: Path, manifest: bundle.Manifest) -> str:
    """The card to publish. A missing card is generated, and so is missing metadata."""
    if not (path := directory / MODEL_CARD).is_file():
        return format_model_card(manifest)
    try:
        card = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, which the Hub requires") from error
    return card if card.lstrip().startswith("---") else _format_metadata(manifest) + card


def write_model_card(directory: Path, manifest: bundle.Manifest, old_directory: Path) -> None:
    """Write the card of a bundle that replaces `old_directory`, with the edits of its card."""
    old_path = old_directory / MODEL_CARD
    if not old_path.is_file():
        (directory / MODEL_CARD).write_bytes(format_model_card(manifest).encode())
        return
    card = old_path.read_bytes()  # bytes, because an editor may have changed the encoding
    newline = "\r\n" if b"\r\n" in card else "\n"
    details = _format_details(manifest).replace("\n", newline).encode()
    with suppress(InputError):  # a bundle with a corrupt manifest can be replaced
        old_manifest = read_versioned_json(
            old_directory / bundle.MANIFEST, bundle.Manifest, bundle.VERSION
        )
        card = card.replace(_format_details(old_manifest).replace("\n", newline).encode(), details)
    if details not in card:
        logger.warning(f"{old_path} was edited and is unchanged, so its figures may be outdated")
    (directory / MODEL_CARD).write_bytes(card)


def _format_metadata(manifest: bundle.Manifest) -> str:
    # The Hub rejects a `language` that is not a bare ISO 639 code.
    languages = map(parse_language, [manifest.languages.source, manifest.languages.target])
    codes = dict.fromkeys(x.language for x in languages if x and x.language)
    metadata = {
        "language": list(codes),
        "library_name": "mt-dist",
        "pipeline_tag": "translation",
        "tags": ["translation", "onnx", "gru"],
    }
    text = yaml.safe_dump({key: value for key, value in metadata.items() if value})
    return f"---\n{text}---\n\n"


def _format_details(manifest: bundle.Manifest) -> str:
    """The only part of the card that differs between the bundles of one run."""
    rows = {
        "Precision": manifest.precision,
        "Length limit in training": f"{manifest.max_length:,} tokens",
        "Exported by": manifest.written_by,
    }
    if check := manifest.check:
        rows |= {
            "Validation sentences": f"{check.sentence_count:,}",
            "Greedy BLEU of this bundle": f"{check.onnx_bleu:.2f}",
            "Greedy BLEU of the PyTorch model": f"{check.pytorch_bleu:.2f}",
            "Translations identical to PyTorch's": f"{check.exact_match_rate:.1%}",
            "sacreBLEU signature": "`" + check.signature.replace("|", r"\|") + "`",
        }
    table = "".join(f"| {name} | {value} |\n" for name, value in rows.items())
    return f"## Export check\n\n| Property | Value |\n|---|---|\n{table}"
