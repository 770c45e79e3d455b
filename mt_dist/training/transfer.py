"""Copy a batch from the host to the training device."""

import numpy as np
import torch
from torch import Tensor


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Through pinned memory, so that the host does not wait for the GPU's queue."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor
    # Filled by numpy, because waking torch's thread pool takes longer than this copy.
    pinned = torch.empty_like(tensor, pin_memory=True)
    pinned.numpy()[...] = array
    return pinned.to(device, non_blocking=True)
