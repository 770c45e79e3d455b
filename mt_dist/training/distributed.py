"""The ranks of a job, and the communication between them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor, distributed, nn

from mt_dist.config import TrainConfig
from mt_dist.errors import InputError
from mt_dist.training.hardware import Hardware
from mt_dist.training.process_group import init_process_group
from mt_dist.training.trackers import TRACKERS


class DistributedContext:
    def __init__(self, config: TrainConfig, run_directory: Path, hardware: Hardware) -> None:
        timeout = timedelta(minutes=config.timeout_minutes)
        # Small messages go between hosts, so that they never wait for a GPU's queue.
        self._gloo_group: Any = None
        if hardware.has_process_group:
            self._gloo_group = init_process_group("nccl" if hardware.is_gpu else "gloo", timeout)
        ddp_kwargs = DistributedDataParallelKwargs(
            broadcast_buffers=False, gradient_as_bucket_view=True
        )
        # The training step applies the precision itself, because accelerate's loss scaler reads
        # the device on every update.
        self.accelerator = Accelerator(
            cpu=not hardware.is_gpu,
            mixed_precision="no",
            dynamo_backend="no",
            log_with=list(config.log_with) or None,
            project_dir=str(run_directory / TRACKERS),
            kwargs_handlers=[ddp_kwargs],
        )
        self.rank: int = self.accelerator.process_index
        self.world_size: int = self.accelerator.num_processes
        self.device: torch.device = self.accelerator.device
        if self.world_size != hardware.world_size:
            raise InputError(
                f"accelerate sees {self.world_size} of the {hardware.world_size} processes"
            )

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def wrap_in_ddp(self, module: nn.Module) -> nn.Module:
        """For the eager step. With one rank, this returns `module` itself."""
        return self.accelerator.prepare_model(module, device_placement=False)

    def no_sync(self, ddp_module: nn.Module) -> AbstractContextManager[None]:
        return self.accelerator.no_sync(ddp_module)

    @torch.no_grad()
    def broadcast_weights(self, model: nn.Module) -> None:
        """Give every rank the weights of rank 0."""
        if distributed.is_initialized():
            for parameter in model.parameters():
                distributed.broadcast(parameter, src=0)

    def all_reduce_mean(self, tensor: Tensor) -> None:
        """In place, over NCCL on GPUs. The host does not wait for it there."""
        if distributed.is_initialized():
            distributed.all_reduce(tensor)
            tensor /= self.world_size  # gloo has no averaging operator

    def seed_generator(self, seed: int) -> None:
        """Seed only this rank's device: `torch.manual_seed` is too slow for every micro-batch."""
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def all_reduce_max(self, *numbers: float) -> list[float]:
        if self.world_size == 1:
            return list(numbers)
        tensor = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX, self._gloo_group)
        return tensor.tolist()

    def all_gather_object[Value](self, value: Value) -> list[Value]:
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value, self._gloo_group)
        return values

    def run_on_main[Value](self, function: Callable[[], Value]) -> Value:
        """Call `function` on rank 0. All ranks return its result, or raise its InputError."""
        result: Any = None
        if self.is_main:
            try:
                result = function()
            except InputError as error:
                result = error
        result = self.all_gather_object(result)[0]
        if isinstance(result, InputError):
            raise result
        return result

    def close(self) -> None:
        if distributed.is_initialized():
            distributed.destroy_process_group()
