"""Every transpose solver, in the form for a GPU and in that for a CPU, whichever device runs them."""

import random
from dataclasses import replace
from itertools import permutations, product
from math import prod

import numpy as np
import pytest
from support import RECORDED, recorded_device
from transposing import TRANSPOSE_SOLVERS, assert_same_bits, assert_transposes, noise, plan_transpose

from clconv import selector
from clconv.ops.transpose import methods
from clconv.ops.transpose.array import USUAL_SIZES, Array
from clconv.plan import Plan
from clconv.problem import Transpose
from clconv.runtime.executor import Executor

both_forms = pytest.mark.parametrize("form", ["gpu", "cpu"])
H100 = recorded_device("h100")
# For each way of doing the job: its solver, a shape and axes that lead to it, and words of its title.
METHODS = {
    "copy": ("copy", (3, 70, 131), (0, 2, 1), ""),
    "square": ("square", (2, 131, 131), (0, 2, 1), "swap mirrored tiles"),
    "common factor": ("factor", (2, 72, 108), (0, 2, 1), "2 x 3 squares of 36"),
    "long items": ("factor", (11, 13, 67), (1, 0, 2), "move whole items"),
    "margins": ("any", (2, 101, 151), (0, 2, 1), "2 x 3 squares of 50"),
    "small matrices": ("skinny", (301, 5, 3), (0, 2, 1), "one tile"),
    "tall": ("skinny", (2, 30011, 3), (0, 2, 1), "x 3, then lines"),
    "wide": ("skinny", (2, 3, 30011), (0, 2, 1), "then blocks of 3"),
    "steps": ("steps", (13, 6, 31), (2, 1, 0), "; "),
}


def matrix(rows, cols, dtype="u4"):
    return Transpose((rows, cols), (1, 0), np.dtype(dtype))


def planned(context, method, form, dtype="u4", device=None, **options):
    solver, shape, axes, title = METHODS[method]
    problem = Transpose(shape, axes, np.dtype(dtype), **options)
    plan = plan_transpose(solver, problem, replace(device or context.device, type=form))
    assert title in "; ".join(step.method for step in plan.steps)
    return problem, plan


@both_forms
@pytest.mark.parametrize("rows", range(1, 41))
def test_every_shape_up_to_40_by_40(context, rows, form):
    device = replace(context.device, type=form, local_bytes=1024)  # or each matrix would be one tile
    for cols in range(1, 41):
        problem = matrix(rows, cols)
        plans = [
            plan_transpose(name, problem, device, (0.02, 0.1, 0.4)[cols % 3]) for name in TRANSPOSE_SOLVERS
        ]
        assert sum(plan is not None for plan in plans) >= 2
        for plan in filter(None, plans):
            assert_transposes(context, problem, plan, guarded=cols % 8 == 0)


@both_forms
@pytest.mark.parametrize("method", METHODS)
def test_extents_that_are_compiled_in_give_the_same_answer(context, method, form):
    problem, plan = planned(context, method, form)
    assert_transposes(context, problem, replace(plan, specialised=True))


@both_forms
@pytest.mark.parametrize("method", METHODS)
def test_every_size_that_tuning_tries_gives_the_same_answer(context, method, form):
    solver, shape, axes, _ = METHODS[method]
    problem, device = Transpose(shape, axes, np.dtype("u4")), replace(context.device, type=form)
    for sizes in TRANSPOSE_SOLVERS[solver].configs(problem, device):
        assert_transposes(context, problem, plan_transpose(solver, problem, device, sizes=sizes))


@pytest.mark.parametrize(
    ("method", "dtype"),
    [*product(METHODS, ["u1", "V12"]), *zip(METHODS, ["u2", "u8", "V16"] * 3, strict=True)],
)
def test_items_of_any_size(context, method, dtype):
    assert_transposes(
        context, *planned(context, method, "gpu" if dtype == "V12" else context.device.type, dtype)
    )


