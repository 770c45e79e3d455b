"""Distribute evaluation tasks over cores and GPUs. Workers write their results to the cache."""

import multiprocessing
import os
import threading
from collections import defaultdict, deque
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from mt_dist.config.evaluation import EvaluationJob
from mt_dist.environment import get_usable_core_count
from mt_dist.errors import format_error
from mt_dist.evaluation.tasks import EvaluationTask
from mt_dist.inference.models import list_default_gpus

MAX_ERROR_CHARACTERS = 2000  # fits in a pipe's buffer, so that `send` never blocks


def run_in_parallel(tasks: list[EvaluationTask], job: EvaluationJob) -> dict[EvaluationTask, str]:
    """Run `tasks`, and return the error message of each one that failed."""
    core_count = job.threads or get_usable_core_count()
    if len(tasks) == 1:
        error = _run_task(tasks[0], job.device[0] if job.device else None, core_count)
        return {tasks[0]: error} if error else {}

    tasks_by_devices: dict[tuple[str, ...], list[EvaluationTask]] = defaultdict(list)
    for task in tasks:
        model = task.pinned_model
        devices = () if task.is_translated() else job.device or list_default_gpus(model)
        tasks_by_devices[tuple(devices) or ("cpu",)].append(task)
    errors: dict[EvaluationTask, str] = {}
    for devices, group in tasks_by_devices.items():
        slots = list(devices) * (min(core_count, len(group)) if devices == ("cpu",) else 1)
        errors |= _run_in_processes(group, slots, max(1, core_count // len(slots)))
    return errors


def _run_in_processes(
    tasks: list[EvaluationTask], free_devices: list[str], thread_count: int
) -> dict[EvaluationTask, str]:
    """One process per task: scoring holds the GIL, and a crash then fails only its own task."""
    context = multiprocessing.get_context("spawn")
    pending, errors = deque(tasks), {}
    running: dict[Any, tuple[BaseProcess, EvaluationTask, str]] = {}  # by the receiving pipe end
    while pending or running:
        while pending and free_devices:
            task, device = pending.popleft(), free_devices.pop()
            receiver, sender = context.Pipe(duplex=False)
            task_arguments = task.system, task.test_set, task.language, task.job
            arguments = task_arguments, task.pinned_model, device, thread_count, sender
            worker = context.Process(target=_run_worker, args=arguments, daemon=True)
            worker.start()
            sender.close()
            running[receiver] = worker, task, device
        ready_receivers: list[Any] = wait(list(running))
        for receiver in ready_receivers:
            process, task, device = running.pop(receiver)
            process.join()
            if process.exitcode:
                errors[task] = f"its process ended with status {process.exitcode}"
            elif error := receiver.recv():
                errors[task] = error
            free_devices.append(device)
    return errors


def _run_worker(
    task_arguments: Any, pinned_model: str, device: str, thread_count: int, sender: Connection
) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    task = EvaluationTask(*task_arguments)
    task.pinned_model = pinned_model
    error = _run_task(task, device, thread_count)
    sender.send(error[:MAX_ERROR_CHARACTERS])


def _exit_with_parent() -> None:
    """A parent that gets SIGKILL cannot terminate its workers."""
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)


def _run_task(task: EvaluationTask, device: str | None, thread_count: int) -> str:
    """The error message, or an empty string on success."""
    try:
        task.run(device, thread_count)
    except Exception as error:  # no failure of one model may lose the results of the others
        return format_error(error)
    return ""
