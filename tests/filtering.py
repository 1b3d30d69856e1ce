"""What the tests of filters share: problems, and a reference that owes nothing to the product."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from hypothesis import strategies as st
from support import guarded_buffers, plans, run_plan, skip_private_tiles_on_a_gpu, solver_named

from clconv.ops.fft import solvers, stages
from clconv.ops.outputs import clipped_in, none_clipped
from clconv.parse import keys
from clconv.problem import Axis, Filter, Taps
from clconv.problem.filter import centred

PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
CUBE = np.random.default_rng(0).integers(0, 99, (5, 6, 7)).astype("f4")


@st.composite
def axes_and_origins(draw):
    """Two or all of the cube's axes in any order, and the origins of a kernel with four taps along each."""
    axes = draw(st.permutations([0, 1, -1]))[: draw(st.sampled_from([3, 2]))]
    return {"axes": axes, "origin": draw(st.permutations([-2, -1, 0, 1]))[: len(axes)]}


def filtering(shape, taps, origin=None, **options):
    return Filter(tuple(map(centred, shape, taps, origin or [0] * len(shape))), **options)


def padded_sum(array, kernel, pads, mode="reflect", cval=0.0):
    """The contract's reference: numpy.pad, and then a float64 sum that skips zero taps."""
    how = {"constant_values": cval} if mode == "constant" else {"mode": PADDING[mode]}
    padded = np.pad(array.astype("f8"), pads, **how)
    total = np.zeros([size - taps + 1 for size, taps in zip(padded.shape, kernel.shape, strict=True)])
    with np.errstate(invalid="ignore"):
        for tap in np.argwhere(kernel):
            total += kernel[*tap] * padded[*map(slice, tap, tap + total.shape)]
    return total


def as_type(values, dtype):
    if np.dtype(dtype).kind != "f":
        values = np.nan_to_num(values).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def count_clipped(values, dtype):
    if np.dtype(dtype).kind == "f":
        return 0
    return np.count_nonzero((values.round() < np.iinfo(dtype).min) | (values.round() > np.iinfo(dtype).max))


def assert_filters(context, problem, plan, guarded=True):
    """Small integers make every sum exact. Floats get a NaN, which only the taps that meet it may see."""
    random = np.random.default_rng(0)
    array = random.integers(0, 5, problem.input_shape).astype(problem.stored)
    if array.dtype.kind == "f":
        array.flat[array.size // 2] = np.nan
    extents = [problem.weight_shape[axis] for axis in problem.filtered]
    values = [-2.0, -1.0, 1.0, 3.0] + [0.0] * problem.zeros
    factors = [random.choice(values, shape) for shape in (extents if problem.separable else [extents])]
    taps = Taps(tuple(factors), outside=-3.0)
    pads = [(axis.before, axis.after) for axis in problem.axes]
    truth = padded_sum(array, taps.whole.reshape(problem.weight_shape), pads, problem.mode, taps.outside)

    name = plan.launches[0].arguments[1].name
    arrays = {"input": array, name: taps.packed(name == "factors").astype(problem.real)}
    record = none_clipped(problem.output_shape, kept := [max(1, n - 2) for n in problem.output_shape])
    with guarded_buffers(context, plan) if guarded else nullcontext() as given:
        result = run_plan(context, problem, plan, arrays, given, {"clipped": record} if problem.clips else {})
    assert clipped_in(record) == count_clipped(truth[*map(slice, kept)], problem.dtype)
    np.testing.assert_array_equal(result, as_type(truth, problem.dtype), err_msg=problem.key)


COMPOUNDS = {
    # As a block has them: the narrower kernel passes over some of the halo, and so do the NaN cells.
    "two kernels in a block": keys.parse(
        "filter=9x7/kernel=5x4/separable/wrap/to=uint8/magnitude=3x2+5x4/nan=ignore/modes=constant,wrap"
    ).block({0: Axis(7, 5)}, 0),
    "padded": keys.parse("filter=3x6/kernel=4x3/mirror/float16/sum=4x3/nan=fill/modes=constant,mirror"),
}


def assert_combines(context, problem, plan, guarded=True):
    random = np.random.default_rng(0)
    array = random.integers(0, 5, problem.input_shape).astype(problem.stored)
    array.flat[::5] = np.nan
    taps = Taps(tuple(random.integers(1, 5, shape) * 1.0 for shape in problem.factor_shapes), outside=3.0)

    def summed(values, kernel, cval):
        for number, (axis, extent) in enumerate(zip(problem.axes, kernel.shape, strict=True)):
            pads = [axis[4:] if each == number else (0, 0) for each in range(values.ndim)]
            values = padded_sum(values, np.ones((1, 1)), pads, problem.modes[number], cval)
            margin = (axis.taps - extent) // 2
            values = values.take(range(margin, values.shape[number] - margin), number)
        return padded_sum(values, kernel, 0)

    kernels = [each.whole for each, _ in problem.stencils(taps)]
    terms = [k.sum() * summed(np.nan_to_num(array), k, 3) / summed(~np.isnan(array), k, 1) for k in kernels]
    truth = np.linalg.norm(terms, axis=0)  # of one term too, which is positive
    if problem.nan == "ignore":
        truth[np.isnan(array[2:-2])] = np.nan

    name = "factors" if problem.separable else "weights"
    arrays = {"input": array, name: problem.packed(taps, problem.separable).astype(problem.real)}
    record = none_clipped(problem.output_shape, problem.output_shape)
    with guarded_buffers(context, plan) if guarded else nullcontext() as given:
        result = run_plan(context, problem, plan, arrays, given, {"clipped": record} if problem.clips else {})
    assert clipped_in(record) == count_clipped(truth, problem.dtype)
    np.testing.assert_allclose(result, as_type(truth, problem.dtype), 1e-3)


def in_form(device, form):
    """A device that gets this form of the stencils."""
    if form == "meagre":
        return replace(device, type="gpu", local_bytes=1024)
    if form == "cpu":
        skip_private_tiles_on_a_gpu(device)
    return replace(device, type=form)


def fft_device(device, form):
    """A device that gets this form of the transforms. As a GPU, it has small work-groups."""
    if form == "cpu":
        return in_form(device, form)
    return replace(device, type="gpu", max_group_size=24, local_bytes=28_000)


def fft_plan(solver, problem, device, form):
    """As for a large array. On a GPU each length is a program, so there are only two."""
    with patch.object(stages, "LENGTHS", [8, 96]), patch.object(solvers, "LEAST_NARROW_OUTPUTS", 0):
        return next(
            iter(plans(solver_named(solver, type(problem)), problem, fft_device(device, form)).values())
        )


def run_fft(context, problem, plan, array, kernel, outside=0.0, guarded=True, gates=None):
    arrays = {"input": array, "weights": np.append(kernel, outside).astype(problem.real)}
    with guarded_buffers(context, plan) if guarded else nullcontext() as given:
        return run_plan(context, problem, plan, arrays, given, gates)
