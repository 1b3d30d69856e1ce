"""From an array's shape, a kernel and a user's options to a filter."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clconv.errors import InputError, shape_text
from clconv.parse.values import (
    LONGEST_KERNEL,
    Shaped,
    check_real,
    choice,
    listed,
    real_number,
    whole_number,
)
from clconv.problem import Axis, Compound, Filter, Precision, Taps
from clconv.problem.compound import NAN_RULES
from clconv.problem.filter import MODES, MOST_AXES, MOST_TAPS, centred
from clconv.problem.taps import Values, bell

Sigmas = float | Sequence[float]
Lines = dict[int, Values]  # a kernel that is an outer product: its taps along each axis

MODE_ALIASES = {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}  # SciPy's
TYPE_ALIASES = {"fp16": "float16", "fp32": "float32", "fp64": "float64"}
PRECISIONS: dict[str, Precision] = {"float32": "fp32", "float64": "fp64"}
SIGMAS = 4  # to each side, where a Gaussian is cut off
LEAST_SIGMA = 1e-15  # as in SciPy, which leaves an axis alone up to this
MOST_ORDER = 20  # of a derivative, whose taps then stay finite


@dataclass(frozen=True)
class Options:
    """The options that define a filter, as `clconv.convolve` documents them."""

    mode: str | Sequence[str] = "reflect"
    cval: float = 0.0
    origin: int | Sequence[int] = 0
    axes: int | Sequence[int] | None = None
    dtype: DTypeLike | None = None
    precision: str | None = None
    correlate: bool = False
    normalize: bool = False
    nan: str = "keep"


def with_kernel(x: Shaped, kernel: NDArray[Any], options: Options) -> tuple[Filter, Taps]:
    """As in SciPy, the kernel's axes lie in the array's order, and so do the origins if `axes` names all."""
    check_kernel(kernel)
    axes = axes_of(x, options)
    if kernel.ndim != len(axes):
        last = ",".join(map(str, range(len(x.shape))[-kernel.ndim :]))
        advice = f"Name one axis for each, as in --axes {last}"
        raise InputError(
            f"The kernel ({shape_text(kernel.shape)}) has {kernel.ndim} axes, but is to lie along "
            f"{len(axes)} of the input ({shape_text(x.shape)}). "
            f"{advice if 0 < kernel.ndim <= len(x.shape) else 'Check the kernel'}."
        )
    extents = dict(zip(sorted(axes), kernel.shape, strict=True))
    values = kernel.astype(np.float64) if options.correlate else np.flip(kernel.astype(np.float64))
    taps = Taps.of(values, types_of(x, options)[2], real_number("--cval", options.cval))
    if len(axes) < len(x.shape):
        extents = {axis: extents[axis] for axis in axes}
    return assemble(x, extents, [taps], options, flips=not options.correlate)


def check_kernel(kernel: Shaped) -> None:
    """What its header tells, so that a wrong file is refused before it is read."""
    check_real("kernel", kernel.dtype)

    def refusal(cause: str) -> InputError:
        return InputError(f"The kernel ({shape_text(kernel.shape)}) {cause}")

    if 0 in kernel.shape:
        raise refusal("is empty. Give one with at least one tap.")
    if sum(extent > 1 for extent in kernel.shape) > MOST_AXES:
        raise refusal(f"has more than {MOST_AXES} axes. For a network layer, use `clconv run`.")
    if prod(kernel.shape) > MOST_TAPS or max(kernel.shape, default=1) > LONGEST_KERNEL:
        raise refusal(
            f"passes the limit of {MOST_TAPS:,} taps, or {LONGEST_KERNEL:,} along an axis. "
            "Check that the input comes before the kernel."
        )


def gaussian(
    x: Shaped, sigma: Sigmas, options: Options, order: int | Sequence[int] = 0, truncate: float = SIGMAS
) -> tuple[Filter, Taps]:
    check_centred("A Gaussian", options)
    lines = bells(sigmas_of("--gaussian", sigma, axes_of(x, options)), order, truncate)
    if any(listed(order)):
        check_derivative("--order", options)
    return with_lines(x, [lines], options)


def check_centred(kernel: str, options: Options) -> None:
    if any(listed(options.origin)):
        raise InputError(f"{kernel} is always centred. Leave --origin out.")


def check_derivative(flag: str, options: Options) -> None:
    """One that is cut off has a small sum, which means nothing."""
    check_sum(f"The kernel of {flag} is a derivative, which sums to zero", options)


def check_sum(fault: str, options: Options) -> None:
    """For a kernel that has no sum to divide by."""
    if options.normalize:
        raise InputError(f"{fault}. Leave --normalize out.")
    if choice("--nan", options.nan, NAN_RULES) != "keep":
        raise InputError(
            f"{fault}, so --nan cannot weigh by it. Fill the gaps first, with a blur and --nan fill."
        )


def sigmas_of(flag: str, sigma: Sigmas, axes: list[int]) -> dict[int, float]:
    sigmas, largest = {}, LONGEST_KERNEL // (2 * SIGMAS) - 1
    for axis, given in per_axis(flag, sigma, axes).items():
        if not 0 <= (spread := real_number(flag, given)) <= largest:
            raise InputError(f"{flag} takes sigmas from 0 to {largest:,}, not {given}.")
        sigmas[axis] = spread if spread > LEAST_SIGMA else 0
    return sigmas


def bells(
    sigmas: dict[int, float], order: int | Sequence[int] = 0, truncate: float = SIGMAS, radius: Any = None
) -> Lines:
    """A Gaussian or its derivative. It reaches `truncate` sigmas along each axis that has no `radius`."""
    orders, radii = per_axis("--order", order, [*sigmas]), per_axis("--radius", radius, [*sigmas])
    reach, most = real_number("--truncate", truncate), LONGEST_KERNEL // 2 - 1
    if not (reach >= 0 and reach * max(sigmas.values(), default=0) <= most):
        raise InputError(
            f"--truncate takes a reach from 0 sigmas up to {most:,} items, not {truncate} sigmas."
        )
    lines = {}
    for axis, sigma in sigmas.items():
        degree, given = whole_number("--order", orders[axis], 0, MOST_ORDER), radii[axis]
        items = int(reach * sigma + 0.5) if given is None else whole_number("--radius", given, 0, most)
        lines[axis] = bell(sigma, degree, items) if sigma else np.ones(1)
    return lines


def box(x: Shaped, size: int | Sequence[int], options: Options) -> tuple[Filter, Taps]:
    given = per_axis("--box", size, axes_of(x, options))
    sizes = {axis: whole_number("--box", each, 1, LONGEST_KERNEL) for axis, each in given.items()}
    return with_lines(x, [{axis: np.full(each, 1 / each) for axis, each in sizes.items()}], options)


def with_lines(
    x: Shaped, kernels: Sequence[Lines], options: Options, combination: str = "sum"
) -> tuple[Filter, Taps]:
    """All kernels get several taps along the same axes. A single tap along another only scales its kernel."""
    extents = {axis: max(len(lines[axis]) for lines in kernels) for axis in kernels[0]}
    along, outside = (
        sorted(axis for axis in extents if extents[axis] > 1),
        real_number("--cval", options.cval),
    )

    def taps_of(lines: Lines) -> Taps:
        scale = prod(float(line[0]) for axis, line in lines.items() if axis not in along)
        factors = [lines[axis] if len(lines[axis]) > 1 else np.pad(lines[axis], 1) for axis in along]
        first, *others = factors or [np.ones(1)]
        return Taps((scale * first, *others), outside)

    return assemble(x, extents, [*map(taps_of, kernels)], options, flips=False, combination=combination)


def assemble(
    x: Shaped,
    extents: dict[int, int],
    kernels: Sequence[Taps],
    options: Options,
    flips: bool,
    combination: str = "sum",
) -> tuple[Filter, Taps]:
    """`extents` has the window's along each of the axes, in the order of the origins."""
    axes = [Axis(size) for size in x.shape]
    for number, given in per_axis("--origin", options.origin, [*extents]).items():
        extent = extents[number]
        origin = whole_number("--origin", given, -(extent // 2), (extent - 1) // 2)
        axis = centred(x.shape[number], extent, origin)
        axes[number] = axis._replace(before=axis.after, after=axis.before) if flips else axis
    if not all(each.has_sum for each in kernels):
        check_sum("The kernel's sum is zero or not finite", options)
    kernels = [each.normalized() if options.normalize else each for each in kernels]
    taps = Taps(tuple(factor for each in kernels for factor in each.factors), kernels[0].outside)
    stored, dtype, real = types_of(x, options)
    filtered = [number for number, axis in enumerate(axes) if axis.taps > 1]
    mode, modes = modes_of(x, options, filtered)
    separable, zeros = len(kernels[0].factors) > 1, any(each.has_zeros(real) for each in kernels)
    window = tuple(axes), mode, stored, dtype, PRECISIONS[real], separable, zeros
    nan = choice("--nan", options.nan, NAN_RULES)
    is_one_stencil = len(kernels) == 1 and (combination, nan) == ("sum", "keep")
    in_range = is_one_stencil and taps.stay_within(stored, dtype)
    if is_one_stencil and not modes:
        return Filter(*window, in_range), taps
    shapes = tuple(shape_of(each, filtered, len(axes)) for each in kernels)
    return Compound(*window, in_range, shapes, combination, nan, modes=modes), taps


def shape_of(kernel: Taps, filtered: list[int], rank: int) -> tuple[int, ...]:
    extents = dict(zip(filtered, (extent for each in kernel.factors for extent in each.shape), strict=False))
    return tuple(extents.get(number, 1) for number in range(rank))


def modes_of(x: Shaped, options: Options, filtered: list[int]) -> tuple[str, tuple[str, ...]]:
    """That of the last filtered axis, and then one for each of the array's axes if they differ."""
    words = modes_named(options.mode)
    given = per_axis("--mode", words, axes_of(x, options))
    used = [given[number] for number in filtered]
    if len({*used}) < 2:
        return (used or words or MODES)[0], ()
    return used[-1], tuple(given[at] if at in filtered else used[-1] for at in range(len(x.shape)))


def modes_named(given: str | Sequence[str]) -> list[str]:
    words = given.strip("()[] ").split(",") if isinstance(given, str) else listed(given)
    return [choice("--mode", MODE_ALIASES.get(str(each).strip().lower(), each), MODES) for each in words]


def axes_of(x: Shaped, options: Options) -> list[int]:
    rank = len(x.shape)
    if not rank:
        raise InputError("The input is a single number, which has no axes to filter. Give an array.")
    if options.axes is None:
        return [*range(rank)]
    axes = [whole_number("--axes", axis, -rank, rank - 1) % rank for axis in listed(options.axes)]
    if len(set(axes)) < len(axes):
        raise InputError(f"--axes names an axis of the input ({shape_text(x.shape)}) twice. Leave one out.")
    return axes


def per_axis(flag: str, given: Any, axes: list[int]) -> dict[int, Any]:
    values = listed(given)
    if len(values) not in (1, len(axes)):
        raise InputError(
            f"{flag} has {len(values)} values, but the filter lies along {len(axes)} axes. "
            "Give one value, or one for each axis; --axes chooses those."
        )
    return dict(zip(axes, values * len(axes), strict=False))


def types_of(x: Shaped, options: Options) -> tuple[str, str, str]:
    """Of the input on the device, of the output, and of the sums."""
    check_real("input", x.dtype)
    stored = x.dtype.name if x.dtype.itemsize <= 8 else "float64"
    asked = None if options.dtype is None else type_named(options.dtype)
    if options.precision is None:
        real = "float64" if "float64" in (stored, asked) else "float32"
        usual = stored if x.dtype.kind == "f" else real
    else:
        real = usual = TYPE_ALIASES[choice("--precision", options.precision, ("fp32", "fp64"))]
    return real if stored == "float64" else stored, asked or usual, real


def type_named(given: DTypeLike) -> str:
    if isinstance(given, str):
        given = TYPE_ALIASES.get(word := given.strip().lower(), word)
    with suppress(TypeError, ValueError, SyntaxError):
        if (dtype := np.dtype(given)).kind in "iuf" and dtype.itemsize <= 8:
            return dtype.name
    raise InputError(f"--dtype takes an integer or float type, such as uint8 or float32, not {given!r}.")
