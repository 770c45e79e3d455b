"""An ensemble of PyTorch models as one backend: the mean of their next-token probabilities."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from mt_dist.inference.backends.torch_backend import TorchBackend
from mt_dist.model.decoder import NamedTensors, StepOutput


class EnsembleBackend(TorchBackend):
    """The members share a tokenizer and a device. Their architectures and classes may differ.

    The decoder state holds the tensor `name` of member 0 as `0.name`, and so on.
    """

    def __init__(self, members: Sequence[TorchBackend]) -> None:
        first, max_length = members[0], min(member.max_length for member in members)
        super().__init__(first.model, first.tokenizers, max_length, first.languages)
        self._members = members
        self._widths = [member.model.output_weight.shape[1] for member in members]
        self._candidates = reduce(np.union1d, (member._candidates for member in members))
        self._candidate_indices = [
            torch.from_numpy(self._candidates.searchsorted(member._candidates)).to(self.device)
            for member in members
        ]
        if self.device.type == "cuda":  # the members share the memory budget of a batch
            self.batch_size = max(1, min(member.batch_size for member in members) // len(members))

    def _run_encoder(self, source_ids: Tensor) -> tuple[NamedTensors, NamedTensors]:
        outputs = [member._run_encoder(source_ids) for member in self._members]
        kv_caches, states = zip(*outputs, strict=True)
        return _merge_tensors(kv_caches), _merge_tensors(states)

    def _run_decoder(self, token_ids: Tensor, values: NamedTensors) -> StepOutput:
        """Features [B, K, sum of the widths], and attention [B, members, K, S]."""
        outputs = [
            member._run_decoder(token_ids, _select_tensors(values, index))
            for index, member in enumerate(self._members)
        ]
        return StepOutput(
            torch.cat([output.features for output in outputs], -1),
            torch.stack([output.attention.mean(1) for output in outputs], 1),
            _merge_tensors(output.state for output in outputs),
        )

    def _compute_logits(self, features: Tensor) -> Tensor:
        """[B, K, C]: log-probabilities. A member gives probability 0 to a class that it lacks."""
        total = features.new_zeros(*features.shape[:-1], len(self._candidates))
        for member, indices, member_features in zip(
            self._members, self._candidate_indices, features.split(self._widths, -1), strict=True
        ):
            probabilities = member._compute_logits(member_features.contiguous()).softmax(-1)
            if len(indices) == total.shape[-1]:  # the usual case, which needs no scatter
                total += probabilities
            else:
                total.index_add_(-1, indices, probabilities)
        # Clamped, so that an underflow does not make the score of a whole sentence -inf.
        return total.div_(len(self._members)).clamp_min_(torch.finfo(total.dtype).tiny).log_()


def _merge_tensors(tensors_by_member: Iterable[NamedTensors]) -> NamedTensors:
    return {
        f"{index}.{name}": tensor
        for index, tensors in enumerate(tensors_by_member)
        for name, tensor in tensors.items()
    }


def _select_tensors(tensors: NamedTensors, member_index: int) -> NamedTensors:
    prefix = f"{member_index}."
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}
