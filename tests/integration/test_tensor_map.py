"""A new bundle is read back through its tensor map, whatever the exporter made of its graphs."""

import shutil

import msgspec
import numpy as np
import onnx
import pytest
import torch
from helpers import RUN
from hypothesis import given
from hypothesis import strategies as st
from onnx.external_data_helper import ExternalDataInfo

from mt_dist import InputError
from mt_dist.export.convert import build_int8_graphs
from mt_dist.export.pipeline import load_reference
from mt_dist.export.writer import write_bundle
from mt_dist.model.bundle_reader import read_bundle_model
from mt_dist.storage import bundle
from mt_dist.storage.run import Run
from mt_dist.storage.tensor_map import add_tensor, read_tensor


@pytest.fixture(scope="module")
def int8_bundle(tmp_path_factory):
    backend, run = load_reference(RUN)
    directory = tmp_path_factory.mktemp("bundle")
    write_bundle(directory, build_int8_graphs(backend.model, run), run, int8=True)
    return directory


def test_weights_are_read_without_the_graphs(int8_bundle, tmp_path):
    manifest = bundle.read_manifest(int8_bundle)
    directory = shutil.copytree(
        int8_bundle, tmp_path / "b", ignore=shutil.ignore_patterns("*.onnx")
    )
    _, model, _ = read_bundle_model(directory, manifest)
    for name, expected in load_reference(RUN)[0].model.state_dict().items():
        # Rounding to 7 bits moves a weight by at most 1/126 of its row's maximum.
        tolerance = expected.abs().max().item() / 125 if expected.dim() == 2 else 0
        torch.testing.assert_close(model.state_dict()[name], expected, rtol=0, atol=tolerance)


def test_weights_file_holds_each_matrix_once(int8_bundle):
    graph_bytes = max(
        ExternalDataInfo(tensor).offset + ExternalDataInfo(tensor).length
        for name in (bundle.ENCODER, bundle.DECODER_STEP)
        for tensor in onnx.load(int8_bundle / name, load_external_data=False).graph.initializer
        if tensor.external_data
    )
    locations = bundle.read_manifest(int8_bundle).tensors
    # The exporter dequantizes encoder GRUs as small as this model's, so those are appended.
    matrices = [x for name, x in locations.items() if x.dtype == "int8" and "encoder" not in name]
    assert matrices and all(max(x.offsets) < graph_bytes for x in matrices)


def test_manifest_records_every_augmentation_rate(int8_bundle):
    rates = {
        f"data.{name}": value
        for name, value in vars(Run.open(RUN).config.data).items()
        if name.endswith("_rate")
    }
    assert "data.placeholder_rate" in rates
    assert bundle.read_manifest(int8_bundle).augmentation == rates


@pytest.mark.parametrize("change", [{"offsets": [10**9]}, {"shape": [10**12]}, {"shape": [1]}])
def test_corrupt_location_is_rejected(int8_bundle, change):
    manifest = bundle.read_manifest(int8_bundle)
    manifest.tensors["output_bias"] = msgspec.structs.replace(
        manifest.tensors["output_bias"], **change
    )
    with pytest.raises(InputError, match="weights that cannot be read back"):
        read_bundle_model(int8_bundle, manifest)


@given(st.integers(1, 9), st.integers(1, 5), st.sampled_from(["same", "transposed", "gates", None]))
def test_tensor_round_trips_and_is_appended_only_if_absent(block_size, column_count, layout):
    array = np.random.default_rng(0).random((3 * block_size, column_count), np.float32)
    reset, update, candidate = np.split(array, 3)
    layouts = {"same": array, "transposed": array.T, "gates": np.vstack([update, reset, candidate])}
    weights = bytearray(b"x" + (layouts[layout].tobytes() if layout else b""))
    location = add_tensor(weights, array)
    assert len(weights) == 1 + array.nbytes
    assert np.array_equal(read_tensor(bytes(weights), location), array)
