"""Predict Winograd's rounding error, so that solvers offer only what keeps the error bound.

The worst data has one channel far larger than those after it. Each addition then rounds a sum of full
size, and that channel's filter alone decides how much the transforms magnify the error.
"""

from functools import lru_cache
from math import inf, prod

import numpy as np

from clconv.ops.winograd.matrices import transforms
from clconv.problem import Axis, Conv

ROUNDING = {"float32": 2.5e-8, "float64": 4.7e-17}  # the root mean square of one rounding's relative error
TRANSFORM_ROUNDINGS = 8  # what the three transforms add to the error, counted as terms of the sum
CHECKED_PLANE = 256  # from this many outputs, the bound holds for each channel of each image by itself
# The error of n tiles passes its expected value by up to STRAY / sqrt(n) of it, as measured. Where only
# one axis is transformed, fewer points share the error, so it strays further.
STRAY, STRAY_ALONG_ONE_AXIS = 1.5, 4.0
LONG_AXIS = 48  # from here on, an axis's ends hardly matter


def longest_chain(problem: Conv, tile_outputs: tuple[int, ...]) -> int:
    """How many channels may be summed in a row before rounding can pass the error bound."""
    by_channel = problem.plane >= CHECKED_PLANE
    outputs = max(CHECKED_PLANE, problem.plane * (1 if by_channel else problem.batch * problem.filters))
    stray = STRAY if sum(count > 1 for count in tile_outputs) > 1 else STRAY_ALONG_ONE_AXIS
    margin = 1 + stray * (prod(tile_outputs) / outputs) ** 0.5
    gain = prod(axis_gain(*each, by_channel) for each in zip(problem.volume, tile_outputs, strict=True))
    error = margin * gain * ROUNDING[problem.dtype]
    return max(0, int((problem.error_bound("winograd") / error) ** 2) - TRANSFORM_ROUNDINGS)


def axis_gain(axis: Axis, outputs: int, by_channel: bool) -> float:
    """The factor by which relative errors of the products grow along one axis."""
    if outputs == 1:
        return 1.0
    inside, _ = gains(outputs, Axis(outputs + axis.taps - 1, axis.taps))
    # A dilated axis is several plain ones. This is the shortest, without padding that no window leaves.
    size = min(max(1, axis.size // axis.dilation), LONG_AXIS)
    before, after = (min(side // axis.dilation, axis.taps - 1) for side in (axis.before, axis.after))
    worst, mean = gains(outputs, Axis(size, axis.taps, 1, 1, before, max(after, axis.taps - size - before)))
    return max(inside, worst if by_channel else mean)


@lru_cache(maxsize=4096)
def gains(outputs: int, axis: Axis) -> tuple[float, float]:
    """The gain of F(outputs, taps) over a plain axis: for the worst filter, and on average.

    With independent input values, the product at point p has the variance `|B'_p|^2 (G g)_p^2`, and its
    error reaches the outputs through column p of A'. So the squared error is a quadratic form in the filter
    g, as is the squared result. A tap that only ever meets padding adds to the first but not to the second.
    """
    made = transforms(outputs, axis.taps)
    b, g, a = (np.array(matrix, dtype=float) for matrix in (made.input, made.weights, made.output))
    firsts = np.arange(0, axis.outputs, outputs)[:, None]

    def in_input(positions: np.ndarray) -> np.ndarray:
        return (positions >= axis.before) & (positions < axis.before + axis.size)

    read = in_input(firsts + np.arange(len(b)))
    stored = firsts + np.arange(outputs) < axis.outputs
    reach = ((stored @ a**2) * (read @ b.T**2)).sum(axis=0)
    error = g.T @ (reach[:, None] * g)
    uses = in_input(np.arange(axis.outputs)[:, None] + np.arange(axis.taps)).sum(axis=0)
    worst = np.linalg.eigvalsh(error / np.sqrt(np.outer(uses, uses)))[-1] if uses.all() else inf
    return float(worst**0.5), float((error.trace() / uses.sum()) ** 0.5)
