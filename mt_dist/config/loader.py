"""The config of a run: the defaults, then a preset, then the user's YAML file and overrides."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from mt_dist.config.data import DataConfig
from mt_dist.config.model import ModelConfig
from mt_dist.config.train import TrainConfig
from mt_dist.config.validation import convert_fields, expand_path, flatten_keys, validate_keys
from mt_dist.config.yaml_files import read_yaml
from mt_dist.errors import InputError

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
DEFAULT_PRESET = "europarl"
SECTIONS = {"data": DataConfig, "model": ModelConfig, "train": TrainConfig}
STORED_FIELDS_BY_KEY = {
    f"{section}.{field.name}": field
    for section, config_class in SECTIONS.items()
    for field in fields(config_class)
}
# The settings. Only a stored run has a value for a field that `define_option` did not create.
FIELDS_BY_KEY = {key: field for key, field in STORED_FIELDS_BY_KEY.items() if field.metadata}


@dataclass(frozen=True)
class Config:
    data: DataConfig
    model: ModelConfig
    train: TrainConfig

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """`values` has dotted keys, such as `train.seed`. A missing key takes its default."""
        validate_keys(values, STORED_FIELDS_BY_KEY)
        return cls(
            DataConfig(**convert_fields(DataConfig, values, "data.")),
            ModelConfig(**convert_fields(ModelConfig, values, "model.")),
            TrainConfig(**convert_fields(TrainConfig, values, "train.")),
        )

    def to_dict(self) -> dict[str, Any]:
        return flatten_keys(asdict(self))


@dataclass(frozen=True)
class ConfigLayers:
    """The values of a config by origin. A resumed run applies only `user_values`."""

    preset: str | None
    preset_values: dict[str, Any]
    user_values: dict[str, Any]  # from the user's YAML file and the overrides, validated

    def resolve(self) -> Config:
        return Config.from_dict(self.preset_values | self.user_values)

    def omit_user_keys(self, values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        """The items of `values` for which the user did not set the key `prefix + name`."""
        return {name: x for name, x in values.items() if prefix + name not in self.user_values}

    @property
    def init_from(self) -> str | None:
        return self.user_values.get("train.init_from")


def load_config(
    name: str | os.PathLike[str], overrides: Mapping[str, Any] | Iterable[str] = ()
) -> Config:
    """The config of a new run. `overrides` is a mapping or a list of `key=value` arguments."""
    values = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    return read_config_layers(name, values).resolve()


def parse_overrides(arguments: Iterable[str]) -> dict[str, str]:
    overrides = {}
    for argument in arguments:
        key, separator, value = argument.partition("=")
        if not separator:
            raise InputError(f"expected key=value, as in train.max_steps=100, not {argument!r}")
        overrides[key] = value
    return overrides


def read_config_layers(
    name: str | os.PathLike[str] | None, overrides: Mapping[str, Any]
) -> ConfigLayers:
    """`name` is a preset, or a YAML file that may name a preset under `base`.

    None is DEFAULT_PRESET, or no preset if `overrides` sets `train.init_from`.
    """
    if name is None:
        layers = ConfigLayers(None, {}, _convert_settings(flatten_keys(overrides)))
        return layers if layers.init_from else read_config_layers(DEFAULT_PRESET, overrides)
    name = os.fspath(name)
    if name in PRESETS:
        file_values = {"base": name}
    elif expand_path(name).is_file():
        file_values = flatten_keys(read_yaml(expand_path(name)))
    else:
        raise InputError(f"--config {name} is neither a file nor a preset ({', '.join(PRESETS)})")
    preset = str(file_values.pop("base")) if "base" in file_values else None
    preset_values = {} if preset is None else _read_preset(preset)
    user_values = _convert_settings(file_values | flatten_keys(overrides))
    return ConfigLayers(preset, preset_values, user_values)


def _convert_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Each value validated alone, because a parent model or a stored run may supply the others."""
    validate_keys(values, FIELDS_BY_KEY)
    return {
        f"{section}.{name}": value
        for section, config_class in SECTIONS.items()
        for name, value in convert_fields(config_class, values, f"{section}.").items()
    }


def _read_preset(name: str) -> dict[str, Any]:
    validate_keys([name], PRESETS, "base preset")
    values = flatten_keys(read_yaml(PRESETS[name]))
    return _read_preset(values.pop("base")) | values if "base" in values else values
