"""The onnxruntime backend."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from mt_dist.errors import InputError
from mt_dist.inference.backends.base import DecoderState
from mt_dist.inference.backends.numpy_logits import NumpyLogits, ShortlistLogits
from mt_dist.inference.backends.onnx_session import PROVIDERS, create_session, parse_device
from mt_dist.storage import bundle
from mt_dist.text.special_tokens import pad_with_eos
from mt_dist.text.tokenizer import Tokenizers

# Sums over source positions then run in the same order for any amount of padding, so a sentence
# gets the same bits in every batch. With int8, one different bit can change a token.
SOURCE_LENGTH_MULTIPLE = 8


class OnnxBackend:
    def __init__(self, bundle_directory: Path, device: str | None = None) -> None:
        manifest = bundle.read_manifest(bundle_directory)
        if manifest.precision == "int8" and parse_device(device)[0] == PROVIDERS["cuda"]:
            # onnxruntime would silently assign those operators to the CPU.
            raise InputError(
                f"{bundle_directory} is an int8 bundle, whose operators have no CUDA kernels: "
                "use --device cpu, or export the run without --int8"
            )
        self.tokenizers = Tokenizers.load(bundle_directory, manifest.tokenizers)
        self.max_length: int = manifest.max_length
        self.languages = manifest.languages.source, manifest.languages.target
        self._kv_cache_names, self._state_names = manifest.context, manifest.state
        self._encoder = create_session(bundle_directory / bundle.ENCODER, device)
        self._decoder = create_session(bundle_directory / bundle.DECODER_STEP, device)
        self._encoder_output_names = [output.name for output in self._encoder.get_outputs()]
        self._has_shortlist = any(x.name == "shortlist" for x in self._encoder.get_inputs())
        self._is_on_cpu = self._decoder.get_providers()[0] == PROVIDERS["cpu"]
        # On a CPU, a larger batch gains nothing: the union of its shortlists grows with it.
        self.batch_size = 40 if self._is_on_cpu else 64
        self.supports_processes = self._is_on_cpu  # each would take its own memory on a GPU
        self._origin = bundle_directory.resolve(), device, manifest

    def __reduce__(self) -> tuple[Callable[..., "OnnxBackend"], tuple[Any, ...]]:
        """A worker process opens the bundle itself, because a session cannot be pickled."""
        return _reopen_backend, self._origin

    def encode(self, sources: list[list[int]], shortlist: bool = True) -> DecoderState:
        inputs = {"source": pad_with_eos(sources, SOURCE_LENGTH_MULTIPLE)}
        if self._has_shortlist:
            inputs["shortlist"] = np.array([shortlist])
        names = self._encoder_output_names
        values = dict(zip(names, self._encoder.run(names, inputs), strict=True))
        candidates = values.pop("candidates")
        return _OnnxDecoderState(candidates, values, self._kv_cache_names, self._state_names)

    def step(self, state: DecoderState, token_ids: np.ndarray) -> NumpyLogits:
        state = cast(_OnnxDecoderState, state)
        # Binding pays only if the shape repeats, and a device would not see changes to an array.
        if len(token_ids) == 1 and self._is_on_cpu and not state.records_attention:
            if state.bound_step is None or state.bound_step.shape != token_ids.shape:
                state.bound_step = _BoundStep(self._decoder, state, token_ids.shape)
            return state.bound_step.run(state.values, token_ids)
        if state.records_attention:
            logits, state.attention = self._run_step(state.values, token_ids, "logits", "attention")
        else:
            (logits,) = self._run_step(state.values, token_ids, "logits")
        if self._has_shortlist:
            return ShortlistLogits(logits, state.get_shortlist_columns)
        return NumpyLogits(logits)

    def step_attention(self, state: DecoderState, token_ids: np.ndarray) -> np.ndarray:
        if self._has_shortlist:  # the graph always computes logits, so leave it one candidate
            for name in "output_weight", "output_scales", "output_bias":
                state.values[name] = np.ascontiguousarray(state.values[name][..., :1])
        return self._run_step(state.values, token_ids, "attention")[0]

    def _run_step(
        self, values: dict[str, Any], token_ids: np.ndarray, *output_names: str
    ) -> list[np.ndarray]:
        names = [*output_names, *(bundle.NEXT + name for name in self._state_names)]
        outputs = self._decoder.run(names, values | {"tokens": token_ids})
        values.update(zip(self._state_names, outputs[len(output_names) :], strict=True))
        return outputs[: len(output_names)]


def _reopen_backend(directory: Path, device: str | None, manifest: bundle.Manifest) -> OnnxBackend:
    backend = OnnxBackend(directory, device)
    if backend._origin[2] != manifest:
        raise InputError(f"{directory} has changed since it was loaded")
    return backend


class _BoundStep:
    """A step on arrays that are bound once, which saves wrapping a dozen of them in each call."""

    def __init__(self, session: Any, state: DecoderState, shape: tuple[int, ...]) -> None:
        self.shape, self._session, self._io_binding = shape, session, session.io_binding()
        self._token_ids = np.empty(shape, np.int64)
        self._logits = NumpyLogits(np.empty((*shape, len(state.candidates)), np.float32))
        inputs, outputs = (
            state.values | {"tokens": self._token_ids},
            {"logits": self._logits.values},
        )
        self._state_buffers = []
        for name in state.state_names:
            input_buffer, output_buffer = np.empty((2, *inputs[name].shape), inputs[name].dtype)
            inputs[name], outputs[bundle.NEXT + name] = input_buffer, output_buffer
            self._state_buffers.append((name, input_buffer, output_buffer))
        for name, array in inputs.items():
            self._io_binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            self._io_binding.bind_output(
                name, "cpu", 0, array.dtype, array.shape, array.ctypes.data
            )

    def run(self, values: dict[str, Any], token_ids: np.ndarray) -> NumpyLogits:
        self._token_ids[...] = token_ids
        for name, input_buffer, output_buffer in self._state_buffers:
            input_buffer[...] = values[name]
            values[name] = output_buffer
        self._session.run_with_iobinding(self._io_binding)
        return self._logits


@dataclass
class _OnnxDecoderState(DecoderState):
    bound_step: _BoundStep | None = None
    shortlist_columns: np.ndarray | None = None

    def get_shortlist_columns(self) -> np.ndarray:
        """Computed on first use, because greedy search seldom needs them."""
        if self.shortlist_columns is None:
            is_masked = np.isinf(self.values["output_bias"][:, 0])
            column_count = (~is_masked).sum(1).max()
            self.shortlist_columns = is_masked.argsort(1, kind="stable")[:, :column_count]
        return self.shortlist_columns

    def select_rows(self, active_mask: np.ndarray) -> np.ndarray:
        rows = super().select_rows(active_mask)
        if self.shortlist_columns is not None:
            self.shortlist_columns = self.shortlist_columns[rows]
        return rows
