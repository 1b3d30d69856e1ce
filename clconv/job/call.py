"""A prepared call: a plan with its kernels and its weights on a queue, to run on one input after another."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from clconv import selector
from clconv.device import Device
from clconv.errors import DriverError, Error
from clconv.job.alarms import Alarms
from clconv.job.base import Job
from clconv.problem import Problem
from clconv.runtime.cache import Cache
from clconv.runtime.kernels import Kernels, seconds_to_specialise
from clconv.runtime.opencl import cl, driver_errors
from clconv.runtime.queues import Queue
from clconv.runtime.transfers import as_bytes

if TYPE_CHECKING:
    from clconv.runtime.arrays import DeviceArray

# An operand by its name, as the plan takes it. One such function always gives the same values, so any that
# are on the device must be nobody else's to change.
Parameters = Callable[[str], "NDArray[Any] | DeviceArray"]
Result = TypeVar("Result")

# Beside a GPU, an idle core builds while the calls go on, so a build costs the user this share of its time.
BACKGROUND_PRICE = 0.01
LONG_MS = 50  # of a call that is worth the detour by which a wait hears Ctrl-C
KEPT_SHARE, MOST_KEPT_BYTES = 1 / 16, 2**30  # of the device's memory, for the weights of cached calls

BUILDER = ThreadPoolExecutor(1)


class Settled(bytearray):
    """Bytes that nobody will change once an array of them is given to a call, which so needs no copy."""

    @staticmethod
    def of(array: NDArray[Any]) -> Settled | None:
        data = getattr(array.base, "obj", None)
        return data if isinstance(data, Settled) else None


class PreparedCall:
    """It starts with the kernels that take extents as arguments, which serve every batch size and length.

    Once the time spent on it would have paid for building the specialised ones, it changes to those. They do
    the same arithmetic in the same order.
    """

    def __init__(self, chosen: selector.Candidate, queue: Queue) -> None:
        self.chosen, self.plan, self.queue = chosen, chosen.plan, queue
        context, plan = queue.context, replace(chosen.plan, specialised=True)
        price = seconds_to_specialise(context, plan)
        self._seconds = chosen.estimate_ms / 1e3
        self.is_long = chosen.estimate_ms > LONG_MS
        self._in_background = context.device.type != "cpu"
        self._is_settled = self._seconds >= price
        self._unpaid = price * (BACKGROUND_PRICE if self._in_background else 1)
        self._kernels = self._bound = Kernels(context, replace(plan, specialised=self._is_settled))

        self._used_once = {each.name for launch in plan.launches if launch.once for each in launch.buffers}
        kept = plan.kept
        self._operands = [each.name for each in plan.buffers if each.role == "operand"]
        self._scratch = [each for each in plan.buffers if each.role == "workspace" and each not in kept]
        self._kept: dict[str, cl.Buffer] = {}
        self._uploaded: dict[str, bytearray] = {}
        self._parameters: Parameters | None = None
        self._weights_are_ready, self._lock = False, threading.Lock()
        with driver_errors("allocating buffers"):
            for buffer in plan.buffers:
                if buffer.role in ("alarm", "counters"):
                    self._upload(buffer.name, bytearray(buffer.nbytes))
                elif buffer in kept:
                    self._kept[buffer.name] = queue.pool.allocate(buffer.nbytes)
            self._kernels.bind(self._kept)

    @property
    def kept_bytes(self) -> int:
        return sum(buffer.size for buffer in self._kept.values())

    def enqueue(
        self,
        buffers: Mapping[str, cl.Buffer],
        parameters: Parameters | None,
        wait_for: Sequence[cl.Event] | None = None,
        alarms: Alarms | None = None,
    ) -> cl.Event:
        """Queue one pass on these tensors, and give its last event. Nothing here waits for the device.

        `parameters` has the operands that `buffers` lacks. The `alarms` are filled by the time that the
        event is complete.
        """
        handle, pool, watched = self.queue.handle, self.queue.pool, alarms.items() if alarms else ()
        with self._lock:
            if not self._is_settled:
                self._pay_for_specialising()
            if parameters is not self._parameters and parameters:
                self._update(buffers, parameters)
            if (kernels := self._kernels) is not self._bound:
                kernels.bind(self._kept)
                self._bound = kernels
            scratch = {each.name: pool.allocate(each.nbytes) for each in self._scratch}
            kernels.bind(scratch)
            kernels.bind(buffers)
            for name, array in watched:
                self._upload(name, bytearray(array.tobytes()))
            # Nobody tells us when weights that are on the device change.
            are_ready = self._weights_are_ready and self._used_once.isdisjoint(buffers)
            events = kernels.launch(handle, wait_for, new_weights=not are_ready)
            self._weights_are_ready = True
            for name, array in watched:
                events.append(cl.enqueue_copy(handle, array, self._kept[name], is_blocking=False))
            return events[-1] if events else cl.enqueue_marker(handle, wait_for)

    def _update(self, buffers: Mapping[str, cl.Buffer], parameters: Parameters) -> None:
        """Copy the parameters that are on the device, and upload those whose bytes differ from the last."""
        self._parameters = None
        for name in (each for each in self._operands if each not in buffers):
            if isinstance(values := parameters(name), np.ndarray):
                data: Any = as_bytes(values).data
                if self._uploaded.get(name) == data:
                    continue
                self._uploaded[name] = self._upload(name, Settled.of(values) or bytearray(data))
            else:
                self._copy(name, values)
            self._weights_are_ready = False
            self._bound.bind({name: self._kept[name]})
        self._parameters = parameters

    def _upload(self, name: str, data: bytearray) -> bytearray:
        """In the queue's order, so that earlier passes still see the old values."""
        self.queue.upload(self._room_for(name, len(data)), data)
        return data

    def _copy(self, name: str, array: DeviceArray) -> None:
        from clconv.runtime.arrays import copy_into

        self._uploaded.pop(name, None)
        copy_into(self._room_for(name, array.nbytes), array, self.queue)

    def _room_for(self, name: str, nbytes: int) -> cl.Buffer:
        if name not in self._kept:
            self._kept[name] = self.queue.pool.allocate(nbytes)
        return self._kept[name]

    def _pay_for_specialising(self) -> None:
        self._unpaid -= self._seconds
        if self._unpaid <= 0:
            self._is_settled = True
            if self._in_background:
                BUILDER.submit(self._specialise)
            else:
                self._specialise()

    def _specialise(self) -> None:
        # Neither a failed build nor the end of the program need wait for what only makes calls faster.
        with suppress(Error):
            if threading.main_thread().is_alive():
                self._kernels = Kernels(self.queue.context, replace(self.plan, specialised=True))


