"""The Python API."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from math import gcd
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clconv import selector
from clconv.describe import conv as convs
from clconv.describe import transpose as transposes
from clconv.describe.conv import Padding, PerAxis
from clconv.device import DeviceStatus
from clconv.errors import InputError
from clconv.job.conv import ConvJob
from clconv.job.memory import check_host_memory
from clconv.job.transpose import TransposeJob
from clconv.problem import Transpose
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
    options = convs.Options(stride, padding, dilation, groups, activation, layout, weight_layout, precision)
    problem = convs.describe(operands["input"], operands["weights"], operands.get("bias"), options)
    wanted = selector.wish(algo)
    on_host = {name: value for name, value in operands.items() if isinstance(value, np.ndarray)}
    on_device = {name: value for name, value in operands.items() if not isinstance(value, np.ndarray)}

    from clconv.runtime.discovery import open_device

    if on_device:
        from clconv.runtime import arrays

        context = arrays.context_of(on_device, device)
    else:
        check_host_memory(problem)
        context = open_device(device)
    work = ConvJob(problem, context, wanted)
    if not on_device:
        return work.run(on_host, Timeline())

    output = arrays.empty_beside(on_device["input"], problem.output_shape, problem.dtype)
    if output.size:
        work.execute(on_host, arrays.buffers_of(on_device | {"output": output}, problem.dtype), Timeline())
    return output


def transpose(
    a: ArrayLike | DeviceArray,
    axes: Sequence[int] | None = None,
    *,
    inplace: bool = False,
    conjugate: bool = False,
    scale: complex | None = None,
    device: int | str | None = None,
) -> Any:
    """Permute the axes of `a` as `numpy.transpose` does, bit for bit, and store the result in C order.

    Args:
        a: An array of any type whose items have a fixed size.
        axes: Which of `a`'s axes comes first, second and so on. By default they are reversed.
        inplace: Put the result in `a`'s own memory, which must be writable and contiguous. Only the result
            is meaningful afterwards.
        conjugate: Conjugate complex numbers on the way.
        scale: Then multiply by this number, keeping the type. For float and complex arrays.
        device: An index into `devices()`, "cpu", "gpu", or part of a name.

    Returns:
        A NumPy array. If `a` is a `pyopencl.array.Array`, so is the result, on the same queue.

    Raises:
        Error: For bad arguments, and when the device fails.

    >>> a = np.arange(6).reshape(2, 3)
    >>> transpose(a, inplace=True).tolist()
    [[0, 3], [1, 4], [2, 5]]
    """
    array = as_operand("input", a)
    problem = transposes.describe(array, transposes.Options(axes, conjugate, scale))
    # Reading the axes in the order in which they lie spares a copy of a view, or of a Fortran array.
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    stored, problem = array.transpose(order), problem.stored_as(order)
    if not isinstance(stored, np.ndarray):
        return transpose_on_device(stored, problem, inplace, device)
    if inplace and not (isinstance(a, np.ndarray) and stored.flags.writeable and stored.flags.c_contiguous):
        raise InputError("inplace=True needs a writable, contiguous array. Pass a copy, or leave it out.")
    if not problem.nbytes:
        return np.empty(problem.output_shape, problem.dtype)

    from clconv.runtime.discovery import open_device

    context = open_device(device)
    data = np.ascontiguousarray(stored).reshape(-1).view(np.uint8)
    # A CPU uses the array where it lies, in words that its address allows. Arithmetic needs whole items.
    is_cpu, alignment = context.device.type == "cpu", gcd(data.ctypes.data, problem.alignment)
    if is_cpu and (alignment >= problem.dtype.itemsize or not problem.changes_values):
        problem = replace(problem, alignment=alignment)
    wanted = selector.wish("inplace" if inplace else "auto", kind=Transpose)
    work = TransposeJob(problem, context, wanted)
    result = work.run(data, Timeline(), overwrite=inplace)
    return result.view(problem.dtype).reshape(problem.output_shape)


def transpose_on_device(
    array: DeviceArray, problem: Transpose, inplace: bool, device: int | str | None
) -> DeviceArray:
    from clconv.runtime import arrays

    context = arrays.context_of({"input": array}, device)
    shape = problem.output_shape
    result = arrays.reshaped(array, shape) if inplace else arrays.empty_beside(array, shape, problem.dtype)
    if problem.nbytes:
        buffers = arrays.buffers_of({"input": array, "output": result}, problem.dtype)
        # The array is one buffer, whatever limit the driver states.
        whole = replace(
            context.device, max_buffer_bytes=max(context.device.max_buffer_bytes, 2 * problem.nbytes)
        )
        wanted = selector.wish("inplace" if inplace else "copy", kind=Transpose)
        TransposeJob(problem, context, wanted, whole).run_on_device(buffers)
    return result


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
