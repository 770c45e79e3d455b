"""The PyTorch backend, in fp32 (TF32 in cuDNN). Only token ids and scores leave the device."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mt_dist import kernels
from mt_dist.errors import InputError
from mt_dist.inference.backends.base import DecoderState
from mt_dist.inference.backends.torch_gpu_check import check_gpu_runs_kernels
from mt_dist.model.decoder import NamedTensors, StepOutput
from mt_dist.model.seq2seq import Seq2Seq
from mt_dist.model.weights import load_model
from mt_dist.storage.run import Run
from mt_dist.text.special_tokens import pad_with_eos
from mt_dist.text.tokenizer import Tokenizers

CPU_BATCH_SIZE, MAX_GPU_BATCH_SIZE = 64, 2048
GPU_MEMORY_FRACTION = 1 / 16  # for a batch, because validation runs beside training
ENCODER_BYTES_PER_ELEMENT = 32  # of [B, S, width]: about eight fp32 tensors exist at once


def list_gpus() -> list[str]:
    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


class TorchBackend:
    supports_processes = False

    def __init__(
        self,
        model: Seq2Seq,
        tokenizers: Tokenizers,
        max_length: int,
        languages: tuple[str, str] = ("", ""),
    ) -> None:
        self.languages = languages
        self.model, self.tokenizers, self.max_length = model, tokenizers, max_length
        self.device = model.output_token_ids.device
        self._candidates = model.output_token_ids.cpu().numpy()
        with torch.no_grad():
            self._output_layer = model.get_output_layer()
        self.batch_size = CPU_BATCH_SIZE
        if self.device.type == "cuda":  # a step is bound by kernel launches, whatever its size
            memory_bytes = torch.cuda.get_device_properties(self.device).total_memory
            row_bytes = max_length * model.output_weight.shape[1] * ENCODER_BYTES_PER_ELEMENT
            row_count = int(GPU_MEMORY_FRACTION * memory_bytes / row_bytes)
            self.batch_size = max(1, min(row_count, MAX_GPU_BATCH_SIZE))

    @classmethod
    def load(cls, run_directory: Path, weights_path: Path, device: str | None = None) -> Self:
        devices = ["cuda"] * bool(list_gpus()) + list_gpus() + ["cpu"]
        if device is not None and device not in devices:
            raise InputError(f"PyTorch has no device {device} here, only {', '.join(devices)}")
        if (target := torch.device(device or devices[0])).type == "cuda":
            check_gpu_runs_kernels(target)
        run = Run.open(run_directory)
        model = load_model(run.config.model, run.tokenizers, weights_path).to(target)
        data = run.config.data
        return cls(model, run.tokenizers, data.max_length, (data.source, data.target))

    @torch.no_grad()
    def encode(self, sources: list[list[int]], shortlist: bool = True) -> DecoderState:
        kv_cache, state = self._run_encoder(torch.from_numpy(pad_with_eos(sources)).to(self.device))
        return _TorchDecoderState(self._candidates, kv_cache | state, list(kv_cache), list(state))

    def step(self, state: DecoderState, token_ids: np.ndarray) -> "TorchLogits":
        output = self._run_step(state, token_ids)
        state.attention = output.attention
        return TorchLogits(self._compute_logits(output.features))

    def step_attention(self, state: DecoderState, token_ids: np.ndarray) -> np.ndarray:
        return self._run_step(state, token_ids).attention.cpu().numpy()

    @torch.no_grad()
    def _run_step(self, state: DecoderState, token_ids: np.ndarray) -> StepOutput:
        values = state.values
        output = self._run_decoder(torch.from_numpy(token_ids).to(self.device), values)
        values.update(output.state)
        return output

    # `EnsembleBackend` overrides these three, so nothing else may run `self.model`.

    def _run_encoder(self, source_ids: Tensor) -> tuple[NamedTensors, NamedTensors]:
        return self.model.encode(source_ids)

    def _run_decoder(self, token_ids: Tensor, values: NamedTensors) -> StepOutput:
        return self.model.step(token_ids, values, values)

    def _compute_logits(self, features: Tensor) -> Tensor:
        return kernels.linear(features, *self._output_layer)


class TorchLogits(NamedTuple):
    values: Tensor  # [B, K, C]

    def argmax(self) -> np.ndarray:
        return self.values.max(-1).indices.cpu().numpy()  # on a CPU, faster than `argmax`

    def topk(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        log_probs, indices = self.values.log_softmax(-1).topk(min(count, self.values.shape[-1]))
        padding = 0, count - indices.shape[-1]
        log_probs = functional.pad(log_probs.cpu().double(), padding, value=-torch.inf)
        return log_probs.numpy(), functional.pad(indices.cpu(), padding).numpy()

    def gather_log_probs(self, indices: np.ndarray) -> np.ndarray:
        index = torch.tensor(indices, device=self.values.device)
        return self.values.log_softmax(-1).gather(-1, index).cpu().numpy()


class _TorchDecoderState(DecoderState):
    def get_attention(self, rows: np.ndarray) -> np.ndarray:
        return self.attention[self._to_index(rows)].cpu().numpy()

    def _plan_moves(self, destinations: np.ndarray, sources: np.ndarray) -> list[tuple[Any, Any]]:
        """All rows at once, because each copy is a kernel launch."""
        return [(self._to_index(destinations), self._to_index(sources))] if len(sources) else []

    def _to_index(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.values[self.state_names[0]].device)
