"""Two simulated CUDA devices, which compute on the CPU and enforce CUDA's rules.

A stub of the CUDA runtime allocates device memory on the host, and each CUDA kernel of ATen is
replaced by its CPU kernel on that memory. So tensors, autocast, autograd's device threads, the
caching allocator, streams and DDP's reducer are torch's own, and take their CUDA branches. Triton
kernels run in Triton's interpreter, and gloo replaces NCCL.

`rules.py` has the placement and capture rules. These are not simulated: asynchronous execution,
speed, total memory use, Triton's compiler, cuDNN, TF32, most dtype and alignment limits of CUDA
kernels, the profiler, random operators in a graph, and onnxruntime's CUDA provider.

To enable it in a command, put `tests` and `tests/simulated_cuda/site` on PYTHONPATH.
"""

import os
import shutil
import sys
from importlib.metadata import distributions


def is_supported():
    """It needs a C compiler and the CUDA build of torch, which brings the runtime library."""
    is_cuda_build = any(
        next(distributions(name=name), None)
        for name in ("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12")
    )
    return is_cuda_build and shutil.which("cc") is not None


def enable():
    """Simulate the devices in this process. An empty CUDA_VISIBLE_DEVICES hides them."""
    from simulated_cuda.runtime import load_runtime

    assert "torch" not in sys.modules, "call simulated_cuda.enable() before importing torch"
    os.environ.update(TRITON_INTERPRET="1", TORCH_DISABLE_NATIVE_JIT="1")
    load_runtime()

    from simulated_cuda import collectives, graphs, operators, triton_interpreter

    operators.replace_cuda_kernels()
    graphs.replace_cuda_graphs()
    collectives.replace_nccl()
    triton_interpreter.patch_interpreter()
