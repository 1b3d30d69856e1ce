"""Describe an array to the kernels: the host's side of array.cl."""

from dataclasses import dataclass, replace
from math import gcd
from typing import Literal, NamedTuple, Self

import numpy as np

from clconv.device import Device
from clconv.integers import floor_power_of_two
from clconv.ops.c_types import c_type, index_type
from clconv.plan import Buffer
from clconv.problem import Transpose
from clconv.problem.transpose import WIDEST_WORD, merge

CACHE_LINE = 128
MOST_PARTS = 8
PART_ALIGNMENT = 4096
SCRATCH_SHARE = 50  # in place means a fiftieth of the array,
LEAST_SCRATCH = 2**20  # or this if it is more
MOST_COUNTER_BYTES = 2**14


class Sizes(NamedTuple):
    """The area of tiles and the length of the pieces of lines, as multiples of their usual sizes."""

    tiles: float = 1
    pieces: float = 1

    def __str__(self) -> str:
        changes = [f"{name} x{factor:g}" for name, factor in self._asdict().items() if factor != 1]
        return ", ".join(changes) or "usual sizes"


USUAL_SIZES = Sizes()


@dataclass(frozen=True)
class Array:
    """An array on a device. Launches for one that `finishes` also conjugate and scale what they move."""

    problem: Transpose
    device: Device
    sizes: Sizes = USUAL_SIZES
    finishes: bool = True

    def plain(self) -> Self:
        return replace(self, finishes=False)

    @property
    def serial(self) -> bool:
        """Whether one work-item in a plain loop does better than a group of them."""
        return self.device.type == "cpu" or self.device.max_group_size < 32

    @property
    def takes_vectors(self) -> bool:
        """Whether groups of work-items may move the array in aligned vectors."""
        return not self.serial and self.problem.alignment >= WIDEST_WORD

    @property
    def counter_bytes(self) -> int:
        """The size of the counters by which work-groups wait for each other, or 0 if they may not.

        OpenCL does not promise that a group goes on while another waits. GPUs with the feature `mma` do.
        """
        may_wait = self.takes_vectors and "mma" in self.device.features
        return min(MOST_COUNTER_BYTES, self.spare_bytes // 128 * 4) if may_wait else 0

    def group_size(self, wanted: int) -> int:
        return 1 if self.serial else min(wanted, floor_power_of_two(self.device.max_group_size))

    @property
    def spare_bytes(self) -> int:
        """What a plan in place may take beside the array."""
        nbytes = self.problem.nbytes
        return max(0, min(max(nbytes // SCRATCH_SHARE, LEAST_SCRATCH), self.device.memory_bytes - nbytes))

    @property
    def scratch_bytes(self) -> int:
        return self.spare_bytes - self.counter_bytes

    @property
    def part_bytes(self) -> int:
        largest = self.device.max_buffer_bytes
        return largest - largest % PART_ALIGNMENT

    def parts(self, name: str) -> tuple[Buffer, ...]:
        """The buffers that an array of the problem's size spans."""
        nbytes, part = self.problem.nbytes, self.part_bytes
        role: Literal["result", "operand"] = "result" if name == "output" else "operand"
        return tuple(
            Buffer(f"{name} {number}" if number else name, min(part, nbytes - start), role)
            for number, start in enumerate(range(0, nbytes, part))
        )

    def arguments(self, name: str = "input") -> tuple[Buffer | None, ...]:
        parts = self.parts(name)
        return parts + (None,) * (MOST_PARTS - len(parts))

    def word(self, *sizes: int) -> int:
        """The bytes of the widest word that divides all these sizes."""
        return gcd(self.problem.alignment, *sizes)

    def in_words(self, word: int | None = None) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        """The shape and the order of the axes in words, and a word's bytes: the most, unless told."""
        shape, order = self.problem.merged
        stays_last = order[-1] == len(shape) - 1
        item_bytes = self.problem.dtype.itemsize * (shape[-1] if stays_last else 1)
        word = word or self.word(item_bytes)
        # The words of an item make one more axis.
        moved = len(shape) - stays_last
        return *merge((*shape[:moved], item_bytes // word), (*order[:moved], moved)), word

    def extents(self, word: int) -> dict[str, int]:
        return {"PART_WORDS": min(self.part_bytes, self.problem.nbytes) // word}

    def defines(self, word: int) -> dict[str, int | str]:
        return {
            "REAL": "float",
            "INDEX": index_type(self.problem.nbytes // word),
            "WORD": c_type(f"V{word}"),
            "PARTS": len(self.parts("input")),
            **(arithmetic(self.problem) if self.finishes and self.problem.changes_values else {}),
        }


def arithmetic(problem: Transpose) -> dict[str, int | str]:
    """The defines of `finish`."""
    number = np.finfo(problem.number_type).dtype
    defines: dict[str, int | str] = {
        "NUMBER_BYTES": number.itemsize,
        "SWAPPED": int(not problem.number_type.isnative),
    }
    if problem.conjugate:
        defines["CONJUGATE"] = (
            number.itemsize if problem.number_type.str[0] == ">" else 2 * number.itemsize - 1
        )
    if problem.scale is not None:
        defines["REAL"], suffix = ("double", "") if number.itemsize == 8 else ("float", "f")
        # Like NumPy, round the factor to the array's own precision first.
        real, imaginary = (float(number.type(part)) for part in (problem.scale.real, problem.scale.imag))
        defines["SCALE"] = f"({real.hex()}{suffix})"
        if imaginary:
            defines["SCALE_IMAGINARY"] = f"({imaginary.hex()}{suffix})"
        if problem.spared:
            marks = (f"{each.hex()}{suffix}".replace(f"inf{suffix}", "INFINITY") for each in problem.spared)
            defines["SPARED"] = ",".join(marks)
    return defines


def scratch(nbytes: int) -> Buffer | None:
    return Buffer("scratch", nbytes) if nbytes else None


def padded(pitch: int, unit: int, residue: int = 1, modulus: int = 2) -> int:
    """The least pitch from this one on that is `residue` units more than a multiple of `modulus` units."""
    return pitch + (residue * unit - pitch) % (modulus * unit)
