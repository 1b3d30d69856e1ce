"""Refuse a problem that no solver could do on a device."""

import numpy as np

from clconv.device import Device
from clconv.errors import InputError, size_text
from clconv.problem import Conv, Filter, Problem, Transpose


def check_fit(problem: Problem, device: Device) -> None:
    if isinstance(problem, Transpose):
        check_transposable(problem, device)
    else:
        check_convolvable(problem, device)


def check_convolvable(problem: Conv | Filter, device: Device) -> None:
    if "fp64" not in device.features and (problem.precision == "fp64" or problem.dtype == "float64"):
        advice = "Add --precision fp32" if problem.precision == "fp64" else "Leave --dtype out"
        raise InputError(f"{device.name} has no float64. {advice}, or choose another --device.")
    name, largest = max(problem.tensor_bytes.items(), key=lambda entry: entry[1])
    if largest > device.max_buffer_bytes:
        raise InputError(
            f"The {name} would take {size_text(largest)}, but {device.name} allows "
            f"{size_text(device.max_buffer_bytes)} in one buffer. Split the batch, or use another --device."
        )
    if problem.least_bytes > device.memory_bytes:
        raise InputError(
            f"The tensors take {size_text(problem.least_bytes)}, but {device.name} has "
            f"{size_text(device.memory_bytes)}. Split the batch, or choose another --device."
        )


def check_transposable(problem: Transpose, device: Device) -> None:
    if problem.nbytes > device.memory_bytes:
        raise InputError(
            f"The array takes {size_text(problem.nbytes)}, but {device.name} has "
            f"{size_text(device.memory_bytes)}. Choose another --device, or save the array and use "
            "`clconv transpose`, which works in blocks."
        )
    if problem.scale is not None and np.finfo(problem.dtype).bits == 64 and "fp64" not in device.features:
        raise InputError(f"{device.name} has no float64 for --scale. Choose another --device.")
