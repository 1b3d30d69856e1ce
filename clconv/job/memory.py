"""How much memory a job may use."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from clconv.device import Device
from clconv.errors import InputError, size_text
from clconv.problem import Conv, Problem, Transpose

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def limited(device: Device, max_memory: int | None) -> Device:
    """The device as solvers should see it under --max-memory."""
    if max_memory is not None and max_memory < device.memory_bytes:
        return replace(device, memory_bytes=max_memory)
    return device


def default_budget() -> int:
    """Half of the host's free memory."""
    import psutil

    free: int = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # there may be no such file, or no limit in it
        free = min(free, int(CONTAINER_LIMIT.read_text()))
    return free // 2


def check_host_memory(problem: Conv, max_memory: int | None = None) -> None:
    """Refuse a job that is too large before a file is read or a device opened."""
    needs = f"The input, weights and output take {size_text(problem.least_bytes)}"
    if max_memory is not None and problem.least_bytes > max_memory:
        raise InputError(
            f"{needs}, but --max-memory is {size_text(max_memory)}. Raise it, or split the batch."
        )
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if problem.least_bytes > installed:
        raise InputError(f"{needs}, but this machine has {size_text(installed)} of memory. Split the input.")


def check_triable(problem: Problem, device: Device) -> None:
    """A trial holds the operands and the result on the host, and on a CPU a second time for the device."""
    if not (problem.flops or (isinstance(problem, Transpose) and problem.moves_or_changes)):
        raise InputError("The problem takes no work, so there is nothing to time. Take another.")
    allowed = min(default_budget(), device.memory_bytes)
    if problem.least_bytes > allowed:
        raise InputError(
            f"Timing this problem takes {size_text(problem.least_bytes)}, but only {size_text(allowed)} "
            "may be used. Free some memory, raise --max-memory, or take a smaller problem."
        )
