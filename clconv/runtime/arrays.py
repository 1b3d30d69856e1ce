"""Work on a caller's pyopencl arrays where they lie."""

from collections.abc import Mapping
from functools import lru_cache
from typing import cast

from numpy.typing import DTypeLike
from pyopencl.array import Array as DeviceArray

from clconv.errors import InputError
from clconv.runtime import forks, probes
from clconv.runtime.context import Context
from clconv.runtime.opencl import cl, driver_errors

__all__ = ["DeviceArray", "buffers_of", "context_of", "empty_beside", "reshaped"]


@lru_cache(maxsize=8)
def adopt(handle: cl.Device, shared: cl.Context) -> Context:
    return probes.add_features(Context(handle, shared))


def context_of(arrays: Mapping[str, DeviceArray], device: int | str | None) -> Context:
    """The input's own context, which the other arrays must share."""
    forks.claim_drivers()
    if "input" not in arrays:
        raise InputError("The input is on the host, so the other tensors must be too. Call .get() on them.")
    queue = arrays["input"].queue
    if queue is None:
        raise InputError("The input has no queue. Give it one with .with_queue(queue).")
    if device is not None:
        raise InputError("A pyopencl array stays on its own device. Leave `device` out.")
    if any(array.context != queue.context for array in arrays.values()):
        raise InputError("The tensors belong to different OpenCL contexts. Create them all in one.")
    return adopt(queue.device, queue.context)


def empty_beside(array: DeviceArray, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    with driver_errors("allocating the output"):
        return DeviceArray(array.queue, shape, dtype, allocator=array.allocator)


def reshaped(array: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    """The same memory, read in C order."""
    return DeviceArray(array.queue, shape, array.dtype, allocator=array.allocator, data=array.base_data)


def buffers_of(arrays: Mapping[str, DeviceArray], dtype: DTypeLike) -> dict[str, cl.Buffer]:
    """The arrays' memory, once the caller's work on them has ended: our kernels run on another queue."""
    buffers = {}
    for name, array in arrays.items():
        if array.dtype != dtype:
            raise InputError(f"The {name} must be {dtype} on the device, not {array.dtype}. Use .astype().")
        if (
            not array.flags.c_contiguous
            or array.offset
            or not isinstance(array.base_data, cl.MemoryObjectHolder)
        ):
            raise InputError(f"The {name} must fill a buffer from its start, in C order. Pass a copy of it.")
        with driver_errors(f"waiting for the {name}"):
            array.finish()
            if array.queue is not None:
                array.queue.finish()
        buffers[name] = cast("cl.Buffer", array.base_data)  # or one from a pool, which serves alike
    return buffers
