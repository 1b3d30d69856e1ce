"""What the transforms for CPUs and those for GPUs tell the code that plans them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from clconv.ops.c_types import c_type
from clconv.plan import Work

Table = tuple[int, int]  # the radix and the stride of one in twiddles.cl


class Transform(NamedTuple):
    """A work-group's transform of `width` lines."""

    defines: Mapping[str, int | str]
    width: int
    group_size: int
    local_bytes: int
    tables: tuple[Table, ...]


@dataclass(frozen=True)
class Form(ABC):
    """Transforms in the type `real`, whose workspace has so many `lanes` of complex numbers side by side.

    A line lies `across` if its items are not neighbours, as in all passes but the first and the last.
    """

    real: str
    lanes: int
    group_size: int  # of the kernels beside the transforms
    folder: ClassVar[str]  # of its kernels

    @property
    def item_bytes(self) -> int:
        return 2 * np.dtype(self.real).itemsize

    @property
    def in_panels(self) -> bool:
        return self.folder == "panels"

    @property
    def defines(self) -> dict[str, int | str]:
        """For butterflies.cl."""
        return {"REAL": c_type(self.real), "IN_PANELS": int(self.in_panels), "LANES": self.lanes}

    @abstractmethod
    def lengths(self, axis: int) -> Sequence[int]:
        """Those that a block may have along the depth, the height or the width, in order."""

    @abstractmethod
    def transform(self, length: int, across: bool) -> Transform: ...

    @abstractmethod
    def item_cost(self, length: int, across: bool, in_one_pass: bool) -> float:
        """Of the transforms there and back, to compare lengths by."""

    @abstractmethod
    def work(self, length: int, across: bool, transforms: int, nbytes: int, scattered: bool) -> Work:
        """Of a pass that moves so many bytes. It is `scattered` if it meets an array's items one by one."""
