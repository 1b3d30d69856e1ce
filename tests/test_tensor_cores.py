"""What is particular to the kernels for tensor cores. Without such cores, their portable twins run."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    assert_right,
    error,
    expected,
    layer,
    operands,
    plans,
    recorded_device,
    run_guarded,
    solver_named,
    whole_plans,
)

from clconv import selector
from clconv.errors import DriverError
from clconv.ops.convgemm.mma import Schedule
from clconv.ops.gemm.mma.arithmetic import ARITHMETIC
from clconv.ops.gemm.wgmma.tilings import TILINGS
from clconv.plan import Buffer
from clconv.runtime import probes
from clconv.runtime.programs import unlocked

H100 = recorded_device("h100")
CONVGEMM, WINOGRAD = solver_named("convgemm-mma"), solver_named("winograd-mma")
WARPGROUPS, PATCHES = solver_named("convgemm-wgmma"), solver_named("convgemm-patches")
BOXES, THIN = solver_named("convgemm-boxes"), solver_named("convgemm-thin")
by_solver = pytest.mark.parametrize(
    "solver",
    [CONVGEMM, WINOGRAD, WARPGROUPS, THIN, solver_named("winograd-wgmma")],
    ids=lambda solver: solver.name,
)


def scaled(input=1.0, weights=1.0):
    """Factors for the images or filters, and for the channels, as arrays that broadcast."""
    return {"input": np.array(input), "weights": np.array(weights)}


CHANNELS = np.resize([1.0, 1.0, 1e6, 1.0, 1.0], 40)[:, None, None]
EXTREME = np.resize([1e-15, 1.0, 1e15], 40)[:, None, None]
SKEWS = {
    "near 1e-30": scaled(1e-30),
    "near 1e-36": scaled(1e-36),
    "near 1e36": scaled(1e36, 0.1),
    "near 1e30": scaled(1e30),
    "tiny weights on huge inputs": scaled(1e30, 1e-30),
    "huge weights on tiny inputs": scaled(1e-30, 1e30),
    "images 1e50 apart": scaled(np.reshape([1e25, 1e-25], (2, 1, 1, 1))),
    "filters 1e50 apart": scaled(1, np.resize([1e25, 1e-25], (8, 1, 1, 1))),
    "weights that make up for channels 1e6 apart": scaled(CHANNELS, 1 / CHANNELS),
    "weights that make up for channels 1e30 apart": scaled(EXTREME, 1 / EXTREME),
    "the largest channels unused": scaled(EXTREME, EXTREME < 1),
}


def channel_errors(context, problem, plan, arrays):
    truth = expected(problem, arrays)
    difference = run_guarded(context, problem, replace(plan, specialised=False), arrays) - truth
    return np.linalg.norm(difference, axis=(2, 3)) / np.linalg.norm(truth, axis=(2, 3))


@by_solver
@pytest.mark.parametrize("skew", SKEWS)
@pytest.mark.parametrize("after_relu", [False, True])
def test_splitting_keeps_each_channel_within_the_float32_bound(context, device, solver, skew, after_relu):
    problem = layer(2, 40, 8, (16, 16), 3, pad=1)
    arrays = {name: (array * SKEWS[skew][name]).astype("f4") for name, array in operands(problem).items()}
    if after_relu:
        arrays["input"] = np.maximum(arrays["input"], 0)
    plan = next(iter(plans(solver, problem, device).values()))
    assert channel_errors(context, problem, plan, arrays).max() <= 3e-6


@by_solver
def test_one_huge_value_leaves_distant_outputs_accurate(context, device, solver):
    problem = layer(1, 40, 8, (24, 16), 3, pad=1)
    arrays = operands(problem)
    arrays["input"][0, 3, 0, 0] = 1e36
    plan = replace(next(iter(plans(solver, problem, device).values())), specialised=False)

    result, truth = run_guarded(context, problem, plan, arrays), expected(problem, arrays)

    assert error(result[:, :, 12:], truth[:, :, 12:]) <= 3e-6
    assert error(result, truth) <= 3e-6


@by_solver
def test_zero_inputs_and_zero_filters_give_the_bias(context, device, solver):
    problem = layer(2, 40, 8, (16, 16), 3, pad=1, bias=True)
    arrays = operands(problem)
    arrays["input"][0] = arrays["weights"][0] = 0
    plan = replace(next(iter(plans(solver, problem, device).values())), specialised=False)

    result = run_guarded(context, problem, plan, arrays)

    assert (result[0] == arrays["bias"][:, None, None]).all()
    assert (result[1, 0] == arrays["bias"][0]).all()


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
def test_a_long_sum_in_parts_keeps_its_bound_and_contains_an_inf(context, device, precision):
    problem = layer(1, 552, 16, (6, 6), 3, precision=precision)
    arrays = operands(problem)
    arrays["input"][0, 300, 0, 0] = np.inf
    config, plan = next(
        each
        for each in plans(CONVGEMM, problem, replace(device, compute_units=99)).items()
        if "parts" in each[0]
    )
    truth = expected(problem, arrays)

    result = run_guarded(context, problem, plan, arrays)

    np.testing.assert_array_equal(result[..., 0, 0], truth[..., 0, 0], config)
    assert error(result[..., 1:], truth[..., 1:]) <= problem.error_bound


@pytest.mark.parametrize("solver", [CONVGEMM, WARPGROUPS], ids=lambda solver: solver.name)
@pytest.mark.parametrize("precision", ["tf32", "fp16"])
@pytest.mark.parametrize(
    "options",
    [
        {"channels": 24, "size": (4, 8), "taps": 1},
        {"channels": 70, "size": (5, 6), "taps": 1},
        {"channels": 3, "size": (9, 7), "taps": 5, "stride": 2, "pad": 2},
        {"channels": 1, "size": (70,), "taps": 37, "pad": 18},
        {
            "channels": 16,
            "size": (5, 6),
            "taps": 3,
            "pad": 1,
            "groups": 2,
            "layout": "nhwc",
            "weight_layout": "ohwi",
        },
        {"channels": 12, "size": (5, 6), "taps": 3, "layout": "hwnc", "weight_layout": "hwio"},
    ],
    ids=lambda options: ",".join(map(str, options.values())),
)
def test_each_way_of_copying_is_right_in_the_lower_precisions(context, device, solver, precision, options):
    problem = layer(2, filters=20, bias=True, precision=precision, **options)
    offered = plans(solver, problem, device)
    for config, plan in {
        "channels last" in config: (config, plan) for config, plan in offered.items()
    }.values():
        assert_right(context, solver, problem, replace(plan, specialised=False), config)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
def test_channels_last_tensors_are_read_where_they_lie(precision):
    problem = layer(
        16, 48, 96, (40, 40), 3, stride=2, layout="nhwc", weight_layout="ohwi", precision=precision
    )
    plan = selector.rank(problem, H100).candidates[0].plan
    assert [launch.stage for launch in plan.launches if not launch.once] == ["gemm"]


def test_without_tensor_cores_tf32_is_fp32():
    problem, device = layer(8, 96, 96, (40, 40), 3, pad=1), recorded_device("amd")
    exact, rounded = (selector.rank(each, device) for each in (problem, replace(problem, precision="tf32")))

    assert [each.plan for each in rounded.candidates] == [each.plan for each in exact.candidates]
    assert "tensor cores" in dict(rounded.refusals)["convgemm-mma"]


@pytest.mark.parametrize("name", ["mma", "wgmma"])
def test_the_probe_passes_with_working_primitives_and_fails_where_they_do_not_build(
    context, device, monkeypatch, name
):
    if name not in device.features:
        pytest.skip("this GPU has no such instruction")
    found = probes.matrix_instructions(context, name, 2**14, turns=1)
    assert [(each.name, each.type) for each in found] == [(name, each) for each in ("fp16", "bf16", "tf32")]

    def refuse(*_):
        raise DriverError("OpenCL failed while building a kernel.", "")

    monkeypatch.setattr(context, "kernel", refuse)
    assert probes.matrix_instructions(context, name, 2**14) == []


def test_a_wrong_answer_fails_the_probe(context, monkeypatch):
    monkeypatch.setattr(probes, "answer", lambda *_, **__: np.ones(3 + probes.WARPGROUP, "f4"))
    assert probes.matrix_instructions(context, "wgmma", 2**14) == []


def test_marked_instructions_are_unlocked_only_for_the_chip_that_has_them():
    ptx = b".target sm_90, texmode_independent\n.reqntid 384\n//sm_90a wgmma.fence;"
    assert (
        unlocked(ptx) == b".target sm_90a, texmode_independent\n.minnctapersm 1\n.reqntid 384\nwgmma.fence;"
    )
    assert unlocked(b".target sm_86") == b".target sm_86"


def test_without_warpgroups_the_warps_serve():
    device = replace(H100, features=("fp64", "mma"), matrix_instructions=H100.matrix_instructions[:3])
    problem = layer(16, 256, 256, (40, 40), 3, pad=1, precision="fp16")
    assert selector.rank(problem, device).candidates[0].solver.name == "convgemm-mma"


def test_tensor_cores_that_are_no_faster_in_tf32_leave_float32_to_the_plain_units():
    """A GeForce card has these rates."""
    slow = tuple(replace(each, rate=each.rate // 4) for each in H100.matrix_instructions[:3])
    geforce = replace(
        H100, name="NVIDIA GeForce RTX 4090", features=("fp64", "mma"), matrix_instructions=slow
    )
    problem = layer(32, 512, 256, (28, 28), 1)
    assert selector.rank(problem, geforce).candidates[0].solver.name == "convgemm-implicit"
    assert selector.rank(replace(problem, precision="fp16"), geforce).candidates[0].solver is CONVGEMM


@pytest.mark.parametrize(
    ("precision", "tiling"),
    [(name, each) for name in ("fp16", "tf32") for each in TILINGS[ARITHMETIC[name]]],
    ids=str,
)
def test_a_work_group_takes_several_tiles_in_each_tiling_of_warpgroups(context, device, precision, tiling):
    problem = layer(
        1, 40, tiling.rows + 4, (2 * tiling.cols + 9,), 2, layout="nwc", bias=True, precision=precision
    )
    plan = WARPGROUPS.plan(problem, replace(device, compute_units=1), Schedule(tiling, channels_last=True))
    assert plan.launches[-1].groups < 6
    assert_right(context, WARPGROUPS, problem, plan)


@pytest.mark.parametrize(
    "problem",
    [
        layer(3, 128, 70, (10, 12), 3, pad=(1, 2), dilation=(1, 2), precision="fp16", bias=True),
        layer(2, 72, 33, (5, 7), 3, pad=1, precision="bf16"),
        layer(2, 80, 80, (6, 8), 3, pad=1, groups=2, layout="nhwc", precision="tf32", bias=True),
        layer(1, 72, 20, (6, 8), 3, pad=1, groups=2),
        layer(2, 128, 8, (9, 11), (2, 3), pad=((0, 1), (2, 0)), groups=2, layout="nhwc", precision="fp16"),
        layer(2, 64, 130, (5, 7), (3, 1), pad=(1, 0), precision="tf32", residual=True),
        layer(1, 32, 20, (4, 5, 6), 3, pad=1, layout="ndhwc", weight_layout="odhwi"),
        layer(2, 32, 5, (302,), 9, pad=4, layout="cnw"),
    ],
    ids=lambda problem: problem.key,
)
def test_patches_serve_each_layout_and_kernel_in_both_forms(context, device, problem):
    offered = whole_plans(PATCHES, problem, replace(device, compute_units=1))
    for config, plan in {config.split()[-1]: (config, plan) for config, plan in offered.items()}.values():
        assert_right(context, PATCHES, problem, plan, config)
    assert_right(context, PATCHES, problem, replace(plan, specialised=False))


@pytest.mark.parametrize(
    "problem",
    [
        layer(2, 3, 20, (19, 22), 7, 2, pad=3, bias=True),
        layer(1, 3, 70, (19, 23), 7, 2, pad=3, precision="fp16", layout="nhwc"),
        layer(2, 40, 40, (9, 12), 3, pad=1, groups=5, precision="fp16", layout="nhwc"),
        layer(2, 40, 20, (9, 12), 3, pad=1, groups=5, precision="tf32", residual=True),
        layer(1, 6, 5, (5, 6, 7), 3, dilation=(1, 2, 1), precision="bf16"),
    ],
    ids=lambda problem: problem.key,
)
def test_thin_layers_are_right_in_each_tiling_and_in_the_general_form(context, device, problem):
    for config, plan in whole_plans(THIN, problem, device).items():
        assert_right(context, THIN, problem, plan, config)
    assert_right(context, THIN, problem, replace(plan, specialised=False))


@pytest.mark.parametrize("solver", [WINOGRAD, CONVGEMM, THIN], ids=lambda solver: solver.name)
@pytest.mark.parametrize(
    "problem",
    [
        layer(2, 40, 8, (16, 17), 3, pad=2, dilation=(1, 2)),
        layer(1, 40, 8, (5, 9, 8), 3, pad=1, layout="ndhwc"),
    ],
    ids=lambda problem: problem.key,
)
def test_scattered_nan_reach_just_their_windows(context, device, solver, problem):
    arrays = operands(problem)
    values = arrays["input"].reshape(-1)
    values[np.random.default_rng(0).integers(values.size, size=10)] = [np.nan] * 9 + [np.inf]
    plan = replace(next(iter(plans(solver, problem, device).values())), specialised=False)

    result = run_guarded(context, problem, plan, arrays)

    np.testing.assert_allclose(result, expected(problem, arrays), atol=2e-4)


def test_winograd_needs_no_plain_sum_for_nan(context, device):
    problem = layer(1, 40, 8, (16, 16), 3, pad=1)
    arrays = operands(problem)
    arrays["input"][0, 35, 7, 9] = np.nan
    plan = replace(next(iter(plans(WINOGRAD, problem, device).values())), specialised=False)
    # Only the plain sum reads the weights in the last launch.
    zeros = Buffer("zeros", arrays["weights"].nbytes, "operand")
    plan = replace(plan, launches=(*plan.launches[:-1], plan.launches[-1].rebound({"weights": zeros})))

    result = run_guarded(context, problem, plan, arrays | {"zeros": np.zeros_like(arrays["weights"])})

    np.testing.assert_allclose(result, expected(problem, arrays), atol=2e-4)


def last(*shapes, **options):
    space = "dhw"[-len(shapes[3]) :]
    return layer(*shapes, **{"layout": f"n{space}c", "weight_layout": f"o{space}i"} | options)


@pytest.mark.parametrize(
    "problem",
    [
        last(5, 72, 96, (11, 13), 3, 2, pad=1, precision="fp16", bias=True, residual=True),
        last(3, 36, 48, (9, 10), (2, 3), dilation=2, pad=(0, (3, 1)), precision="tf32", weight_layout="hwio"),
        last(2, 128, 48, (3, 4, 5), 2, stride=(1, 2, 3), groups=2, precision="bf16"),
        last(3, 40, 264, (9, 11), 1, precision="tf32", scale=True),
    ],
    ids=lambda problem: problem.key,
)
def test_boxes_serve_strides_padding_and_groups_in_both_forms(context, device, problem):
    if "tma" not in device.features:
        pytest.skip("this GPU has no such copy engine")
    offered = whole_plans(BOXES, problem, replace(device, compute_units=1))
    for config, plan in {
        "turned" in config: (config, plan) for config, plan in reversed(offered.items())
    }.values():
        assert_right(context, BOXES, problem, plan, config)
    assert_right(context, BOXES, problem, replace(plan, specialised=False))


def test_the_probe_of_tensor_maps_wants_the_right_lines(context, device, monkeypatch):
    assert probes.copies_boxes(context) == ("tma" in device.features)
    monkeypatch.setattr(probes, "answer", lambda *_, **__: np.zeros(128, "f4"))
    assert not probes.copies_boxes(context)
