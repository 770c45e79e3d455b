"""The run format: its file names, the schema of `run.json`, and its migrations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from msgspec import Struct, field

from mt_dist.config import Config, ConfigLayers
from mt_dist.config.data import HELD_OUT
from mt_dist.config.loader import FIELDS_BY_KEY
from mt_dist.errors import InputError
from mt_dist.storage import checkpoint
from mt_dist.storage.files import (
    FileName,
    compute_file_digest,
    read_json,
    read_versioned_json,
    require_keys,
    verify_checksums,
    write_json,
)
from mt_dist.storage.metrics import METRICS
from mt_dist.text.tokenizer import Tokenizers

VERSION = 5
METADATA = "run.json"
VALID = "valid.json"
SHORTLIST = "shortlist.safetensors"
BEST = "best.safetensors"
LAST = "last.safetensors"
# Everything that training writes in a run directory
FILE_PATTERNS = (
    *(METADATA, VALID, METRICS, checkpoint.CHECKPOINTS, "*.safetensors"),
    *("tokenizer.model", "source.json", "target.json"),
)

# The values of the keys that an older file may lack. They preserve the behavior of the release
# that wrote it, so every new config key needs an entry, and an entry never follows its default.
VERSION_4_MISSING_VALUES: dict[str, Any] = {"data.mark_spacing_rate": 0.0}
VERSION_3_MISSING_VALUES: dict[str, Any] = {
    **VERSION_4_MISSING_VALUES,
    "data.filter": "off",
    "data.name_noise_rate": 0.0,
    "data.enclosure_rate": 0.0,
    "data.phrase_rate": 0.0,
    "data.segmentation_noise_rate": 0.0,
}
VERSION_2_MISSING_VALUES: dict[str, Any] = {
    **VERSION_3_MISSING_VALUES,
    "data.weights": None,
    "data.min_valid_pairs": 1,
}
VERSION_1_MISSING_VALUES: dict[str, Any] = {
    **VERSION_2_MISSING_VALUES,
    "data.placeholder_rate": 0.0,
    "data.case_noise_rate": 0.0,
    "train.output_samples": 800,
    "train.kernels": "auto",
    "train.batching": "pools",
}
# Version 1 did not record the preset, but each of its presets had a distinct `model.width`.
VERSION_1_PRESET_BY_WIDTH = {64: "tutorial", 128: "demo", 256: "europarl-small", 512: "europarl"}


class RunMetadata(Struct, frozen=True, tag_field="format", tag="mt-dist run"):
    version: int
    run_id: str = field(name="identity")
    config: dict[str, Any] = field(name="settings")
    tokenizers: dict[str, FileName]  # by side
    data_digests: dict[str, str] = field(name="contents")
    checksums: dict[FileName, str]
    preset: str | None = None  # since version 2

    def __post_init__(self) -> None:
        require_keys("settings", self.config, FIELDS_BY_KEY.keys() - VERSION_1_MISSING_VALUES)
        require_keys("tokenizers", self.tokenizers, ["source", "target"])
        require_keys("contents", self.data_digests, ["data.train", "data.valid"])
        require_keys("checksums", self.checksums, [*self.tokenizers.values(), SHORTLIST, VALID])


@dataclass(frozen=True)
class Run:
    directory: Path
    run_id: str
    config: Config
    tokenizers: Tokenizers
    data_digests: dict[str, str]  # of the pairs of `data.train` and `data.valid`
    preset: str | None = None
    version: int = VERSION  # of the file that was read

    @classmethod
    def open(cls, directory: Path) -> Self:
        if not (directory / METADATA).is_file():
            raise InputError(f"{directory} is not a run: it has no {METADATA}")
        metadata = read_versioned_json(directory / METADATA, RunMetadata, VERSION)
        verify_checksums(directory, metadata.checksums)
        try:
            config = Config.from_dict(_migrate_config(metadata.config, metadata.version))
        except InputError as error:
            raise InputError(f"{directory / METADATA} is corrupt: {error}") from error
        return cls(
            directory,
            metadata.run_id,
            config,
            Tokenizers.load(directory, metadata.tokenizers),
            metadata.data_digests,
            metadata.preset,
            metadata.version,
        )

    def write_metadata(self) -> None:
        """Write `run.json` in the current version. The files that it checksums must exist."""
        names = sorted({*self.tokenizers.file_names.values(), SHORTLIST, VALID})
        metadata = RunMetadata(
            version=VERSION,
            run_id=self.run_id,
            config=self.config.to_dict(),
            tokenizers=self.tokenizers.file_names,
            data_digests=self.data_digests,
            checksums={name: compute_file_digest(self.directory / name) for name in names},
            preset=self.preset,
        )
        write_json(self.directory / METADATA, metadata)

    def read_valid_texts(self) -> tuple[list[str], list[str]]:
        sources, references = read_json(self.directory / VALID)
        return sources, references

    def resolve_config(self, layers: ConfigLayers) -> Config:
        """The config to resume with.

        Keys that the user did not set keep their stored values, so a changed preset or default
        does not block the same command. A different preset applies in full, so that the caller's
        comparison with `self.config` rejects it by key.
        """
        if layers.preset not in (None, self._infer_preset(layers)):
            return layers.resolve()
        return Config.from_dict(self.config.to_dict() | layers.user_values)

    def _infer_preset(self, layers: ConfigLayers) -> str | None:
        if self.version > 1:
            return self.preset
        if "model.width" in layers.user_values:
            return layers.preset
        return VERSION_1_PRESET_BY_WIDTH.get(self.config.model.width, layers.preset)


def _migrate_config(values: dict[str, Any], version: int) -> dict[str, Any]:
    if version == VERSION:
        return values
    if version >= 3:
        return (VERSION_3_MISSING_VALUES if version == 3 else VERSION_4_MISSING_VALUES) | values
    missing_values = VERSION_1_MISSING_VALUES if version == 1 else VERSION_2_MISSING_VALUES
    valid = values["data.valid"]  # one name, which may contain a comma
    valid = f"./{valid}" if valid == HELD_OUT else valid  # the name was not reserved
    return missing_values | values | {"data.valid": [valid] if valid else None}


def find_weights(path: Path) -> tuple[Path, Path] | None:
    """The run directory and the weights file for a run, a checkpoint or a weights file."""
    if (path / METADATA).is_file():
        for name in BEST, LAST:
            if (path / name).is_file():
                return path, path / name
        raise InputError(f"the run {path} has saved no weights yet")
    weights_path = path / checkpoint.WEIGHTS if path.is_dir() else path
    if weights_path.suffix == ".safetensors" and weights_path.is_file():
        for directory in weights_path.absolute().parents[:3]:
            if (directory / METADATA).is_file():
                return directory, weights_path
    return None
