"""A filter to apply: one kernel, slid along some axes of an array of any rank."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from clconv.problem.axis import Axis, Track
from clconv.problem.base import ITEM_BYTES, Precision, Windowed, bound_of_sum
from clconv.problem.taps import Taps, Values

MODES = ("reflect", "mirror", "nearest", "wrap", "constant")
MOST_AXES, MOST_TAPS = 3, 2**24  # of a kernel that is held whole
FFT_FLOPS = 700  # of the plain sum, which take as long as an FFT does for each input
FFT_TAPS = 128  # from which blocks leave room for one
OUTSIDE = -1  # in place of an index, where the mode is constant


def sources(positions: range | NDArray[np.intp], size: int, mode: str) -> NDArray[np.intp]:
    """The items of an axis that stand in for positions on it, or any distance beyond its ends."""
    where: NDArray[np.intp] = np.asarray(positions, np.intp)
    if mode == "constant":
        return np.where((where >= 0) & (where < size), where, OUTSIDE)
    if mode == "nearest":
        return where.clip(0, size - 1)
    if mode == "wrap":
        return where % size
    repeats_edge = mode == "reflect"
    period = 2 * size if repeats_edge else max(1, 2 * size - 2)
    phase = where % period
    return np.where(phase < size, phase, period - repeats_edge - phase)


def centred(size: int, taps: int, origin: int = 0) -> Axis:
    """An axis that keeps its size."""
    before = taps // 2 + origin
    return Axis(size, taps, before=before, after=taps - 1 - before)


@dataclass(frozen=True)
class Filter(Windowed):
    """A cross-correlation that skips zero taps, over an array that `mode` extends beyond its ends.

    Each axis of the array has an `Axis`, with one tap where the kernel does not lie along it. `stored` is the
    input's type and `dtype` the output's. A `separable` kernel is an outer product, along two axes or more.
    """

    axes: tuple[Axis, ...]
    mode: str = "reflect"
    stored: str = "float32"
    dtype: str = "float32"
    precision: Precision = "fp32"
    separable: bool = False
    zeros: bool = False  # whether any tap is zero
    in_range: bool = False  # whether the taps keep every input of its type within an integer output's
    modes: tuple[str, ...] = field(default=(), kw_only=True)  # each axis's, in a `Compound` and its parts
    largest_block = 2**26
    wider_output = "--dtype float32"

    def mode_along(self, number: int) -> str:
        return self.modes[number] if self.modes else self.mode

    @cached_property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @cached_property
    def weight_shape(self) -> tuple[int, ...]:
        return tuple(axis.taps for axis in self.axes)

    @cached_property
    def output_shape(self) -> tuple[int, ...]:
        return tuple(axis.outputs for axis in self.axes)

    @cached_property
    def filtered(self) -> tuple[int, ...]:
        """The numbers of the axes that have several taps."""
        return tuple(number for number, axis in enumerate(self.axes) if axis.taps > 1)

    @property
    def sum_bytes(self) -> int:
        return ITEM_BYTES[self.precision]

    @property
    def real(self) -> str:
        """The type of the taps and the sums."""
        return f"float{8 * self.sum_bytes}"

    @property
    def clips(self) -> bool:
        """Whether a sum may lie outside the range of an integer output."""
        return np.dtype(self.dtype).kind != "f" and not self.in_range

    @property
    def terms(self) -> int:
        """The fewest products that one output takes."""
        return (sum if self.separable else prod)([self.axes[number].taps for number in self.filtered])

    @property
    def factor_shapes(self) -> list[tuple[int, ...]]:
        extents = tuple(self.weight_shape[number] for number in self.filtered)
        return [(extent,) for extent in extents] if self.separable else [extents]

    def packed(self, taps: Taps, passes: bool) -> Values:
        """As a plan takes them: one with a pass for each axis, or one with a single pass."""
        return taps.packed(passes)

    @property
    def flops(self) -> int:
        return 2 * prod(self.output_shape) * self.terms

    @cached_property
    def tensor_bytes(self) -> dict[str, int]:
        return {
            "input": prod(self.input_shape) * np.dtype(self.stored).itemsize,
            "weights": self.terms * self.sum_bytes,
            "output": prod(self.output_shape) * np.dtype(self.dtype).itemsize,
        }

    @property
    def error_bound(self) -> float:
        """That of the sums, or of the output's type if it is coarser. Integers are then rounded too."""
        coarser = {"float16": "fp16", "float32": "fp32"}.get(self.dtype, self.precision)
        return bound_of_sum(coarser, self.terms)

    @property
    def quickest_flops(self) -> int:
        return min(self.flops, FFT_FLOPS * prod(axis.padded for axis in self.axes))

    @property
    def least_workspace(self) -> int:
        if not self.separable and self.terms >= FFT_TAPS:
            # Two complex blocks in float64, and enough of them at once that the launches stay few.
            least, outputs = (
                40 * prod(3 * self.axes[at].taps for at in self.filtered),
                prod(self.output_shape),
            )
            # The guard has half a byte for each input, and the sums wait for an output of another type.
            guard = prod(axis.padded for axis in self.axes) * 2 // 3 + outputs * self.sum_bytes * (
                self.dtype != self.real
            )
            return guard + min(max(least, 4 * outputs), 16 * outputs)
        if not self.separable:
            return 0
        first = self.axes[self.filtered[0]]
        between = prod(self.input_shape) // max(1, first.size) * first.outputs * self.sum_bytes
        return between * min(2, len(self.filtered) - 1)

    @cached_property
    def tracks(self) -> list[Track]:
        tracks = (Track(axis, number, number) for number, axis in enumerate(self.axes))
        return sorted(tracks, key=lambda each: each.axis.taps > 1)

    def block(self, parts: Mapping[int, Axis], outside: float) -> Self:
        block = replace(self, axes=tuple(map(parts.get, range(len(self.axes)), self.axes)))
        pads = any(part.taps > 1 and self.mode_along(at) == "constant" for at, part in parts.items())
        return block.widened() if pads and not holds(self.stored, outside) else block

    def widened(self) -> Self:
        """The same, for an input that the host converts to the type of the sums."""
        return replace(self, stored=self.real, in_range=False)

    @property
    def record_key(self) -> str:
        return replace(self, mode="reflect").key

    @property
    def key(self) -> str:
        """The problem in one word, such as `filter=512x512/kernel=5x5/reflect/uint16/to=float32/fp32`."""
        is_centred = all(axis == centred(axis.size, axis.taps) for axis in self.axes)
        return "/".join(
            [
                f"filter={'x'.join(map(str, self.input_shape))}",
                f"kernel={'x'.join(map(str, self.weight_shape))}",
                *[f"pad={','.join(f'{axis.before}:{axis.after}' for axis in self.axes)}"] * (not is_centred),
                *["separable"] * self.separable,
                *["zeros"] * self.zeros,
                self.mode,
                self.stored,
                *[f"to={self.dtype}"] * (self.dtype != self.stored),
                self.precision,
            ]
        )


def holds(dtype: str, value: float) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(np.float64(value).astype(dtype), np.float64(value), equal_nan=True)
