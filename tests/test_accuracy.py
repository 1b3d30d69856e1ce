"""The accuracy table, on the longest sums and the most uneven data that it covers."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    CONV_SOLVERS,
    error,
    expected,
    is_for_tensor_cores,
    layer,
    operands,
    plans,
    recorded_device,
    run_guarded,
    solver_named,
    suited_to,
    whole_plans,
)

from clconv import selector
from clconv.ops.winograd.accuracy import LEAST_GAIN, gains
from clconv.ops.winograd.matrices import PAIRED_POINTS, transforms
from clconv.problem import Axis

by_solver = pytest.mark.parametrize("solver", CONV_SOLVERS, ids=lambda solver: solver.name)


def one_channel_dominates(arrays):
    arrays["input"][:, 0] *= 1e6


def images_and_filters_differ(arrays):
    arrays["input"][0] *= 1e6
    arrays["weights"][::2] *= 1e-6


def as_drawn(arrays):
    pass


def worst_channel_errors(context, problem, plan):
    plan = replace(plan, specialised=False)  # which has the same bits, and shares its programs
    for skew in (as_drawn, one_channel_dominates, images_and_filters_differ):
        arrays = operands(problem)
        skew(arrays)
        truth = expected(problem, arrays).reshape(problem.batch * problem.filters, -1)
        difference = run_guarded(context, problem, plan, arrays).reshape(truth.shape) - truth
        yield (np.linalg.norm(difference, axis=1) / np.linalg.norm(truth, axis=1)).max()


def test_each_channel_of_a_5000_term_sum_is_within_the_float32_bound_with_every_solver(context, device):
    """The FFT, which must be asked for, has its bound for the whole output only."""
    problem = layer(2, 555, 32, (16, 16), 3, pad=1)
    candidates = [each for each in selector.rank(problem, device).candidates if each.solver in CONV_SOLVERS]
    assert len(candidates) >= 7
    for candidate in candidates:
        assert max(worst_channel_errors(context, problem, candidate.plan)) <= 3e-6, candidate.solver.name


@pytest.mark.parametrize(
    ("problem", "bound"),
    [
        (layer(2, 555, 32, (16, 16), 3, pad=1), 3e-6),
        (layer(2, 24, 32, (28, 28), 3, pad=1), 3e-6),
        (layer(2, 200, 32, (16, 16), 5, pad=2), 1e-5),
        (layer(2, 185, 16, (6, 7, 8), 3, pad=1), 1e-5),
        (layer(2, 555, 32, (256,), 9, pad=4), 1e-5),
        (layer(2, 96, 64, (300,), 3, pad=1), 3e-6),
        # Taps that only ever meet padding add to the error, but not to the result.
        (layer(2, 64, 64, (2, 130), 3, dilation=2, pad=2), 3e-6),
    ],
    ids=lambda value: getattr(value, "key", ""),
)
@pytest.mark.parametrize("name", ["winograd-staged", "winograd-mma", "winograd-wgmma", "winograd-vector"])
def test_each_channel_is_within_the_bound_with_every_winograd_tile_on_offer(
    context, device, name, problem, bound
):
    if name.endswith("mma") and name.removeprefix("winograd-") not in context.device.features:
        pytest.skip("the twins are slow, and do not truncate as tensor cores do")
    solver = solver_named(name)
    one_per_tile = {
        config.split(" ")[0]: plan for config, plan in whole_plans(solver, problem, device).items()
    }
    assert one_per_tile
    for tile, plan in one_per_tile.items():
        assert max(worst_channel_errors(context, problem, plan)) <= bound, tile


@pytest.mark.parametrize(
    "solver", [each for each in CONV_SOLVERS if not is_for_tensor_cores(each)], ids=lambda each: each.name
)
def test_float64_is_within_its_bound(context, device, solver):
    problem = layer(1, 8 if solver.name == "direct-depthwise" else 555, 4, (9, 9), 3, precision="fp64")
    arrays = operands(problem := suited_to(solver, problem))
    *_, plan = plans(solver, problem, device).values()
    assert error(run_guarded(context, problem, plan, arrays), expected(problem, arrays)) <= 1e-13


@by_solver
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_a_non_finite_input_reaches_only_the_windows_that_hold_it(context, device, solver, value):
    problem = suited_to(solver, layer(2, 4, 6, (12, 13), 3, pad=1, groups=2, bias=True, relu=True))
    arrays = operands(problem, integers=problem.precision == "tf32")
    arrays["input"][(1, 5, 6, 2) if problem.channels_last else (1, 2, 5, 6)] = value
    *_, plan = plans(solver, problem, device).values()

    result = run_guarded(context, problem, replace(plan, specialised=False), arrays)

    np.testing.assert_allclose(result, expected(problem, arrays), atol=1e-4, equal_nan=True)


def test_an_inf_just_past_a_kernel_that_is_summed_in_uneven_steps_is_not_read(context):
    problem = layer(1, 1, 8, (40, 40), (23, 1))
    arrays = operands(problem)
    arrays["input"][0, 0, 23] = np.inf
    plan = next(
        iter(plans(CONV_SOLVERS[0], problem, replace(recorded_device("h100"), local_bytes=4096)).values())
    )
    assert 23 % plan.launches[0].defines["STEP_TAPS_H"]

    assert np.isfinite(run_guarded(context, problem, plan, arrays)[:, :, 0]).all()


@by_solver
def test_values_that_overflow_only_inside_a_transform_give_finite_outputs(context, device, solver):
    problem = suited_to(solver, layer(1, 1, 2, (8, 8), 3))
    arrays = operands(problem)
    arrays["input"] = np.sign(arrays["input"]) * np.float32(3e38)
    arrays["weights"] *= 1e-3
    *_, plan = plans(solver, problem, device).values()
    result = run_guarded(context, problem, replace(plan, specialised=False), arrays)
    assert error(result, expected(problem, arrays)) <= problem.error_bound


def test_a_split_sum_gives_the_same_bits_every_time(context):
    problem = layer(1, 400, 8, (4, 4), 3)
    solver = solver_named("convgemm-implicit")
    *_, plan = plans(solver, problem, recorded_device("h100")).values()
    assert len(plan.launches) == 2
    assert len({run_guarded(context, problem, plan, operands(problem)).tobytes() for _ in range(3)}) == 1


@pytest.mark.parametrize("points", PAIRED_POINTS)
def test_the_winograd_matrices_are_right_to_float64_for_every_kernel_length(points):
    for taps in range(1, points + 1):
        made = transforms(points - taps + 1, taps)
        b, g, a = (np.array(matrix) for matrix in (made.input, made.weights, made.output))
        window = [7**i % 31 for i in range(points)]
        kernel = [5**i % 17 for i in range(taps)]
        plain = [sum(kernel[t] * window[i + t] for t in range(taps)) for i in range(points - taps + 1)]
        magnitude = abs(a) @ ((abs(g) @ kernel) * (abs(b) @ window))
        assert (abs(a @ ((g @ kernel) * (b @ window)) - plain) <= 1e-15 * magnitude).all()


@pytest.mark.parametrize("taps", range(2, max(PAIRED_POINTS)))
def test_the_table_of_gains_is_what_the_matrices_give(taps):
    widths = range(taps + 1, max(PAIRED_POINTS) + 1)
    computed = [gains(width - taps + 1, Axis(width, taps))[0] for width in widths]
    assert LEAST_GAIN[taps] == pytest.approx([gain + 0.0005 for gain in computed], abs=0.0005)
