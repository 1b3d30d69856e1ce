"""Every solver in the registry, with every configuration that it offers, on shapes with ragged edges."""

from dataclasses import replace

import pytest
from support import (
    CONV_SOLVERS,
    assert_right,
    laid_out_for,
    layer,
    plans,
    recorded_device,
    solver_named,
    suited_to,
    whole_plans,
)

from clconv.ops.relayout import Relayout

# Each configuration runs on these. Between them they pass every tile size, and fill none exactly.
EVERY_CONFIG = {
    "ragged": layer(2, 19, 131, (9, 11), 3, pad=1, bias=True),
    "small groups": layer(3, 6, 48, (17, 12), 3, pad=1, groups=3, relu=True),
}
# One configuration runs on each of these, in turn. Programs are shared where the defines allow it.
EDGES = {
    "ones": layer(1, 1, 1, (1, 1), 1),
    "one output": layer(1, 3, 2, (1, 1), 3, pad=1),
    "one row": layer(1, 3, 2, (1, 260), 3, pad=1),
    "primes": layer(3, 7, 5, (13, 17), 3),
    "one less than a tile": layer(1, 15, 63, (7, 9), 3, pad=1),
    "whole tiles": layer(2, 16, 64, (8, 8), 3, pad=1),
    "one more than a tile": layer(1, 17, 65, (5, 13), 3, pad=1),
    "pointwise in vectors": layer(3, 20, 9, (6, 6), 1, bias=True),
    "pointwise with a stride": layer(2, 5, 9, (7, 7), 1, stride=2),
    "padding wider than the kernel": layer(2, 3, 4, (4, 5), 3, pad=5, bias=True),
    "kernel as large as the padded input": layer(2, 2, 3, (3, 4), (5, 6), pad=1),
    "stride above the kernel": layer(2, 3, 4, (17, 19), 2, stride=(3, 5)),
    "all different on each axis": layer(
        2, 3, 5, (7, 9, 14), (2, 3, 4), stride=(1, 2, 3), dilation=(3, 1, 2), pad=((0, 1), (2, 0), (1, 3))
    ),
    "dilated": layer(2, 4, 6, (11, 14), 3, dilation=(2, 3), pad=((2, 1), (0, 3))),
    "depthwise with a multiplier": layer(2, 5, 10, (9, 8), 3, pad=1, groups=5, bias=True, relu=True),
    "five filters in a vector of eight": layer(1, 2, 10, (6, 7), 3, groups=2),
    "groups of three": layer(1, 12, 8, (6, 7), 3, groups=4),
    "1-D": layer(2, 5, 6, (131,), 7, pad=3),
    "3-D": layer(1, 3, 4, (5, 6, 7), 3, pad=1),
    "5 x 5": layer(1, 6, 7, (11, 10), 5, pad=2),
    "1 x 7": layer(1, 4, 4, (5, 15), (1, 7), pad=(0, 3)),
    "long kernel": layer(1, 1, 1, (40, 45), (31, 37), pad=2),
    "wide dilation": layer(1, 2, 2, (700, 650), 3, dilation=(340, 320)),
    "long sum": layer(1, 301, 3, (4, 4), 3, bias=True, relu=True),
    "nhwc": layer(2, 6, 8, (6, 8), 3, pad=1, groups=2, layout="nhwc", weight_layout="hwio"),
    "depthwise in nhwc": layer(2, 11, 11, (23, 22), 3, pad=1, groups=11, layout="nhwc", precision="fp16"),
    "chwn": layer(4, 3, 5, (6, 8), 3, pad=1, layout="chwn", weight_layout="ihwo"),
    "width before height": layer(1, 1, 1, (8, 12), 3, layout="wh", weight_layout="wh"),
    "float64": layer(2, 5, 7, (9, 8), 3, pad=1, bias=True, precision="fp64"),
    "float16": layer(2, 6, 10, (9, 8), 3, pad=1, groups=2, bias=True, precision="fp16"),
}


