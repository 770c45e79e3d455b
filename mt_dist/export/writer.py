"""Write ONNX graphs as a bundle, with their deduplicated weights in one external file."""

import re
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

from mt_dist.export.graphs import Graphs
from mt_dist.storage import bundle
from mt_dist.storage.files import compute_checksums
from mt_dist.storage.run import Run
from mt_dist.storage.tensor_map import add_tensor
from mt_dist.text.special_tokens import SPECIAL_PIECES
from mt_dist.version import __version__

MIN_EXTERNAL_BYTES = 1024  # smaller initializers, shapes among them, must stay inside the graph
ALIGNMENT_BYTES = 64


def write_bundle(directory: Path, graphs: Graphs, run: Run, int8: bool) -> bundle.Manifest:
    """Write all files of a bundle, and return its manifest, which has no check result yet."""
    weights = _write_graphs(directory, graphs)
    tensor_map = {name: add_tensor(weights, array) for name, array in graphs.tensors.items()}
    (directory / bundle.WEIGHTS).write_bytes(weights)
    run.tokenizers.save(directory)
    manifest = bundle.Manifest(
        version=bundle.VERSION,
        written_by=f"mt-dist {__version__}",
        run_id=run.run_id,
        languages=bundle.Languages(run.config.data.source, run.config.data.target),
        precision="int8" if int8 else "fp32",
        tokenizers=run.tokenizers.file_names,
        special_ids={piece.strip("<>"): index for index, piece in enumerate(SPECIAL_PIECES)},
        max_length=run.config.data.max_length,
        context=graphs.context,
        state=graphs.state,
        graphs={
            name: bundle.GraphSignature(
                _format_types(model.graph.input), _format_types(model.graph.output)
            )
            for name, model in graphs.models.items()
        },
        checksums=compute_checksums(directory),
        model=run.config.model,
        augmentation={
            key: value
            for key, value in run.config.to_dict().items()
            if re.fullmatch(bundle.AUGMENTATION_KEY_PATTERN, key)
        },
        tensors=tensor_map,
    )
    bundle.write_manifest(directory, manifest)
    return manifest


def _write_graphs(directory: Path, graphs: Graphs) -> bytearray:
    """Returns their external data, which is the start of the weights file."""
    weights = bytearray()
    offsets: dict[bytes, int] = {}  # by content, so that both graphs share a tied weight
    for name, model in graphs.models.items():
        for tensor in model.graph.initializer:
            if len(data := tensor.raw_data) >= MIN_EXTERNAL_BYTES:
                if data not in offsets:
                    offsets[data] = len(weights)
                    weights += data + bytes(-len(data) % ALIGNMENT_BYTES)
                set_external_data(tensor, bundle.WEIGHTS, offsets[data], len(data))
                tensor.ClearField("raw_data")
        (directory / name).write_bytes(model.SerializeToString())
    return weights


def _format_types(values: Iterable[onnx.ValueInfoProto]) -> dict[str, str]:
    """As in `{"source": "int64[batch, source]"}`."""
    types = {}
    for value in values:
        tensor = value.type.tensor_type
        shape = ", ".join(str(axis.dim_param or axis.dim_value) for axis in tensor.shape.dim)
        types[value.name] = f"{onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)}[{shape}]"
    return types
