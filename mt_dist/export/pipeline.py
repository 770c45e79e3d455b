"""Export a run: convert, write and verify in a temporary directory, then rename it."""

from pathlib import Path

import msgspec
import torch

from mt_dist.config.decoding import DecodingConfig
from mt_dist.config.validation import convert_fields
from mt_dist.environment import get_usable_core_count
from mt_dist.errors import CheckFailedError, InputError
from mt_dist.export.convert import build_fp32_graphs, build_int8_graphs
from mt_dist.export.verification import verify_bundle
from mt_dist.export.writer import write_bundle
from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.inference.models import find_model
from mt_dist.storage import bundle
from mt_dist.storage.files import atomic_path, read_json
from mt_dist.storage.model_card import MODEL_CARD, write_model_card
from mt_dist.storage.run import Run


def export_run(
    model_path: Path, bundle_directory: Path, int8: bool = False, threads: int | None = None
) -> bundle.CheckResult:
    """If the export check fails, raise CheckFailedError and write nothing."""
    reference_backend, run = load_reference(model_path, threads)
    _check_output_directory(bundle_directory, run)
    with atomic_path(bundle_directory) as directory:
        directory.mkdir()
        model = reference_backend.model
        graphs = build_int8_graphs(model, run) if int8 else build_fp32_graphs(model)
        manifest = write_bundle(directory, graphs, run, int8)
        try:
            result = verify_bundle(directory, reference_backend, run)
        except CheckFailedError as error:
            raise CheckFailedError(f"{bundle_directory} was not written: {error}") from error
        manifest = msgspec.structs.replace(manifest, check=result)
        bundle.write_manifest(directory, manifest)
        write_model_card(directory, manifest, old_directory=bundle_directory)
    return result


def load_reference(model_path: Path, threads: int | None = None) -> tuple[TorchBackend, Run]:
    """The PyTorch model that a bundle is verified against: on the CPU, to rule out TF32."""
    config = DecodingConfig(**convert_fields(DecodingConfig, {"threads": threads}))
    torch.set_num_threads(config.threads or get_usable_core_count())
    run_directory, weights_path = find_model(model_path)
    if weights_path is None:
        raise InputError(f"{model_path} is a bundle: expected a run or a checkpoint")
    return TorchBackend.load(run_directory, weights_path, "cpu"), Run.open(run_directory)


def _check_output_directory(directory: Path, run: Run) -> None:
    """Only a bundle of the same run may be replaced, because it can be exported again."""
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return
    # Not `read_manifest`, so that a bundle with a corrupt file can be replaced.
    manifest_path = directory / bundle.MANIFEST
    manifest = read_json(manifest_path) if manifest_path.is_file() else None
    if not isinstance(manifest, dict) or manifest.get("run") != run.run_id:
        raise InputError(
            f"{directory} exists and is not a bundle of this run: choose another --out"
        )
    bundle_files = {bundle.MANIFEST, MODEL_CARD, *manifest.get("checksums", ())}
    if other_files := {path.name for path in directory.iterdir()} - bundle_files:
        raise InputError(
            f"{directory} contains {min(other_files)}, which would be lost: choose another --out"
        )
