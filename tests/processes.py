"""Call functions and train in new processes, which start in milliseconds.

They are forked from a server that has imported torch. Without a GPU, they see the two devices of
`simulated_cuda`. A function that runs in them must be defined at the top level of a module.
"""

import io
import multiprocessing
import os
import pickle
import socket
import traceback
from contextlib import ExitStack, redirect_stdout
from functools import partial
from multiprocessing.connection import wait

import torch
from helpers import CPU_ONLY, train_in_process

TIMEOUT_SECONDS = 300


def call_in_process(function, *args):
    """Returns the result of `function`, or raises its exception."""
    return _call_in_processes([{}], function, args)[0]


def train_on_ranks(run_directory, *overrides, world_size=None, device="cpu", set_up=None):
    """`train_in_process` on each rank. Returns rank 0's output, or raises the first exception.

    With `world_size`, the ranks get a launcher's variables. Each calls `set_up` first.
    """
    base = CPU_ONLY if device == "cpu" else {}
    environments = [base | x for x in _list_rank_environments(world_size)] if world_size else [base]
    return _call_in_processes(environments, _train, (run_directory, overrides, set_up))[0]


def _list_rank_environments(world_size):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(listener.getsockname()[1])}
    shared |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(world_size))
    return [shared | dict.fromkeys(("RANK", "LOCAL_RANK"), str(x)) for x in range(world_size)]


def _train(run_directory, overrides, set_up):
    if set_up:
        set_up()
    with redirect_stdout(io.StringIO()) as output:
        train_in_process(run_directory, *overrides)
    return output.getvalue()


def _call_in_processes(environments, function, args):
    """One process for each of `environments`, which are added to this process's variables."""
    # An import can initialize the real CUDA driver, which does not survive a fork.
    context = multiprocessing.get_context("spawn" if torch.cuda.is_available() else "forkserver")
    context.set_forkserver_preload(["fork_server_preload"])
    receivers, results = [], {}
    with ExitStack() as cleanup:
        for environment in environments:
            receiver, sender = context.Pipe(duplex=False)
            arguments = sender, os.environ | environment, pickle.dumps(partial(function, *args))
            process = context.Process(target=_send_result, args=arguments)
            with sender:  # so that a crash of the process is an EOFError here
                process.start()
            for callback in process.join, process.kill, receiver.close:  # called in reverse order
                cleanup.callback(callback)
            receivers.append(receiver)
        while pending := [x for x in receivers if x not in results]:
            if not (ready := wait(pending, TIMEOUT_SECONDS)):
                raise TimeoutError(f"{function.__name__} did not return in {TIMEOUT_SECONDS} s")
            results[ready[0]], error = ready[0].recv()
            if error:
                raise error
    return [results[receiver] for receiver in receivers]


def _send_result(sender, environment, pickled_call):
    os.environ.update(environment)  # before unpickling imports a module that counts the GPUs
    try:
        sender.send((pickle.loads(pickled_call)(), None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        sender.send((None, error))
