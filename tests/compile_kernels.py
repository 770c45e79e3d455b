"""Compile each Triton kernel as `europarl` launches it in bf16, without a GPU.

Prints a line for each compilation: the kernel's name, the compute capability, and the bytes of
shared memory and of spilled registers.
"""

import re
import subprocess
import tempfile
from unittest import mock

import torch
import triton
from helpers import build_random_model, compute_batch_loss, generate_batch
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from mt_dist import kernels
from mt_dist.config import ModelConfig

compiled = set()


def count_spilled_bytes(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


def compile_launch(kernel, *args, grid, warmup, **kwargs):
    values = dict(zip(kernel.arg_names, args, strict=False))
    values |= {name: kwargs.pop(name) for name in kernel.arg_names if name in kwargs}
    constants = {p.name: values[p.name] for p in kernel.params if p.is_constexpr}
    signature = {k: "constexpr" if k in constants else mangle_type(v) for k, v in values.items()}
    # A launch tells Triton that its pointers are aligned, which enables the shared memory pipeline.
    is_pointer = [torch.is_tensor(value) for value in values.values()]
    alignment = {(i,): [["tt.divisibility", 16]] for i in range(len(values)) if is_pointer[i]}
    name = f"{kernel.fn.__module__}.{kernel.fn.__name__}"
    if (key := (name, str(constants), str(signature))) not in compiled:
        compiled.add(key)
        for capability in 86, 90:
            source = ASTSource(kernel, signature, constants, alignment)
            binary = triton.compile(source, GPUTarget("cuda", capability, 32), kwargs)
            print(name, capability, binary.metadata.shared, count_spilled_bytes(binary))


model = build_random_model(ModelConfig(encoder_layers=1, decoder_layers=1), vocab_size=3000)
with mock.patch.object(JITFunction, "run", compile_launch):
    with torch.autocast("cpu", torch.bfloat16), kernels.use_implementation("cuda"):
        loss = compute_batch_loss(model, *generate_batch(2, seed=1), 0.1)
    loss.smoothed.backward()
