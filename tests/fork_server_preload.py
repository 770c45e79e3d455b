"""What the fork server of `processes.py` loads once, for all the processes that it forks."""

import gc
from importlib import import_module

import simulated_cuda

if simulated_cuda.is_supported():
    simulated_cuda.enable()  # a process that must stay on the CPU hides the devices
for name in "helpers", "mt_dist.training.job", "torch._dynamo":  # DDP imports the last
    import_module(name)
gc.freeze()  # otherwise each child's collector copies the pages of these modules
