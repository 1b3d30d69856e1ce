"""Every solver of the weights' and the bias's gradients."""

from dataclasses import replace

import numpy as np
import pytest
from gradients import GRADIENT_SOLVERS, assert_sums, drawn, summed
from support import (
    error,
    is_for_tensor_cores,
    layer,
    plans,
    recorded_device,
    run_guarded,
    transposed_layer,
    whole_plans,
)
from test_contract import EDGES

from clconv import selector
from clconv.ops import SOLVERS
from clconv.problem import BiasGradient, WeightGradient
from clconv.reference.gradient import Summed

by_solver = pytest.mark.parametrize("solver", GRADIENT_SOLVERS.values(), ids=GRADIENT_SOLVERS)
# Winograd's transforms are the same around each inner solver.
DISTINCT = {
    name: each
    for name, each in GRADIENT_SOLVERS.items()
    if not name.startswith("winograd") or "vector" in name
}
LAYERS = EDGES | {
    "many images": layer(70, 3, 2, (13, 11), 2),
    "one long row": layer(1, 1, 1, (20_000,), 5, pad=2, layout="w", weight_layout="w"),
    "quads in nhwc": layer(2, 8, 12, (6, 7), 3, stride=2, pad=1, layout="nhwc", weight_layout="ohwi"),
    "two slices": layer(2, 40, 70, (20, 20), 1, stride=2, layout="nhwc"),
    "cropped": transposed_layer(2, 3, 4, (5, 6), 2, dilation=3, pad=((2, -2), (0, 1))),
}


def first_plan(solver, problem, device):
    return replace(next(iter(whole_plans(solver, problem, device).values())), specialised=False)


@by_solver
def test_every_configuration_is_right(context, device, solver):
    problem = WeightGradient.of(layer(3, 19, 70, (13, 15), 3, pad=1))
    offered = plans(solver, problem, device)
    assert offered
    if solver.algo == "winograd":  # whose inner solver has had its own turn
        offered = {config.split(", ")[0]: plan for config, plan in offered.items()}
    for config, plan in offered.items():
        assert_sums(context, solver, problem, plan, note=config)


@pytest.mark.parametrize("solver", DISTINCT.values(), ids=DISTINCT)
@pytest.mark.parametrize(("turn", "name"), list(enumerate(LAYERS)), ids=LAYERS)
def test_every_edge_shape_is_right_or_declined(context, device, solver, turn, name):
    problem = WeightGradient.of(LAYERS[name])
    offered = list(whole_plans(solver, problem, device).items())
    if not offered:
        is_beyond_tensor_cores = is_for_tensor_cores(solver) and name in ("float64", "width before height")
        taps = [axis.taps for axis in problem.layer.axes]
        has_no_tile = not 1 < max(taps) <= 5 or any(axis.stride > 1 for axis in problem.layer.axes)
        assert is_beyond_tensor_cores or (solver.algo == "winograd" and has_no_tile)
        return
    config, plan = offered[turn % len(offered)]
    assert_sums(context, solver, problem, plan, specialised=turn % 8 == 1, note=config)


@pytest.mark.parametrize("solver", SOLVERS[BiasGradient], ids=lambda solver: solver.name)
@pytest.mark.parametrize("name", ["ones", "many images", "3-D", "two slices", "chwn", "depthwise in nhwc"])
def test_a_bias_gets_the_sum_of_its_channel(context, device, solver, name):
    problem = BiasGradient.of(LAYERS[name])
    assert_sums(context, solver, problem, first_plan(solver, problem, device))


@by_solver
def test_64_bit_offsets_give_the_same_answer(context, device, solver):
    plan = first_plan(solver, problem := WeightGradient.of(LAYERS["primes"]), device)
    launches = tuple(replace(each, defines={**each.defines, "INDEX": "long"}) for each in plan.launches)
    assert_sums(context, solver, problem, replace(plan, launches=launches))


@by_solver
@pytest.mark.parametrize("data", ["noise", "positive", "constant"])
def test_a_very_long_sum_of_tiny_gradients_is_within_the_float32_bound(context, device, solver, data):
    """On a CPU, the twins of tensor cores and the tiles for a GPU are slow, so they get a shorter one."""
    is_slow = context.device.type == "cpu" and (
        is_for_tensor_cores(solver) or solver.name == "winograd-staged"
    )
    taps = 3 if solver.algo == "winograd" else 8
    problem = WeightGradient.of(layer(10, 1, 2, (2_000 if is_slow else 1_000_007,), taps))
    reshape = {"noise": lambda x: x, "positive": abs, "constant": lambda x: np.full_like(x, 0.1)}[data]
    arrays = {name: reshape(array) for name, array in drawn(problem).items()}
    arrays["grad"] *= np.float32(1e-12)
    result = run_guarded(context, problem, first_plan(solver, problem, device), arrays)
    assert error(result, summed(problem, arrays)) <= 3e-6


@by_solver
@pytest.mark.parametrize("name", ["input", "grad"])
def test_an_inf_reaches_only_the_weights_whose_sums_hold_it(context, device, solver, name):
    arrays = drawn(problem := WeightGradient.of(layer(3, 7, 5, (13, 17), 3)))
    arrays[name][1, 2, -1, -1] = np.inf
    result = run_guarded(context, problem, first_plan(solver, problem, device), arrays)
    np.testing.assert_allclose(result, summed(problem, arrays), atol=3e-4)


@by_solver
def test_a_partial_sum_of_halves_stays_in_float32(context, device, solver):
    problem = replace(WeightGradient.of(LAYERS["float16"]), is_partial=True)
    arrays = {name: np.full(shape, 200, "f2") for name, shape in problem.operand_shapes.items()}
    result = run_guarded(context, problem, first_plan(solver, problem, device), arrays)
    np.testing.assert_allclose(result, summed(problem, arrays), rtol=3e-6)


@pytest.mark.parametrize("kind", [WeightGradient, BiasGradient])
@pytest.mark.parametrize("name", ["all different on each axis", "nhwc", "cropped", "wide dilation"])
def test_the_reference_accepts_the_right_answer_and_no_other(kind, name):
    arrays = drawn(problem := kind.of(LAYERS[name]))
    reference, truth = Summed(problem, arrays), summed(problem, arrays)
    assert reference.judge(truth, 1e-13).fault is None
    assert reference.judge(1.01 * truth, 3e-6).fault


@pytest.mark.parametrize("name", ["h100", "amd", "apple", "intel", "mali", "zen"])
def test_each_kind_of_layer_gets_its_kind_of_solver(name):
    def algo(*shapes, **options):
        problem = WeightGradient.of(layer(*shapes, **options))
        return selector.rank(problem, recorded_device(name)).candidates[0].solver.algo

    assert algo(8, 128, 128, (28, 28), 3, pad=1) in ("convgemm", "winograd")
    assert algo(8, 512, 512, (28, 28), 3, pad=1) == "winograd"
    assert algo(8, 128, 128, (28, 28), 3, stride=2) == "convgemm"
    assert name != "zen" or algo(2, 64, 64, (44, 44), 3, pad=1, groups=8) == "convgemm"
    assert algo(8, 96, 96, (56, 56), 3, pad=1, groups=96) == "direct"
    assert algo(1, 1, 1, (2000, 2000), 15) == "direct"