def accepted(shapes):
    device = recorded_device("h100")
    return [
        pytest.param(solver, laid_out_for(solver, problem), turn, id=f"{solver.name}, {name}")
        for solver in CONV_SOLVERS
        for turn, (name, problem) in enumerate(shapes.items())
        if plans(solver, laid_out_for(solver, problem), device)
        # The twins would pad each of many tiny matrices to 64 x 64. winograd-mma has the same transforms.
        and not (solver.name == "winograd-wgmma" and problem.groups > 2)
    ]


@pytest.mark.parametrize(("solver", "problem", "turn"), accepted(EVERY_CONFIG))
def test_every_configuration_is_right(context, device, solver, problem, turn):
    offered = plans(solver, problem, device)
    assert offered
    met = set()
    for config, plan in offered.items():
        # Winograd's transforms and its GEMM do not know each other, so a CPU takes each of them only once.
        parts = {*config.split(", ", 1)} if solver.algo == "winograd" else {config}
        if device.type == "cpu" and parts <= met:
            continue
        met |= parts
        assert_right(context, solver, problem, replace(plan, specialised=False), config)


@pytest.mark.parametrize(("solver", "problem", "turn"), accepted(EDGES))
def test_every_edge_shape_is_right(context, device, solver, problem, turn):
    offered = list(whole_plans(solver, problem, device).items())
    # PoCL takes ten seconds for some programs. There, the shapes share the smallest, and few get their own.
    config, plan = min(offered) if device.is_pocl else offered[turn % len(offered)]
    if not device.is_pocl or turn % 6 == 2:
        assert_right(
            context, solver, problem, replace(plan.without_general(), specialised=turn % 3 == 2), config
        )
    assert_right(context, solver, problem, replace(plan, specialised=False), f"{config}, in its general form")


@pytest.mark.parametrize("solver", CONV_SOLVERS, ids=lambda solver: solver.name)
def test_64_bit_offsets_give_the_same_answer(context, device, solver):
    problem = suited_to(solver, layer(2, 4, 6, (7, 8), 3, pad=1, bias=True))
    *_, plan = plans(solver, problem, device).values()
    launches = tuple(replace(each, defines={**each.defines, "INDEX": "long"}) for each in plan.launches)
    assert_right(context, solver, problem, replace(plan, launches=launches, specialised=False))


@pytest.mark.parametrize("name", ["convgemm-explicit", "winograd-staged", "winograd-mma"])
def test_a_workspace_in_slabs_leaves_no_seams(context, device, name):
    solver = solver_named(name)
    problem = layer(6, 6, 4, (23, 21), 3, pad=1, groups=2, bias=True)
    *_, plan = plans(solver, problem, replace(device, memory_bytes=problem.least_bytes + 60_000)).values()

    assert plan.workspace_bytes <= 60_000
    assert len(plan.launches) > 8
    assert_right(context, solver, problem, plan)


def test_the_plan_for_a_device_with_one_lane_and_little_local_memory_is_right(context):
    problem = layer(1, 3, 9, (12, 13), (7, 9), stride=(2, 1), pad=2)
    for config, plan in list(plans(CONV_SOLVERS[0], problem, recorded_device("least")).items())[::2]:
        assert_right(context, CONV_SOLVERS[0], problem, plan, config)


@pytest.mark.parametrize("layout", ["nhwc", "chwn", "nwh"])
def test_a_plan_between_two_transposes_gives_the_same_answer(context, layout):
    problem = layer(3, 5 if "c" in layout else 1, 6, (9, 11), 3, bias=True, layout=layout)
    relayout = Relayout.of(problem, context.device)
    *_, plan = plans(CONV_SOLVERS[0], relayout.problem, relayout.device).values()
    assert_right(context, CONV_SOLVERS[0], problem, replace(relayout.around(plan), specialised=False))
