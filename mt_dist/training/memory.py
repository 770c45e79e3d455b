"""Report memory use, and turn a failed allocation into an error that names the keys to change."""

import platform
import resource
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import psutil
import torch

from mt_dist.config import ModelConfig
from mt_dist.errors import OutOfMemoryError

MIN_BYTES_PER_PARAMETER = 12  # the weight, its gradient and its momentum, in fp32


def get_peak_memory_mb(device: torch.device) -> float:
    """The peak of what torch reserved on a GPU, or of this process's resident set."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device) / 2**20
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return max_rss / (2**20 if platform.system() == "Darwin" else 2**10)


@contextmanager
def report_out_of_memory(message: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise OutOfMemoryError(message) from error
    except RuntimeError as error:  # of the CPU allocator, cuBLAS or a graph's instantiation
        if not any(text in str(error) for text in ("allocate memory", "out of memory", "ALLOC")):
            raise
        raise OutOfMemoryError(message) from error


def check_model_fits(config: ModelConfig, is_gpu: bool, vocab_size: int = 0) -> None:
    """Reject a model by a lower bound, because Linux may grant the memory and kill the job."""
    if is_gpu:
        limit = torch.cuda.mem_get_info()[1]
    else:
        soft_limits = (resource.getrlimit(x)[0] for x in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
        limits = [x for x in soft_limits if x != resource.RLIM_INFINITY]
        limit = min([psutil.virtual_memory().total, *limits])
    if _compute_min_model_bytes(config, vocab_size) > limit:
        raise OutOfMemoryError(_format_model_oom_message(config, vocab_size))


def convert_model_oom_error(config: ModelConfig, vocab_size: int) -> AbstractContextManager[None]:
    """For creating the model and its optimizer."""
    return report_out_of_memory(_format_model_oom_message(config, vocab_size))


def _compute_min_model_bytes(config: ModelConfig, vocab_size: int) -> int:
    gru_parameters = config.width**2 * (4 * config.encoder_layers + 6 * config.decoder_layers)
    return MIN_BYTES_PER_PARAMETER * (gru_parameters + vocab_size * config.width)


def _format_model_oom_message(config: ModelConfig, vocab_size: int) -> str:
    gigabytes = _compute_min_model_bytes(config, vocab_size) / 2**30
    return (
        f"out of memory: the model and its optimizer need over {gigabytes:.1f} GB. Lower "
        "model.width, model.encoder_layers, model.decoder_layers or data.vocab_size"
    )
