"""The Python API."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clconv import job, selector
from clconv.describe import Options, Padding, PerAxis, describe
from clconv.device import DeviceStatus
from clconv.errors import InputError
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.arrays import DeviceArray


def conv(
    x: ArrayLike | DeviceArray,
    w: ArrayLike | DeviceArray,
    bias: ArrayLike | DeviceArray | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    activation: str | None = None,
    layout: str | None = None,
    weight_layout: str | None = None,
    algo: str = "auto",
    precision: str | None = None,
    device: int | str | None = None,
) -> Any:
    """Convolve `x` with the weights `w` as `torch.nn.functional.conv1d`, `conv2d` and `conv3d` do.

    Args:
        x: The input: NCHW, or CHW, unless `layout` says otherwise.
        w: The weights: OIHW unless `weight_layout` says otherwise. They are not flipped.
        bias: One value for each filter.
        stride, dilation: One number, or one for each spatial axis.
        padding: The same, where each may be a pair (before, after); or "same" or "valid".
        groups: The number of equal parts of the channels, each with its own filters.
        activation: "relu", or None.
        layout, weight_layout: A letter for each axis, such as "nhwc" and "hwio".
        algo: "auto", "direct", "convgemm" or "winograd".
        precision: "fp32" or "fp64". By default fp64 for float64 input, and otherwise fp32.
        device: An index into `devices()`, "cpu", "gpu", or part of a name.

    Returns:
        A NumPy array in the input's layout. If `x` is a `pyopencl.array.Array`, so is the result, on
        the same queue.

    Raises:
        Error: For bad arguments, and when the device fails.

    >>> conv([1, 2, 3, 4], [1, 10], padding="same")
    array([21., 32., 43.,  4.], dtype=float32)
    """
    given = {"input": x, "weights": w} | ({} if bias is None else {"bias": bias})
    operands = {name: as_operand(name, value) for name, value in given.items()}
    options = Options(stride, padding, dilation, groups, activation, layout, weight_layout, precision)
    problem = describe(operands["input"], operands["weights"], operands.get("bias"), options)
    wanted = selector.wish(algo)
    on_host = {name: value for name, value in operands.items() if isinstance(value, np.ndarray)}
    on_device = {name: value for name, value in operands.items() if not isinstance(value, np.ndarray)}

    from clconv.runtime.discovery import open_device

    if on_device:
        from clconv.runtime import arrays

        context = arrays.context_of(on_device, device)
    else:
        job.check_host_memory(problem)
        context = open_device(device)
    work = job.Job(problem, context, selector.choose(job.rank(problem, context), wanted), bool(wanted.flag))
    if not on_device:
        return work.run(on_host, Timeline())

    output = arrays.empty_beside(on_device["input"], problem.output_shape, problem.dtype)
    if output.size:
        work.execute(on_host, arrays.buffers_of(on_device | {"output": output}, problem.dtype), Timeline())
    return output


def as_operand(name: str, value: Any) -> NDArray[Any] | DeviceArray:
    # Nobody can hold a device array without having imported its module, which is slow to import.
    module = sys.modules.get("pyopencl.array")
    if module and isinstance(value, module.Array):
        return value  # type: ignore[no-any-return]
    if np.ma.is_masked(value):
        raise InputError(
            f"The mask of the {name} would be ignored. Fill it first, as with .filled(numpy.nan)."
        )
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} cannot be read as an array: {error}") from error


def devices() -> list[DeviceStatus]:
    """This machine's OpenCL devices, best first, each tried by building and running a kernel.

    >>> [device.usable for device in devices() if device.default]
    [True]
    """
    from clconv.runtime.survey import survey

    return survey()
