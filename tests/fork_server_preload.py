"""What the fork server of `processes.py` loads once, for all the processes that it forks."""

import gc
from importlib import import_module

import simulated_cuda


def reduce_interpreted_work():
    """The interpreter's time follows the number of tiles. A launched job keeps the defaults."""
    gru = import_module("mt_dist.kernels.cuda.gru")
    gru.FORWARD_CONFIG["BLOCK_H"] = gru.BACKWARD_CONFIG["BLOCK_H"] = 64
    import_module("mt_dist.kernels.cuda.residual_norm").BACKWARD_TILES_PER_PROGRAM = 1
    import_module("mt_dist.training.step.gradient_check").BATCH_COUNT = 1


if simulated_cuda.is_supported():
    simulated_cuda.enable()  # a process that must stay on the CPU hides the devices
    reduce_interpreted_work()
for name in "helpers", "mt_dist.training.job", "torch._dynamo":  # DDP imports the last
    import_module(name)
gc.freeze()  # otherwise each child's collector copies the pages of these modules
