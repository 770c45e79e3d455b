"""Options that several commands share."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from mt_dist.config import DEFAULT_PRESET, PRESETS
from mt_dist.config.decoding import DecodingConfig, SamplingConfig
from mt_dist.config.validation import expand_path

MODEL_HELP = "a bundle, a run, a checkpoint, RUN+RUN, hf:OWNER/NAME[@REVISION] or europarl-fr-en"


def add_config_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="NAME|FILE",
        help=f"{', '.join(PRESETS)}, or a YAML file (default: {DEFAULT_PRESET}, "
        "or none with train.init_from)",
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="see docs/settings.md")


def add_field_options(parser: ArgumentParser, config_class: type, **metavars: str | None) -> None:
    """Add a flag for each named field of a config dataclass. A metavar of None makes a switch.

    The values stay strings, and the dataclass's annotations validate them.
    """
    fields_by_name = {field.name: field for field in fields(config_class)}
    for name, metavar in metavars.items():
        flag, field = f"--{name.replace('_', '-')}", fields_by_name[name]
        description = field.metadata["description"].replace("%", "%%").replace("`", "")
        if metavar is None:
            parser.add_argument(flag, action="store_true", default=None, help=description)
        else:
            default = "" if field.default is None else f" Default: {field.default}."
            parser.add_argument(flag, metavar=metavar, help=description + default)


def add_search_options(parser: ArgumentParser) -> None:
    add_field_options(parser, DecodingConfig, beam="K", length_penalty="A")


def add_text_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--glossary",
        type=expand_path,
        metavar="FILE",
        help="TSV or CSV rows: a term and its required translation",
    )
    add_field_options(parser, DecodingConfig, raw=None)


def add_runtime_options(parser: ArgumentParser) -> None:
    add_field_options(parser, DecodingConfig, batch_size="N", threads="N")
    parser.add_argument(
        "--device", "--provider", help="cpu, cuda, cuda:N, or an onnxruntime execution provider"
    )


def add_encoding_option(parser: ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")


def get_translator_options(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of `Translator` that the user set."""
    config_fields = fields(DecodingConfig) + fields(SamplingConfig)
    names = ["device", "glossary", "sample", *(field.name for field in config_fields)]
    return {name: value for name in names if (value := vars(arguments).get(name)) is not None}
