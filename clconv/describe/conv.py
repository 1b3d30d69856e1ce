"""From tensors' shapes and a user's options to a convolution."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import numpy as np

from clconv.describe import layouts
from clconv.describe.values import Shaped, choice, listed, whole_number
from clconv.errors import InputError, shape_text
from clconv.problem import Axis, Conv

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]

# Far above any real layer, and low enough that a tile's coordinates fit 32 bits.
LARGEST_STEP = 2**16
LARGEST_PAD = 2**24


@dataclass(frozen=True)
class Options:
    """The options that define a convolution, as `clconv.conv` documents them."""

    stride: PerAxis = 1
    padding: Padding = 0
    dilation: PerAxis = 1
    groups: int = 1
    activation: str | None = None
    layout: str | None = None
    weight_layout: str | None = None
    precision: str | None = None


def describe(x: Shaped, w: Shaped, bias: Shaped | None, options: Options) -> Conv:
    for role, tensor in (("input", x), ("weights", w), ("bias", bias)):
        if tensor is not None and tensor.dtype.kind not in "biuf":
            advice = (
                "Convolve the real and imaginary parts apart" if tensor.dtype.kind == "c" else "Convert it"
            )
            raise InputError(f"The {role} must hold real numbers, not {tensor.dtype}. {advice}.")
    try:
        problem = match_shapes(x.shape, w.shape, options)
    except InputError as error:
        hints = list(islice(fitting_flags(x.shape, w.shape, options), 3))
        if not hints:
            raise
        cause = str(error).split(". ")[0].removesuffix(".")
        raise InputError(f"{cause}. The shapes fit with {', or with '.join(hints)}.") from None
    # Any single axis will do: frameworks store a bias as (K,), (K, 1, 1) or (1, K, 1, 1).
    if bias is not None and [n for n in bias.shape if n != 1] != [n for n in [problem.filters] if n != 1]:
        raise InputError(
            f"The bias ({shape_text(bias.shape)}) does not fit the weights ({shape_text(w.shape)}). "
            f"Give one value for each of the {problem.filters} filters."
        )
    return replace(
        problem,
        bias=bias is not None,
        relu=choice("--activation", options.activation or "none", ("none", "relu")) == "relu",
        dtype=working_type(x.dtype, options.precision),
    )


def working_type(stored: np.dtype[Any], precision: str | None) -> Literal["float32", "float64"]:
    if precision is not None:
        return "float32" if choice("--precision", precision, ("fp32", "fp64")) == "fp32" else "float64"
    if stored.kind == "f" and stored.itemsize == 2:
        raise InputError("The input is float16, which clconv does not compute in. Add --precision fp32.")
    return "float64" if stored.kind == "f" and stored.itemsize >= 8 else "float32"


def match_shapes(x_shape: tuple[int, ...], w_shape: tuple[int, ...], options: Options) -> Conv:
    layout, weight_layout, space = layouts.resolve(x_shape, w_shape, options.layout, options.weight_layout)
    x, w = dict(zip(layout, x_shape, strict=True)), dict(zip(weight_layout, w_shape, strict=True))
    channels, filters = x.get("c", 1), w.get("o", 1)
    groups = whole_number("--groups", options.groups, 1)
    the_input, the_weights = f"the input ({shape_text(x_shape)})", f"the weights ({shape_text(w_shape)})"
    if 0 in (*w_shape, channels, *(x[letter] for letter in space)):
        raise InputError(
            f"Only the batch may be empty, but that is not so for {the_input} and {the_weights}."
        )
    if channels % groups or filters % groups:
        raise InputError(
            f"--groups {groups} must divide both the {channels} channels of {the_input} and the "
            f"{filters} filters of {the_weights}."
        )
    if channels != w.get("i", 1) * groups:
        raise InputError(
            f"Read as {layout}, {the_input} has {channels} channel{'s' * (channels != 1)}, but {the_weights} "
            f"expect {w.get('i', 1) * groups}. Check --layout, --weight-layout and --groups."
        )

    strides = [
        whole_number("--stride", n, 1, LARGEST_STEP) for n in per_axis("--stride", options.stride, space)
    ]
    dilations = [
        whole_number("--dilation", n, 1, LARGEST_STEP)
        for n in per_axis("--dilation", options.dilation, space)
    ]
    axes = [Axis(x[a], w[a], s, d) for a, s, d in zip(space, strides, dilations, strict=True)]
    padded = pad(axes, options.padding, space)
    return Conv(x.get("n", 1), channels, filters, padded, layout, weight_layout, groups)


def fitting_flags(x_shape: tuple[int, ...], w_shape: tuple[int, ...], options: Options) -> Iterator[str]:
    """The flags, of those not given, with which the shapes would fit; the likeliest first."""
    guesses: list[dict[str, Any]] = [*layouts.in_common_use(len(w_shape))]
    with suppress(InputError):
        layout, weight_layout, _ = layouts.resolve(x_shape, w_shape, options.layout, options.weight_layout)
        channels = dict(zip(layout, x_shape, strict=True)).get("c", 1)
        expected = dict(zip(weight_layout, w_shape, strict=True)).get("i", 1)
        if channels == expected * whole_number("--groups", options.groups, 1):
            return  # the fault lies elsewhere, and another reading would fit only by chance
        # Depthwise weights are a sure sign, but other groups often fit by chance.
        guesses.insert(0 if expected == 1 else len(guesses), {"groups": channels // max(1, expected)})
    for guess in guesses:
        if all(getattr(options, name) == getattr(Options, name) for name in guess):
            with suppress(InputError):
                match_shapes(x_shape, w_shape, replace(options, **guess))
                yield " ".join(f"--{name.replace('_', '-')} {value}" for name, value in guess.items())


def per_axis(flag: str, given: Any, space: str) -> list[Any]:
    """One value stands for every axis."""
    values = listed(given)
    if len(values) not in (1, len(space)):
        raise InputError(
            f"{flag} has {len(values)} values, but the convolution is {len(space)}-D. "
            "Give one value, or one for each spatial axis."
        )
    return values * (len(space) // len(values))


def pad(axes: list[Axis], padding: Padding, space: str) -> tuple[Axis, ...]:
    if isinstance(padding, str):
        if choice("--pad", padding, ("same", "valid")) == "valid":
            return tuple(axes)
        totals = [max(0, (a.size - 1) // a.stride * a.stride + a.span - a.size) for a in axes]
        padding = [(total // 2, total - total // 2) for total in totals]
    padded = []
    for axis, given in zip(axes, per_axis("--pad", padding, space), strict=True):
        sides = [whole_number("--pad", side, 0, LARGEST_PAD) for side in listed(given)]
        if len(sides) not in (1, 2):
            raise InputError(f"--pad takes a number or a pair (before, after) for each axis, not {given!r}.")
        padded.append(axis._replace(before=sides[0], after=sides[-1]))
    return tuple(padded)
