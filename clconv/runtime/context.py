"""An open device: its queue, and the programs that have been built for it."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clconv import system
from clconv.device import Device
from clconv.runtime.opencl import cl, driver_errors
from clconv.runtime.programs import PROGRAMS_IN_MEMORY, Programs
from clconv.runtime.timer import Timer

CONTEXTS_KEPT = 16
FEATURES = {"fp64": "cl_khr_fp64", "fp16": "cl_khr_fp16"}


GENERATING = threading.Lock()  # pyopencl gives two threads' generated code the same name, and warns
OPEN: weakref.WeakValueDictionary[tuple[cl.Device, cl.Context], "Context"] = weakref.WeakValueDictionary()


def core_cache_bytes(handle: cl.Device) -> int:
    """A core's second-level cache. Drivers give a constant or the shared cache, so the system comes first."""
    share = handle.global_mem_cache_size // handle.max_compute_units
    return system.core_cache_bytes() or min(max(share, 2**18), 2**20)


def describe(handle: cl.Device) -> Device:
    """Ask the driver for a device's facts."""
    extensions = handle.extensions.split()
    is_gpu, is_cpu = handle.type & cl.device_type.GPU, handle.type & cl.device_type.CPU
    return Device(
        name=handle.name.strip(),
        type="gpu" if is_gpu else "cpu" if is_cpu else "accelerator",
        vendor=handle.vendor.strip(),
        platform=handle.platform.name.strip(),
        driver=handle.driver_version.strip(),
        compute_units=handle.max_compute_units,
        memory_bytes=handle.global_mem_size,
        max_buffer_bytes=handle.max_mem_alloc_size,
        local_bytes=handle.local_mem_size,
        max_group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        features=tuple(feature for feature, extension in FEATURES.items() if extension in extensions),
        vector_bytes=4 * handle.native_vector_width_float,
        cache_bytes=core_cache_bytes(handle) if is_cpu else handle.global_mem_cache_size,
    )


class Context:
    """A device that is ready for work. `shared` is a caller's own context, whose buffers we must see."""

    def __init__(self, handle: cl.Device, shared: cl.Context | None = None) -> None:
        with driver_errors("opening the device"):
            self.handle = handle
            self.device = describe(handle)
            self.context = shared or cl.Context([handle])
            self.queue = cl.CommandQueue(self.context, handle, cl.command_queue_properties.PROFILING_ENABLE)
        OPEN[handle, self.context] = self
        self.timer = Timer()
        self._waiters = ThreadPoolExecutor()
        self.programs = Programs(self.context, handle, self.device)
        self._idle_kernels: Callable[[str, str], list[cl.Kernel]] = lru_cache(PROGRAMS_IN_MEMORY)(
            lambda *_: []
        )

    @cached_property
    def plain_queue(self) -> cl.CommandQueue:
        """One that keeps no times, which on NVIDIA's driver halves the cost of a launch."""
        return cl.CommandQueue(self.context, self.handle)

    def buffer_of(self, array: NDArray[Any]) -> cl.Buffer:
        with driver_errors("allocating buffers"):
            return cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def copy(self, target: cl.Buffer, source: cl.Buffer) -> None:
        with driver_errors("copying a buffer"):
            cl.enqueue_copy(self.queue, target, source)

    @contextmanager
    def borrowing(
        self, queue: cl.CommandQueue, arrays: Mapping[str, NDArray[Any]], written: Iterable[str]
    ) -> Iterator[dict[str, cl.Buffer]]:
        """Buffers for this queue that lie in the host's own arrays, which spares a CPU the copies."""
        access = {True: cl.mem_flags.READ_WRITE, False: cl.mem_flags.READ_ONLY}
        with driver_errors("allocating buffers"):
            buffers = {
                name: cl.Buffer(
                    self.context, access[each.flags.writeable] | cl.mem_flags.USE_HOST_PTR, hostbuf=each
                )
                for name, each in arrays.items()
            }
        with driver_errors("running a kernel"), finishing(queue):
            yield buffers
            for name in written:
                # This makes the device's work visible. A read would too, but Intel's runtime then copies
                # the buffer onto itself, and very slowly if its size has a large prime factor.
                whole = 0, (arrays[name].nbytes,), np.dtype(np.uint8)
                mapped, _ = cl.enqueue_map_buffer(queue, buffers[name], cl.map_flags.READ, *whole)
                mapped.base.release(queue)

    def kernel(self, text: str, name: str, user: object) -> cl.Kernel:
        """A kernel whose arguments nobody else sets while `user` lives.

        They are reused because pyopencl generates Python code for each new one, and never frees that.
        """
        idle = self._idle_kernels(text, name)
        try:
            kernel = idle.pop()
        except IndexError:
            program = self.programs.get(text)
            with GENERATING:
                kernel = cl.Kernel(program, name)
        weakref.finalize(user, idle.append, kernel)
        return kernel

    def wait(self, event: cl.Event) -> None:
        """The driver's own wait is deaf to Ctrl-C, so the main thread has another make it."""
        if threading.current_thread() is threading.main_thread():
            self._waiters.submit(event.wait).result()
        else:
            event.wait()


@contextmanager
def finishing(queue: cl.CommandQueue) -> Iterator[None]:
    """After a failure or Ctrl-C, kernels must not outlive their memory."""
    try:
        yield
    except BaseException:
        queue.finish()
        raise