def wait_for(call: PreparedCall, event: cl.Event) -> None:
    if call.is_long:
        call.queue.context.wait(event)
    else:
        event.wait()


@contextmanager
def overwriting() -> Iterator[None]:
    """The data is being overwritten, so after a failure no other plan could start from it."""
    try:
        with driver_errors("running a kernel"):
            yield
    except DriverError as error:
        raise error.retold() from error


class Calls:
    """The prepared calls that were used last."""

    def __init__(self, most: int) -> None:
        self._prepared = Cache[PreparedCall](most)

    def run(
        self,
        work: Callable[[PreparedCall], Result],
        problem: Problem,
        wanted: selector.Constraint,
        queue: Queue,
        device: Device,
        resident: tuple[str, ...] = (),
    ) -> Result:
        """Do some work with the call for a problem. A new call is kept once it has worked.

        `device` has this job's own limits, and `resident` names the operands that are on the device.
        """
        key = problem, wanted, queue, device, resident
        if call := self._prepared.get(key):
            with driver_errors("running a kernel"):
                return work(call)
        job = Job(problem, queue.context, wanted, device)

        def first() -> Result:
            with driver_errors("running a kernel"):
                result = work(call := PreparedCall(job.chosen, queue))
            most_bytes = min(KEPT_SHARE * queue.context.device.memory_bytes, MOST_KEPT_BYTES)
            self._prepared.put(key, call, call.kept_bytes, most_bytes)
            return result

        return job.attempt(first)

    def clear(self) -> None:
        self._prepared.clear()
