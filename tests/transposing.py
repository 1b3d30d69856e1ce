"""What the tests of transposes share."""

from contextlib import nullcontext
from dataclasses import replace
from math import prod

import numpy as np
import pytest
from filtering import as_type, count_clipped
from support import guarded_buffers, skip_private_tiles_on_a_gpu

from clconv.ops import SOLVERS
from clconv.ops.outputs import CLIPPED, clipped_in, none_clipped
from clconv.ops.transpose.array import USUAL_SIZES
from clconv.plan import Unsupported
from clconv.problem import Transpose
from clconv.problem.conversion import Conversion
from clconv.runtime.executor import Executor

TRANSPOSE_SOLVERS = {solver.name.removeprefix("transpose-"): solver for solver in SOLVERS[Transpose]}


def noise(shape, dtype, seed=0):
    """Random bits: among floats that means NaNs with payloads, and subnormals."""
    dtype = np.dtype(dtype)
    return np.frombuffer(
        bytearray(np.random.default_rng(seed).bytes(prod(shape) * dtype.itemsize)), dtype
    ).reshape(shape)


def bits(array):
    """An array's bytes in C order, a record's padding among them."""
    return array.view((np.void, array.itemsize)).tobytes()


def assert_same_bits(result, truth):
    assert (result.shape, result.dtype, result.flags.c_contiguous) == (truth.shape, truth.dtype, True)
    assert np.array_equal(np.frombuffer(bits(result), "u1"), np.frombuffer(bits(truth), "u1"))


def plan_transpose(name, problem, device, scratch=0.02, sizes=USUAL_SIZES, bands=False):
    """A solver's plan, or None. The usual 1 MiB of scratch would hold a test's array whole.

    With `bands` the device seems to have one compute unit, so a group waits only for those that have started.
    """
    solver = TRANSPOSE_SOLVERS[name]
    features = (*(each for each in device.features if each != "mma"), *["mma"] * bands)
    device = replace(device, features=features, compute_units=1 if bands else device.compute_units)
    memory = problem.least_bytes + CLIPPED.nbytes * bool(problem.conversion)
    memory = memory if solver.algo == "copy" else int(problem.nbytes * (1 + scratch))
    plan = solver.plan(problem, replace(device, memory_bytes=memory), sizes)
    return None if isinstance(plan, Unsupported) else replace(plan, specialised=False)


def assert_transposes(context, problem, plan, guarded=True):
    if any(launch.defines.get("DEPTH") == 0 for launch in plan.launches):
        skip_private_tiles_on_a_gpu(context.device)
    is_pocl_3 = context.device.is_pocl and context.device.driver[:2] == "3."
    if is_pocl_3 and any(launch.defines.get("TEAM", 1) > 1 for launch in plan.launches):
        pytest.skip(
            "PoCL 3 miscompiles the barrier in a team's loop, which only GPUs are given; 7.1 does not"
        )
    if problem.scale is None:
        array = noise(problem.shape, problem.dtype)
    else:  # small integers make every product exact
        values = np.random.default_rng(0).integers(1, 30, (2, *problem.shape))
        array = (values[0] - 1j * values[1] if problem.dtype.kind == "c" else values[0]).astype(problem.dtype)
    truth = array.transpose(problem.axes)
    truth = truth.conj().astype(problem.dtype) if problem.conjugate else truth
    truth = truth if problem.scale is None else (truth * problem.scale).astype(problem.dtype)

    operands, results = (
        [each for each in plan.buffers if each.role == role] for role in ("operand", "result")
    )
    data = array.reshape(-1).view("u1").copy()
    parts = np.split(data, np.cumsum([each.nbytes for each in operands], dtype=int)[:-1])
    if plan.launches:
        with guarded_buffers(context, plan) if guarded else nullcontext() as given:
            executor = Executor(context, plan, given)
            for buffer, part in zip(operands, parts, strict=True):
                executor.upload(buffer.name, part)
            executor.run()
            for buffer, part in zip(results or operands, parts, strict=True):
                executor.download(buffer.name, part)
    is_right = data.tobytes() == bits(truth)
    assert is_right, f"{problem.key} by {plan.steps or 'a copy'}"


def converting(shape, axes, source, target, **options):
    conversion = Conversion(np.dtype(source), np.dtype(target), **options)
    return Transpose(shape, axes, conversion.source, conversion=conversion)


def assert_converts(context, problem, plan):
    """Small whole numbers make every product exact. Only a corner of the output counts as clipped."""
    conversion = problem.conversion
    reach = 100_000 if conversion.valid else 120
    array = np.random.default_rng(0).integers(-reach, reach, problem.shape).astype(problem.dtype)
    array.flat[: 2 * len(conversion.marks)] = conversion.marks + conversion.new_marks
    given = array.transpose(problem.axes).astype("f8")
    values = given * (conversion.factor or 1)
    low, high = conversion.valid or (-np.inf, np.inf)
    is_missing = np.isin(given, conversion.marks) | (given < low) | (given > high)
    is_moved = np.isin(values, conversion.new_marks) & ~is_missing
    values[is_moved] -= 1
    values[is_missing] = conversion.new_marks[:1]

    record = none_clipped(values.shape, kept := [extent - 2 for extent in values.shape])
    executor, result = Executor(context, plan), np.empty(values.shape, conversion.target)
    alarms = {CLIPPED.name: record} if conversion.clips else {}
    for name, each in {"input": array, **alarms}.items():
        executor.upload(name, each)
    executor.run()
    for name, each in {"output": result, **alarms}.items():
        executor.download(name, each)
    np.testing.assert_array_equal(result, as_type(values, conversion.target))
    corner = (*map(slice, kept),)
    assert clipped_in(record) == count_clipped(values[corner], conversion.target) + is_moved[corner].sum()