@pytest.mark.parametrize("method", METHODS)
def test_an_array_that_spans_buffers_with_64_bit_offsets(context, method):
    device = replace(context.device, max_buffer_bytes=max(4096, prod(METHODS[method][1]) * 4 // 3))
    problem, plan = planned(context, method, device.type, device=device)
    launches = tuple(replace(each, defines={**each.defines, "INDEX": "long"}) for each in plan.launches)

    assert sum(buffer.role == "operand" for buffer in plan.buffers) >= 3
    assert_transposes(context, problem, replace(plan, launches=launches))


@pytest.mark.parametrize("method", METHODS)
def test_arithmetic_is_applied_once_and_adds_no_pass(context, method):
    problem, plan = planned(context, method, context.device.type, "c8", conjugate=True, scale=2 - 3j)
    assert len(plan.launches) == len(planned(context, method, context.device.type, "c8")[1].launches)
    assert_transposes(context, problem, plan)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        *((dtype, {"scale": 0.5}) for dtype in ("f2", ">f2", ">f4", "f8", "c8")),
        (">c16", {"scale": 3j, "conjugate": True}),
        (">c8", {"conjugate": True}),
        ("c16", {"conjugate": True}),
    ],
)
def test_arithmetic_in_each_type_and_byte_order(context, dtype, options):
    problem = Transpose((7, 40), (0, 1), np.dtype(dtype), **options)
    assert_transposes(context, problem, plan_transpose("steps", problem, context.device))


@pytest.mark.parametrize("seed", range(4))
def test_random_permutations_of_up_to_8_axes(context, seed):
    draw = random.Random(seed)
    for rank in range(3, 9):
        shape = tuple(draw.randint(1, round(3e4 ** (1 / rank)) + 2) for _ in range(rank))
        problem = Transpose(shape, tuple(draw.sample(range(rank), rank)), np.dtype("u4"))
        for plan in filter(
            None, (plan_transpose(name, problem, context.device) for name in TRANSPOSE_SOLVERS)
        ):
            assert_transposes(context, problem, plan)


@both_forms
def test_random_matrices_with_margins(context, form):
    draw = random.Random(1)
    for _ in range(60):
        problem = Transpose(
            (draw.choice([1, 1, 9]), draw.randint(2, 300), draw.randint(2, 300)), (0, 2, 1), np.dtype("u4")
        )
        plan = plan_transpose("any", problem, replace(context.device, type=form), draw.choice([0, 0.02, 0.1]))
        assert_transposes(context, problem, plan)


@pytest.mark.parametrize("dtype", ["u1", "V6", "u8"])
def test_vectors_copy_rows_that_start_and_end_anywhere_in_a_sector(context, dtype):
    device, draw = replace(context.device, type="gpu", local_bytes=2**15), random.Random(dtype)
    for _ in range(60):
        shape = (2, *(draw.choice([3, 64, draw.randint(2, 500)]) for _ in range(2)))
        problem = Transpose(shape, draw.choice([(0, 2, 1), (2, 1, 0)]), np.dtype(dtype))
        assert_transposes(context, problem, plan_transpose("copy", problem, device))


def by_bands(context, problem, scratch, **limits):
    """Its plan, whatever other method may be cheaper for so small an array."""
    device = replace(
        context.device, type="gpu", local_bytes=2**15, features=("mma",), compute_units=1, **limits
    )
    array = Array(problem, replace(device, memory_bytes=int(problem.nbytes * (1 + scratch))))
    (step,) = problem.steps
    method = methods.by_bands(array, step, methods.aligned_slabs(step)[0])
    return Plan(method.launches, specialised=False)


@pytest.mark.parametrize("dtype", ["u1", "V6"])
@pytest.mark.parametrize("axes", ["tall", "wide"])
def test_bands_of_random_matrices_with_and_without_a_lag(context, axes, dtype):
    draw, lags = random.Random(dtype), set()
    for _ in range(30):
        sides = [draw.choice([2048, draw.randint(1500, 3000)]), draw.choice([3, 64, draw.randint(200, 600)])]
        shape = (draw.choice([1, 3]), *sorted(sides, reverse=axes == "tall"))
        problem = Transpose(shape, (0, 2, 1), np.dtype(dtype))
        plan = by_bands(context, problem, draw.choice([0.2, 0.6]))
        lags.add(plan.launches[0].extents["LAG"])
        assert_transposes(context, problem, plan)
    assert lags == {0, 1}


