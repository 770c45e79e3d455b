"""Set up this rank's device, precision and threads."""

import warnings
from dataclasses import dataclass

import torch

from mt_dist.config import TrainConfig
from mt_dist.environment import RankEnvironment, get_usable_core_count, read_rank_environment
from mt_dist.errors import InputError
from mt_dist.inference.backends.torch_gpu_check import (
    check_gpu_runs_kernels,
    check_no_gpu_is_unusable,
)
from mt_dist.training.heap import retain_freed_memory
from mt_dist.training.precision import DTYPES, choose_precision


@dataclass(frozen=True)
class Hardware:
    is_gpu: bool
    world_size: int
    thread_count: int
    precision: str
    has_process_group: bool  # also for one rank, if the launcher provides a rendezvous

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def gpu_count(self) -> int:
        return self.world_size if self.is_gpu else 0

    def format_summary(self) -> str:
        cpu = f"CPU ({torch.backends.cpu.get_cpu_capability()})"
        backend = f" over {'NCCL' if self.is_gpu else 'gloo'}" if self.has_process_group else ""
        mixed = {"fp32": "", "bf16": " mixed", "fp16": " mixed, with a loss scaler"}[self.precision]
        return (
            f"Device: {torch.cuda.get_device_name() if self.is_gpu else cpu}; "
            f"processes: {self.world_size}{backend}; threads each: {self.thread_count}; "
            f"precision: {self.precision}{mixed}"
        )


def set_up_hardware(config: TrainConfig) -> Hardware:
    environment = read_rank_environment()
    if environment.parallelism_plugin:
        raise InputError(
            f"the accelerate config enables {environment.parallelism_plugin}, but mt-dist supports "
            "only DDP: pass --config_file launch/many-gpus.yaml, or set distributed_type"
        )
    is_gpu = not environment.force_cpu and _select_gpu(environment)
    thread_count = config.threads or get_usable_core_count(environment.local_world_size)
    torch.set_flush_denormal(True)  # before any worker thread starts, so that they inherit it
    torch.set_num_threads(thread_count)
    retain_freed_memory()
    # accelerate cannot yet pass the argument's new name.
    warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
    precision = choose_precision(config.precision, is_gpu)
    has_process_group = environment.world_size > 1 or (is_gpu and environment.has_rendezvous)
    return Hardware(is_gpu, environment.world_size, thread_count, precision, has_process_group)


def _select_gpu(environment: RankEnvironment) -> bool:
    """Make this rank's GPU the current device. Returns False if the machine has none."""
    if not torch.cuda.is_available():
        check_no_gpu_is_unusable()
        return False
    if environment.local_world_size > (gpu_count := torch.cuda.device_count()):
        raise InputError(
            f"{environment.local_world_size} processes were launched on a node with "
            f"{gpu_count} GPUs"
        )
    torch.cuda.set_device(environment.local_rank)
    check_gpu_runs_kernels(torch.device("cuda", environment.local_rank))
    return True
