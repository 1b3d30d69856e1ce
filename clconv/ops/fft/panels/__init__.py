"""The transforms for CPUs: the host's side of panel.cl."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import log2

import numpy as np

from clconv.device import Device
from clconv.ops.fft.form import Form, Transform
from clconv.plan import Work

SHORT, MOST_LENGTH, MOST_BYTES = 1024, 8192, 2**19
LEAST_LOCAL_BYTES = 27 * 1024
# What a pass costs for each item beside its stages, and a panel beside its items, in stages of radix 2.
MOVING, STARTING = 20, 600
# Instructions for a complex vector: in a stage of radix 2, and on its way into a panel and out again.
STAGE, MOVE_COLUMNS, MOVE_LINES = 8, 50, 160
FITTED_BYTES = 64  # of that vector; the stencil's estimate counts on no gain from wider ones either


@dataclass(frozen=True)
class Panel(Form):
    """A line for each lane, of up to `longest` items. One work-item keeps them in its cache."""

    longest: int
    folder = "panels"

    def __str__(self) -> str:
        return f"panels of {self.lanes}x{self.longest}"

    def lengths(self, axis: int) -> list[int]:
        return lengths(self.lanes if axis else 1, self.longest)

    def transform(self, length: int, across: bool) -> Transform:
        sizes = {"LONGEST": self.longest, "WIDTH": self.lanes}
        return Transform(self.defines | sizes, self.lanes, 1, 0, ((1, length),))

    def item_cost(self, length: int, across: bool, in_one_pass: bool) -> float:
        return log2(length) + MOVING + STARTING / length

    def work(self, length: int, across: bool, transforms: int, nbytes: int, scattered: bool) -> Work:
        moving = MOVE_COLUMNS if across else MOVE_LINES * (self.lanes / 2 if scattered else 1)
        vectors = max(1, self.lanes * self.item_bytes / FITTED_BYTES)
        slots = transforms * length * vectors * (STAGE * log2(length) + moving)
        return Work(2 * transforms * self.lanes * length * log2(length), 0, 0, 128, nbytes, 2, slots=slots)


def takes_panels(device: Device) -> bool:
    """They need neither work-groups nor local memory, so they also serve a GPU that has next to none."""
    return device.type == "cpu" or device.max_group_size == 1 or device.local_bytes < LEAST_LOCAL_BYTES


def lanes_for(device: Device, real: str) -> int:
    return min(16, max(2, device.vector_bytes // np.dtype(real).itemsize))


def panels(device: Device, real: str, taps: int) -> list[Form]:
    """Longer panels are another program, which few taps along an axis have no use for."""
    short = Panel(real, lanes_for(device, real), 1, SHORT)
    longest = min(MOST_LENGTH, MOST_BYTES // (short.lanes * short.item_bytes))
    return [short, replace(short, longest=longest)] if 3 * taps > SHORT else [short]


@cache
def lengths(multiple: int, longest: int) -> list[int]:
    """The products of 3, 4, 5 and 8, in order."""
    found = (2**a * 3**b * 5**c for a, b, c in product((0, *range(2, 14)), range(9), range(6)))
    return sorted(each for each in found if each <= longest and each % multiple == 0)
