"""The manifest's tensor map: where `weights.bin` holds each tensor that fine-tuning needs.

Tensors are located by content, so the map depends on no name or operator that the ONNX exporter
generates. A tensor that the graphs do not hold verbatim is appended to the file.
"""

import math
from typing import Annotated, Literal, cast

import numpy as np
from msgspec import Meta, Struct

from mt_dist.config.validation import NonNegativeInt

SCALES_SUFFIX = ".scales"  # an int8 matrix NAME has its row scales in NAME + SCALES_SUFFIX
SHORTLIST_PREFIX = "shortlist."
GATE_COUNT = 3  # ONNX stores the row blocks of a GRU matrix in another order than PyTorch

DtypeName = Literal["float32", "int8", "uint8", "int16", "int32", "int64"]


class TensorLocation(Struct, frozen=True, omit_defaults=True):
    dtype: DtypeName
    shape: list[NonNegativeInt]
    offsets: Annotated[list[NonNegativeInt], Meta(min_length=1)]  # of equal parts, in bytes
    transposed: bool = False  # column-major


def add_tensor(weights: bytearray, array: np.ndarray) -> TensorLocation:
    """The location of `array` in `weights`, to which it is appended if it is not found."""
    dtype, shape = cast(DtypeName, array.dtype.name), list(array.shape)
    layouts = [([array], False)]
    if array.ndim == 2:
        layouts.append(([array.T], True))
        if len(array) % GATE_COUNT == 0:
            layouts.append((np.split(array, GATE_COUNT), False))
    for parts, is_transposed in layouts:
        offsets = [weights.find(part.tobytes()) for part in parts]
        if min(offsets) >= 0:
            return TensorLocation(dtype, shape, offsets, is_transposed)
    weights += array.tobytes()
    return TensorLocation(dtype, shape, [len(weights) - array.nbytes])


def read_tensor(weights: bytes, location: TensorLocation) -> np.ndarray:
    """Raises ValueError if `location` is outside `weights`."""
    part_size = math.prod(location.shape) // len(location.offsets)
    if part_size * len(location.offsets) > len(weights):
        raise ValueError(f"a tensor of shape {location.shape} exceeds {len(weights)} bytes")
    parts = [np.frombuffer(weights, location.dtype, part_size, x) for x in location.offsets]
    return np.concatenate(parts).reshape(location.shape, order="F" if location.transposed else "C")
