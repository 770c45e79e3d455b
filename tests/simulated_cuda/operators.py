"""Replace each CUDA kernel of ATen by its CPU kernel, called on the same memory."""

import warnings
from functools import partial

import torch

from simulated_cuda import rules
from simulated_cuda.graphs import SimulatedGraph, advance_generator
from simulated_cuda.tensors import get_host_alias, list_tensors, map_tensors

# These launch no kernel, so they work on the runtime stub.
NATIVE_OPERATORS = {"empty", "empty_strided", "set_", "resize_", "record_stream", "is_set_to"}

_library = torch.library.Library("aten", "IMPL")  # its registrations last as long as it does


def replace_cuda_kernels():
    qualified_names = torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")
    with warnings.catch_warnings(action="ignore"):  # about overriding a kernel
        for qualified_name in {*qualified_names, "aten::copy_"}:
            namespace, _, full_name = qualified_name.partition("::")
            name, _, overload = full_name.partition(".")
            if namespace == "aten" and name not in NATIVE_OPERATORS:
                operator = getattr(getattr(torch.ops.aten, name), overload or "default")
                if not operator.is_view:
                    _library.impl(operator, partial(_run_operator, operator), "CUDA")
        _library.impl("gru.input", _run_gru, "AutogradCUDA")


def _run_operator(operator, *args, **kwargs):
    parameters = operator._schema.arguments
    arguments = {x.name: value for x, value in zip(parameters, args, strict=False)} | kwargs
    written = list_tensors([arguments.get(x.name) for x in parameters if x.is_write])
    rules.check_placement(operator, arguments, written)
    device = next((x.device for x in list_tensors(arguments) if x.is_cuda), None)
    device = device or torch.empty(0, device=arguments["device"]).device  # a factory function
    if "device" in arguments:
        arguments["device"] = "cpu"

    with torch.no_grad(), torch._C._DisableAutocast():
        if graph := SimulatedGraph.capturing:
            if not rules.is_capturable(operator, arguments):
                graph.invalidate(operator)
            graph.back_up(written)
        # The kernel resizes an empty `out` argument, so it gets a tensor that owns its memory.
        empty_outputs = [x for x in written if not x.numel()]
        buffers = {id(x): torch.empty(x.shape, dtype=x.dtype) for x in empty_outputs}
        aliases = map_tensors(lambda x: buffers.get(id(x), get_host_alias(x)), arguments)
        call = partial(_call_cpu_kernel, operator, aliases, device)
        result = call()
        if written:
            values = [buffers[id(x)] for x in empty_outputs]
            outputs = [x.resize_(buffers[id(x)].shape) for x in empty_outputs]
            if result is not None:
                result = written[0] if len(written) == 1 else tuple(written)
        else:
            values = list_tensors(result)
            result = map_tensors(partial(_allocate_like, device=device), result)
            outputs = list_tensors(result)
        outputs = [get_host_alias(x).copy_(value) for x, value in zip(outputs, values, strict=True)]
        if graph:
            graph.add_node(call, outputs)
    return result


def _allocate_like(tensor, device):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)


def _call_cpu_kernel(operator, arguments, device):
    """Also emulates the CUDA generator, and the softmax dtypes that only CUDA kernels accept."""
    if arguments.get("half_to_float"):
        arguments = arguments | {"self": arguments["self"].float(), "half_to_float": False}
    if dtype := arguments.get("input_dtype"):  # the backward pass of a softmax
        return operator(**arguments | {"input_dtype": arguments["output"].dtype}).to(dtype)
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        return operator(**arguments)
    generator = arguments.get("generator") or torch.cuda.default_generators[device.index]
    offset = advance_generator(generator)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(hash((generator.initial_seed(), offset)))
        return operator(**{key: x for key, x in arguments.items() if key != "generator"})


def _run_gru(inputs, state, weights, *options):
    """Replaces cuDNN by a differentiable round trip through the CPU."""
    if len({(x.device, x.dtype) for x in (inputs, state, *weights)}) > 1:
        raise RuntimeError("cuDNN needs inputs, state and weights of one device and one dtype")
    results = torch.gru(*map_tensors(torch.Tensor.cpu, (inputs, state, weights)), *options)
    return tuple(result.to(inputs.device) for result in results)
