"""The bundle format: its file names and the schema of its manifest. See docs/bundle-format.md."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from mt_dist.config import ModelConfig
from mt_dist.storage.files import (
    FileName,
    read_versioned_json,
    require_keys,
    verify_checksums,
    write_json,
)
from mt_dist.storage.tensor_map import TensorLocation

VERSION = 1
MANIFEST = "manifest.json"
ENCODER = "encoder.onnx"
DECODER_STEP = "decoder_step.onnx"
WEIGHTS = "weights.bin"
NEXT = "next_"  # the prefix of the output that holds a state's next value
AUGMENTATION_KEY_PATTERN = r"^data\.\w+_rate$"


class Languages(Struct, frozen=True):
    source: str
    target: str


class GraphSignature(Struct, frozen=True):
    """The dtype and shape of each value, as in `{"source": "int64[batch, source]"}`."""

    inputs: dict[str, str]
    outputs: dict[str, str]


class CheckResult(Struct, frozen=True):
    """The result of the export check, on the run's validation set."""

    log_prob_error: float
    sentence_count: int = field(name="sentences")
    pytorch_bleu: float
    onnx_bleu: float
    signature: str
    exact_match_rate: float = field(name="same_lines")
    batch_invariance_rate: float = field(name="same_across_batches")

    def format_summary(self) -> str:
        return (
            f"Raw BLEU on {self.sentence_count:,} sentences: PyTorch {self.pytorch_bleu:.2f}, "
            f"ONNX {self.onnx_bleu:.2f} ({self.signature})\n"
            "The check translates as --raw does, so training and evaluate report other scores.\n"
            f"Identical lines: {self.exact_match_rate:.2%} with PyTorch, "
            f"{self.batch_invariance_rate:.2%} between batch sizes 1 and 64"
        )


class Manifest(Struct, frozen=True, omit_defaults=True, tag_field="format", tag="mt-dist bundle"):
    version: int
    written_by: str
    run_id: str = field(name="run")
    languages: Languages
    precision: Literal["fp32", "int8"]
    tokenizers: dict[str, FileName]  # by side
    special_ids: dict[str, int]
    max_length: Annotated[int, Meta(ge=1, le=2048)]
    context: list[str]
    state: list[str]
    graphs: dict[str, GraphSignature]
    checksums: dict[FileName, str]
    check: CheckResult | None = None  # None only while the export check runs
    # For fine-tuning. The bundles of older releases lack some or all of these.
    model: ModelConfig | None = None
    augmentation: dict[Annotated[str, Meta(pattern=AUGMENTATION_KEY_PATTERN)], float] | None = None
    tensors: dict[str, TensorLocation] | None = None

    def __post_init__(self) -> None:
        require_keys("tokenizers", self.tokenizers, ["source", "target"])
        require_keys("graphs", self.graphs, [ENCODER, DECODER_STEP])
        require_keys(
            "checksums", self.checksums, [*self.graphs, WEIGHTS, *self.tokenizers.values()]
        )
        step = self.graphs[DECODER_STEP]
        require_keys("graphs", step.inputs, self.context + self.state)
        state_names = [name.removeprefix(NEXT) for name in step.outputs if name.startswith(NEXT)]
        require_keys("state", self.state, state_names)


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest, and verify the checksums of the bundle's files."""
    manifest = read_versioned_json(directory / MANIFEST, Manifest, VERSION)
    verify_checksums(directory, manifest.checksums)
    return manifest


def write_manifest(directory: Path, manifest: Manifest) -> None:
    write_json(directory / MANIFEST, manifest)
