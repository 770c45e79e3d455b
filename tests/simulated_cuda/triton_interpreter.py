"""Run Triton kernels in Triton's interpreter: on simulated device memory, in graphs, in bf16."""

from functools import partial, partialmethod

import numpy as np
import torch
from interpreter_overhead import remove_interpreter_overhead
from triton import language
from triton.language import bfloat16, float32
from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder, TensorHandle

from simulated_cuda import rules
from simulated_cuda.graphs import SimulatedGraph
from simulated_cuda.tensors import get_host_alias, map_tensors


def patch_interpreter():
    remove_interpreter_overhead()
    language.rand4x = _draw_uniform_blocks
    InterpretedFunction.run = partialmethod(_launch_kernel, InterpretedFunction.run)
    # The interpreter stores bf16 as uint16, and would otherwise compute on the bit patterns.
    builder = InterpreterBuilder
    builder.cast_impl = partialmethod(_cast_value, builder.cast_impl)
    builder.binary_op = partialmethod(_run_binary_operation, builder.binary_op)
    builder.create_dot = partialmethod(_create_dot, builder.create_dot)


def _launch_kernel(kernel, run, *args, **kwargs):
    rules.check_triton_arguments(kernel, (args, kwargs))
    args, kwargs = map_tensors(get_host_alias, (args, kwargs))
    call = partial(run, kernel, *args, **kwargs)
    return SimulatedGraph.capturing.add_node(call) if SimulatedGraph.capturing else call()


def _draw_uniform_blocks(seed, counters):
    """Like `rand4x`, a function of the seed and each counter. Interpreting Philox is far slower."""
    indices, rng = counters.handle.data, np.random.default_rng(seed.handle.data.item())
    values = rng.random((indices.max() + 1, 4), np.float32)[indices]
    block_type = language.block_type(float32, list(indices.shape))
    return [
        language.tensor(TensorHandle(x, float32), block_type) for x in np.unstack(values, axis=-1)
    ]


def _cast_value(builder, cast, value, dtype):
    if value.dtype.scalar == bfloat16:
        value = TensorHandle((value.data.astype("u4") << 16).view("f4"), float32)
    if dtype.scalar != bfloat16:
        return cast(builder, value, dtype)
    rounded = torch.from_numpy(value.data.astype("f4")).bfloat16().view(torch.uint16)
    return TensorHandle(rounded.numpy(), bfloat16)


def _run_binary_operation(builder, run, left, right, operation):
    if left.dtype.scalar != bfloat16:
        return run(builder, left, right, operation)
    result = run(builder, *(builder.cast_impl(x, float32) for x in (left, right)), operation)
    return result if result.data.dtype == bool else builder.cast_impl(result, bfloat16)


def _create_dot(builder, create_dot, left, right, *args):
    return create_dot(builder, *(builder.cast_impl(x, float32) for x in (left, right)), *args)
