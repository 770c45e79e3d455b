"""What CUDA rejects and the CPU accepts. `arguments` maps parameter names to values."""

import torch

from simulated_cuda.tensors import list_tensors

INDEXING_OPERATORS = {"index", "index_put_", "_index_put_impl_"}  # they accept CPU indices
COPY_OPERATORS = {"copy_", "_foreach_copy_"}
HOST_READ_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def check_placement(operator, arguments, written):
    """All operands are on one device, except for CPU scalars that are not in `written`."""
    name, operands = operator._opname, list_tensors(arguments)
    if (generator := arguments.get("generator")) and generator.device.type != "cuda":
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name in INDEXING_OPERATORS and arguments["self"].is_cuda:
        operands = list_tensors([arguments["self"], arguments.get("values")])
    devices = {x.device for x in operands if x.is_cuda or x.ndim or any(x is y for y in written)}
    if len(devices) > 1 and name not in COPY_OPERATORS:
        raise RuntimeError(f"Expected all tensors to be on the same device: {operator}, {devices}")
    if name == "_fused_adamw_":
        tensor_lists = (arguments[key] for key in ("self", "grads", "exp_avgs", "exp_avg_sqs"))
        for group in zip(*tensor_lists, strict=True):
            if len({(x.dtype, x.stride()) for x in group}) > 1:
                raise RuntimeError(f"{operator} needs operands of the same dtype and strides")


def is_capturable(operator, arguments):
    """A capture forbids host reads, and copies unless they are asynchronous and pinned."""
    name = operator._opname
    if name in INDEXING_OPERATORS:  # the output's shape depends on the data only for a mask
        is_host_read = any(x.dtype is torch.bool for x in list_tensors(arguments["indices"]))
    else:
        is_host_read = not HOST_READ_TAGS.isdisjoint(operator.tags)
    copied = [x for x in list_tensors(arguments) if x.is_cpu and (x.ndim or name in COPY_OPERATORS)]
    is_asynchronous = arguments.get("non_blocking") and all(x.is_pinned() for x in copied)
    return not is_host_read and (not copied or is_asynchronous)


def check_triton_arguments(kernel, arguments):
    if any(x.is_cpu for x in list_tensors(arguments)):
        raise ValueError(f"Pointer argument of {kernel.__name__} cannot be accessed (cpu tensor?)")
