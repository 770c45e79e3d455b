"""Find the tensors among an operator's arguments, and access device memory from the host."""

import torch


def map_tensors(function, value):
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, item) for item in value)
    return value


def list_tensors(value):
    tensors = []
    map_tensors(tensors.append, value)
    return tensors


def get_host_alias(tensor):
    """A CPU tensor at the same address. Like a graph's node, it does not own the memory."""
    if not tensor.is_cuda:
        return tensor
    address, size = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cpu"), size)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(storage, *layout)
