"""The numbers of a filter's kernel, and the factors of one that is an outer product."""

from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

ROUNDINGS = 4  # an outer product may differ from a tap by this many of the working type's epsilons
FEW_TAPS = 100  # which Python goes over sooner than NumPy starts
PLAINLY = 1e-5  # far more than those roundings could make two products of two taps differ by
LEAST_NORMALS = [float(np.finfo(each).smallest_normal) for each in ("float32", "float64")]
CANCELLED = 1e-6  # of the magnitudes; a smaller sum is what float32 taps leave of zero


@dataclass(frozen=True)
class Taps:
    """A kernel along the filtered axes, as the outer product of its `factors`. It may be its only factor.

    `outside` is the value beyond the array's ends, where the mode is constant.
    """

    factors: tuple[Values, ...]
    outside: float = 0.0

    @classmethod
    def of(cls, kernel: Values, real: str, outside: float = 0.0) -> Self:
        """Recognise a kernel that is separable as far as the type `real` can tell."""
        kernel = kernel.squeeze()
        if kernel.ndim > 1 and kernel.any() and np.isfinite(kernel).all():
            lines = lines_through_peak(kernel)
            tolerance = ROUNDINGS * float(np.finfo(real).eps)
            # Each tap is held to its own size, so zeros stay zeros, and no sign changes.
            if (abs(reduce(np.multiply.outer, lines) - kernel) <= tolerance * abs(kernel)).all():
                return cls(lines, outside)
        return cls((kernel,), outside)

    @property
    def whole(self) -> Values:
        return reduce(np.multiply.outer, self.factors)

    @property
    def has_sum(self) -> bool:
        """Whether the taps have a finite sum other than zero."""
        with np.errstate(all="ignore"):
            return all(abs(each.sum()) > CANCELLED * abs(each).sum() for each in self.factors)

    def normalized(self) -> Self:
        return replace(self, factors=tuple(each / each.sum() for each in self.factors))

    def has_zeros(self, real: str) -> bool:
        """Whether a tap of the whole kernel is zero in the type `real`."""
        least = prod(float(abs(each).min()) for each in self.factors)
        return not least >= float(np.finfo(real).smallest_normal)

    def stay_within(self, stored: str, dtype: str) -> bool:
        """Whether no integers of the type `stored` have an exact sum that rounds to beyond `dtype`."""
        if not {np.dtype(stored).kind, np.dtype(dtype).kind} <= set("iu"):
            return False
        given, allowed = np.iinfo(stored), np.iinfo(dtype)
        with np.errstate(all="ignore"):
            low, high = np.minimum(float(given.min), self.outside), np.maximum(float(given.max), self.outside)
            middle = (high + low) / 2 * prod(each.sum() for each in self.factors)
            reach = (high - low) / 2 * prod(abs(each).sum() for each in self.factors)
            return bool(allowed.min - 0.5 < middle - reach and middle + reach < allowed.max + 0.5)

    def packed(self, passes: bool) -> Values:
        """The taps of each pass, or of the whole kernel, each followed by its value for the outside."""
        parts, outside = [], self.outside
        for taps in self.factors if passes else [self.whole]:
            parts += [taps.ravel(), np.array([outside])]
            with np.errstate(invalid="ignore"):  # a pass filters what lies outside too
                outside = float((taps[taps != 0] * outside).sum()) if passes else outside
        return np.concatenate(parts)


def bell(sigma: float, order: int, radius: int) -> Values:
    """The taps that correlate as a Gaussian's derivative convolves: the bell times a Hermite polynomial."""
    places = np.arange(-radius, radius + 1) / sigma
    values = np.exp(-0.5 * places**2)
    before, taps = np.zeros_like(values), values / values.sum()
    for degree in range(order):
        before, taps = taps, places * taps - degree * before
    return np.asarray(taps / sigma**order)


def least_size(kernel: NDArray[Any]) -> float:
    """With no array of all sizes, whose fresh memory would take longest.

    As signed and as unsigned integers, the least are the bits of the floats nearest to zero on either side.
    """
    if kernel.size <= FEW_TAPS:
        return float(min(map(abs, kernel.ravel().tolist())))
    views = kernel.view(f"i{kernel.itemsize}"), kernel.view(f"u{kernel.itemsize}")
    return float(np.fmin(*(abs(each.min().view(kernel.dtype)) for each in views)))


def traits_of(kernel: NDArray[Any]) -> tuple[bool, ...] | None:
    """All that a problem takes from a kernel that is plainly no outer product, if the output is a float.

    That is whether it has zeros in each type. Four taps in its middle show most kernels to be none.
    """
    kernel = kernel.squeeze()
    if kernel.dtype not in (np.float32, np.float64):
        return None
    if kernel.ndim > 1:
        first, *middle, last = (extent // 2 for extent in kernel.shape)
        (a, b), (c, d) = kernel[first - 1 : first + 1, *middle, last - 1 : last + 1].tolist()
        if not abs(a * d - b * c) > PLAINLY * abs(a * d):
            return None
    least = least_size(kernel)
    return least >= LEAST_NORMALS[0], least >= LEAST_NORMALS[1]


def lines_through_peak(kernel: Values) -> tuple[Values, ...]:
    """Scaled so that their product has the kernel's peak. Whole numbers stay whole, and so stay exact."""
    peak: Any = np.unravel_index(abs(kernel).argmax(), kernel.shape)
    first, *others = (kernel[(*peak[:axis], slice(None), *peak[axis + 1 :])] for axis in range(kernel.ndim))
    is_whole = abs(kernel[peak]) < 2**53 and (kernel == kernel.round()).all()
    others = [line / (np.gcd.reduce(line.astype(np.int64)) if is_whole else kernel[peak]) for line in others]
    return (first / np.prod([line[place] for line, place in zip(others, peak[1:], strict=True)]), *others)