def test_bands_span_buffers_with_64_bit_offsets_and_apply_the_arithmetic_once(context):
    problem = Transpose((301, 211), (1, 0), np.dtype("c8"), conjugate=True, scale=2 - 3j)
    plan = by_bands(context, problem, 0.2, max_buffer_bytes=problem.nbytes // 3)
    launches = tuple(replace(each, defines={**each.defines, "INDEX": "long"}) for each in plan.launches)
    assert_transposes(context, problem, replace(plan, launches=launches))


@pytest.mark.parametrize("shape", [(2003, 301), (301, 2003)])
def test_a_pass_by_bands_leaves_its_counters_ready_for_the_next(context, shape):
    problem, array = matrix(*shape, "u1"), noise(shape, "u1")
    executor = Executor(context, by_bands(context, problem, 0.2))
    for _ in range(2):
        executor.upload("input", array)
        executor.run()
    executor.download("input", result := np.empty(shape[::-1], "u1"))
    assert_same_bits(result, array.T)


def test_no_tile_waits_for_more_tiles_than_the_device_runs_at_once():
    draw, seen = random.Random(0), 0
    for _ in range(60):
        units = draw.choice([4, 20, 132])
        problem = matrix(draw.randint(1000, 9000), draw.randint(1000, 9000), draw.choice(["u1", "u4"]))
        plan = TRANSPOSE_SOLVERS["any"].plan(problem, replace(H100, compute_units=units), USUAL_SIZES)
        for launch in (each for each in plan.launches if each.kernel == "sweep_bands"):
            seen += not launch.extents["LAG"]
            assert launch.extents["LAG"] or launch.extents["BAND_TILES"] <= units
    assert seen


def test_tiles_that_overhang_a_square_to_fill_cache_lines(context):
    problem = matrix(2056, 4 * 2056)
    plan = plan_transpose("factor", problem, replace(context.device, type="gpu"))
    assert any(launch.extents.get("GRAIN") == 32 for launch in plan.launches)
    assert_transposes(context, problem, plan)


def test_the_steps_of_every_order_of_five_axes_make_that_order():
    array = np.arange(2 * 3 * 4 * 5 * 6, dtype="u2").reshape(2, 3, 4, 5, 6)
    for axes in permutations(range(5)):
        data, steps = array, Transpose(array.shape, axes, array.dtype).steps
        for batch, rows, cols, item_bytes in steps:
            data = data.reshape(batch, rows, cols, item_bytes // 2).swapaxes(1, 2)
        assert len(steps) < 5
        assert data.tobytes() == array.transpose(axes).tobytes()


@pytest.mark.parametrize("name", RECORDED)
def test_any_shape_has_an_in_place_plan_within_the_devices_limits_and_the_scratch_bound(name):
    device, draw = recorded_device(name), random.Random(name)
    in_place = selector.constraint("inplace", kind=Transpose)
    for _ in range(40):
        dtype, rank = np.dtype(draw.choice(["u1", "f4", "c16", "V3", "V1000"])), draw.randint(2, 5)
        items, shares = 0.7 * device.memory_bytes / dtype.itemsize, [draw.random() for _ in range(rank)]
        items **= draw.choice([0.7, 1])
        shape = tuple(int(items ** (share / sum(shares))) for share in shares)
        problem = Transpose(shape, tuple(draw.sample(range(rank), rank)), dtype)
        ranking = selector.rank(problem, device)

        assert selector.choose(ranking, in_place).solver.algo == "inplace"
        for plan in (each.plan for each in ranking.candidates):
            counters = sum(buffer.nbytes for buffer in plan.buffers if buffer.role == "counters")
            assert plan.workspace_bytes + counters <= max(0.02 * problem.nbytes, 2**20)
            assert sum(buffer.nbytes for buffer in plan.buffers) <= device.memory_bytes
            assert all(buffer.nbytes <= device.max_buffer_bytes for buffer in plan.buffers)
            assert all(launch.local_bytes <= device.local_bytes for launch in plan.launches)
            assert all(0 < launch.group_size <= device.max_group_size for launch in plan.launches)


@pytest.mark.parametrize(
    ("shape", "solver"),
    [((9000, 9000), "square"), ((12288, 8192), "factor"), ((9001, 14003), "any"), ((7, 9000011), "skinny")],
)
def test_each_kind_of_shape_gets_its_solver_and_auto_copies_while_there_is_room(shape, solver):
    problem = matrix(*shape)
    device = replace(H100, features=()) if solver == "skinny" else H100  # or bands would be quicker
    tight = replace(device, memory_bytes=int(1.5 * problem.nbytes))
    assert [selector.rank(problem, each).candidates[0].solver.name for each in (device, tight)] == [
        "transpose-copy",
        f"transpose-{solver}",
    ]
