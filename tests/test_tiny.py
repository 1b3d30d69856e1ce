"""Every kernel on tiny shapes. Under Oclgrind this finds the races and stray reads that a CPU hides."""

import re
from dataclasses import replace

import numpy as np
import pytest
from filtering import (
    COMPOUNDS,
    assert_combines,
    assert_filters,
    fft_plan,
    filtering,
    in_form,
    padded_sum,
    run_fft,
)
from gradients import GRADIENT_SOLVERS, drawn, summed
from support import (
    CONV_SOLVERS,
    ROOT,
    error,
    expected,
    is_for_tensor_cores,
    layer,
    operands,
    plans,
    recorded_device,
    run_plan,
    solver_named,
    transposed_layer,
    whole_plans,
)
from transposing import assert_converts, assert_transposes, converting, plan_transpose

from clconv.ops import SOLVERS
from clconv.parse import deconvolution, pool
from clconv.problem import Filter, Pool, Transpose, TransposedConv, WeightGradient
from clconv.reference.deconvolution import Deconvolved
from clconv.reference.pool import Pooled
from clconv.runtime import probes
from clconv.runtime.source import expand
from clconv.tuning import peaks

pytestmark = pytest.mark.tiny

PEAK_FILES = ["peaks/multiply.cl", "peaks/mma.cl", "peaks/copy.cl"]
PROBE_FILES = ["probe.cl", "gemm/wgmma/map_probe.cl", "gemm/mma/probe.cl", "gemm/wgmma/probe.cl"]
OPERANDS = {"bias": True, "scale": True, "residual": True}
SHAPES = {
    "ragged": layer(2, 10, 6, (5, 6), 3, pad=1, groups=2, **OPERANDS),
    "vectors": layer(1, 8, 4, (4, 8), 3, pad=1, residual=True),
    "3-D": layer(1, 2, 3, (3, 4, 5), 2, dilation=(1, 2, 1), pad=1, layout="ndhwc", weight_layout="dhwio"),
    "long sum": layer(1, 132, 2, (2, 2), 1),
    "many steps": layer(1, 20, 2, (3, 3), 3),
}


# Each of these is there for one way of copying or storing. The twins are slow under Oclgrind.
OWN_SHAPES = {
    "convgemm-mma": {
        "gathered, through all stages": layer(1, 15, 3, (3, 3), 3, pad=1, bias=True),
        "parts": layer(1, 260, 2, (2, 2), 1, precision="tf32"),
        "halves": layer(1, 6, 2, (2, 3), 1, precision="fp16"),
        "channels last": layer(1, 8, 4, (3, 3), 2, layout="nhwc", precision="fp16", residual=True),
    },
    "convgemm-wgmma": {
        "split, through all stages": layer(1, 16, 3, (3, 3), 3, pad=1, bias=True),
        "halves in panels": layer(1, 8, 2, (2, 4), 1, precision="fp16"),
    },
    "convgemm-patches": {
        "channels first": layer(1, 64, 2, (6,), 2, pad=((1, 0),), precision="fp16"),
        "channels last": layer(1, 32, 2, (5,), 2, pad=((0, 1),), layout="nwc", precision="tf32"),
    },
    "convgemm-boxes": {
        "strided": layer(2, 4, 8, (7,), 2, 2, pad=1, layout="nwc", precision="tf32", bias=True)
    },
    "convgemm-thin": {
        "words": layer(1, 3, 3, (4, 5), 3, stride=2, pad=1, precision="fp16", bias=True),
        "chunks": layer(1, 20, 20, (5,), 2, groups=5, layout="nwc", precision="tf32"),
    },
    "convgemm-last": {
        "windows": layer(1, 3, 5, (3, 6), 3, pad=1, layout="nhwc", **OPERANDS),
        "in place": layer(1, 4, 2, (13,), 1, groups=2, layout="nwc", weight_layout="owi"),
    },
    "direct-last": {"ragged": layer(1, 3, 6, (2, 17), (2, 3), pad=1, groups=3, layout="nhwc", **OPERANDS)},
    "winograd-mma": {"two blocks": layer(1, 37, 3, (2,), 2, pad=((0, 1),), bias=True)},
    "winograd-wgmma": {"one block": layer(1, 5, 3, (2,), 2, pad=((0, 1),))},
}
CASES = [
    pytest.param(solver, problem, id=f"{solver.name}, {name}")
    for solver in CONV_SOLVERS
    for name, problem in OWN_SHAPES.get(solver.name, SHAPES).items()
    if plans(solver, problem, recorded_device("h100"))
]
PHASES = transposed_layer(1, 2, 2, (2, 3), 3, stride=2, pad=(1, (0, -1)), bias=True)
BFLOATS = layer(1, 2, 2, (13,), 2, pad=1, precision="bf16", **OPERANDS)
IN_VECTORS = layer(1, 4, 4, (3,), 2, pad=1, layout="nwc", **OPERANDS)
CASES.append(pytest.param(solver_named("winograd-vector"), IN_VECTORS, id="winograd-vector, in vectors"))
MIRRORED = layer(1, 2, 2, (3, 4), 2, pad=(2, (1, 3)), layout="nhwc", padding_mode="reflect")
CASES += [
    pytest.param(solver_named(name), MIRRORED, id=f"{name}, padding") for name in ("direct", "direct-vector")
]
CASES.append(pytest.param(solver_named("convgemm-vector"), BFLOATS, id="bfloat16"))
CASES.append(pytest.param(solver_named("direct-depthwise", TransposedConv), PHASES, id="phases"))
CASES += [
    pytest.param(solver_named("convgemm-vector", TransposedConv), problem, id=f"phases in vectors, {name}")
    for name, problem in {
        "rows": PHASES,
        "pixels": transposed_layer(1, 4, 4, (3,), 1, stride=2, layout="nwc", bias=True),
    }.items()
]


def complaints(capfd):
    """What Oclgrind has reported. Its compiler counts a warning even where it is told to show none."""
    return capfd.readouterr().err.replace("1 warning generated.\n", "")


def cases(solver, problem, device):
    """The first and the last configuration: the largest tiles, and in both forms the smallest, with parts."""
    offered = whole_plans(solver, problem, device)
    if solver.name.endswith("-mma"):
        smallest = {config: plan for config, plan in offered.items() if "tile 16x64" in config}
        offered = dict(sorted(smallest.items(), key=lambda each: len(each[0])))
    elif is_for_tensor_cores(solver):
        smallest = min(offered.values(), key=lambda plan: (len(plan.launches), plan.launches[-1].flops))
        return [replace(smallest, specialised=False)]
    ordered = list(offered.values())
    last = replace(ordered[-1], specialised=False)
    return [replace(ordered[0], specialised=True), last.without_general(), last]


@pytest.mark.parametrize(("solver", "problem"), CASES)
def test_no_kernel_races_or_strays(context, device, capfd, solver, problem):
    arrays = operands(problem)
    if problem.epilogue.bias:
        arrays["input"].flat[0] = np.inf  # reaches Winograd's repair
    truth = expected(problem, arrays)
    finite = np.isfinite(truth)
    for plan in cases(solver, problem, device):
        # Buffers of the exact size: guard bands would hide a stray access from Oclgrind.
        result = run_plan(context, problem, plan, arrays)

        assert complaints(capfd) == ""
        assert (np.isfinite(result) == finite).all()
        assert error(result[finite], truth[finite]) <= max(1e-5, solver.accuracy(problem).bound)


RAGGED_GRADIENT = layer(2, 5, 6, (4, 5), (2, 3), stride=(2, 1), pad=1)
GRADIENTS = {
    "direct": RAGGED_GRADIENT,
    "direct-vector": RAGGED_GRADIENT,
    "convgemm-vector": RAGGED_GRADIENT,
    "convgemm-implicit": layer(2, 4, 4, (3, 3), 2, pad=1, layout="nhwc"),
    "convgemm-mma": layer(2, 3, 2, (3, 3), 2, pad=(1, 0)),
    "convgemm-wgmma": layer(2, 3, 2, (3, 3), 2, pad=(1, 0), precision="fp16"),
    "winograd-vector": layer(1, 2, 3, (3, 4), 2, pad=(1, 0)),
}
POOLING = pool.describe(
    PICTURES := np.arange(90, dtype="f4").reshape(2, 3, 3, 5), pool.Options(3, "mean", 2, 1)
)


def smallest_plan(solver, problem, device):
    return min(
        plans(solver, problem, device).values(),
        key=lambda plan: max(each.local_bytes for each in plan.launches),
    )


@pytest.mark.parametrize("name", GRADIENTS)
def test_no_gradient_races_or_strays(context, device, capfd, name):
    arrays = drawn(problem := WeightGradient.of(GRADIENTS[name]), integers=True)
    result = run_plan(context, problem, smallest_plan(GRADIENT_SOLVERS[name], problem, device), arrays)
    assert complaints(capfd) == ""
    np.testing.assert_allclose(result, summed(problem, arrays), atol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS[Pool], ids=lambda solver: solver.name)
def test_no_pooling_strays(context, capfd, solver):
    result = run_plan(context, POOLING, smallest_plan(solver, POOLING, context.device), {"input": PICTURES})
    assert complaints(capfd) == ""
    assert Pooled(POOLING, PICTURES).judge(result, 1e-6).fault is None


def transposing(solver, shape, axes=(1, 0), dtype="u4", scratch=0.1, bands=False, **options):
    def planned(device, form):
        problem = Transpose(shape, axes, np.dtype(dtype), **options)
        limits = {"type": form, "local_bytes": 2048, "max_group_size": 64, "max_buffer_bytes": 4096}
        plan = plan_transpose(solver, problem, replace(device, **limits), scratch, bands=bands)
        # Oclgrind takes groups that wait for each other for a race, so each of those is started by itself.
        apart = (
            replace(each, pieces=each.groups) if each.kernel == "sweep_bands" else each
            for each in plan.launches
        )
        return problem, replace(plan, launches=tuple(apart))

    return planned


TRANSPOSES = {
    "copy": transposing("copy", (5, 7, 9, 6), (2, 0, 3, 1)),
    "copy of bytes": transposing("copy", (3, 37, 45), (0, 2, 1), "u1"),
    "tall bands": transposing("any", (401, 47), dtype="u1", scratch=0.2, bands=True),
    "wide bands": transposing("any", (13, 401), dtype="u2", scratch=0.2, bands=True),
    "small matrices": transposing("skinny", (50, 3, 5), (0, 2, 1), "V3"),
    "square": transposing("square", (37, 37), dtype="c8", conjugate=True),
    "chains and cycles of lines": transposing("factor", (5, 13, 67), (1, 0, 2)),
    "common factor": transposing("factor", (36, 54)),
    "margins": transposing("any", (41, 61)),
    "tall": transposing("skinny", (2003, 3), scratch=0.02),
    "wide": transposing("skinny", (3, 2003), scratch=0.02),
    "runs of tall blocks": transposing("skinny", (509, 11), scratch=0.012),
    "runs of wide blocks": transposing("skinny", (11, 509), scratch=0.012),
}


@pytest.mark.parametrize("form", ["gpu", "cpu"])
@pytest.mark.parametrize("name", TRANSPOSES)
def test_no_transpose_races_or_strays(context, capfd, name, form):
    problem, plan = TRANSPOSES[name](context.device, form)
    assert_transposes(context, problem, replace(plan, specialised=form == "gpu"), guarded=False)
    assert complaints(capfd) == ""


CONVERSIONS = {
    "scaled": converting((5, 7, 9, 6), (2, 0, 3, 1), ">f2", "u1", factor=2.5),
    "integers": converting(
        (37, 41), (1, 0), "i8", "i2", marks=(-7,), new_marks=(3,), valid=(-90_000, 90_000)
    ),
    "halves": converting((700,), (0,), "u1", "f2", factor=0.25),
}


def conversion_plan(problem, device, form):
    return plan_transpose("copy", problem, replace(device, type=form, local_bytes=2048, max_group_size=64))


@pytest.mark.parametrize("form", ["gpu", "cpu"])
@pytest.mark.parametrize("name", CONVERSIONS)
def test_no_conversion_races_or_strays(context, capfd, name, form):
    plan = conversion_plan(CONVERSIONS[name], context.device, form)
    assert_converts(context, CONVERSIONS[name], replace(plan, specialised=form == "gpu"))
    assert complaints(capfd) == ""


FILTERS = {
    "passes": filtering((3, 2, 9), (2, 1, 35), mode="constant", dtype="uint8", separable=True),
    "volume": filtering((3, 5, 4, 2), (2, 3, 2, 1), mode="mirror", stored="uint8", dtype="uint8", zeros=True),
}


def filter_plan(problem, device, form):
    solver = solver_named("stencil-separable" if problem.separable else "stencil-direct", type(problem))
    return next(iter(whole_plans(solver, problem, in_form(device, form)).values()))


@pytest.mark.parametrize("form", ["gpu", "meagre"])
@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("specialised", [True, False])
def test_no_stencil_races_or_strays(context, capfd, name, form, specialised):
    plan = replace(filter_plan(FILTERS[name], context.device, form), specialised=specialised)
    assert_filters(context, FILTERS[name], plan, guarded=False)
    # Oclgrind's compiler says that it cannot unroll the loop with a break in stencil/vectors.cl.
    assert complaints(capfd) == ""


FUSED = filtering((3, 5, 9), (2, 3, 2), mode="constant", dtype="uint8", separable=True)


def fused_plan(device):
    *_, plan = plans(solver_named("stencil-fused", Filter), FUSED, device).values()
    return plan


@pytest.mark.parametrize("form", ["gpu", "cpu"])
def test_no_fused_filter_races_or_strays(context, capfd, form):
    assert_filters(context, FUSED, fused_plan(in_form(context.device, form)), guarded=False)
    assert complaints(capfd) == ""


@pytest.mark.parametrize("name", COMPOUNDS)
def test_no_compound_filter_races_or_strays(context, capfd, name):
    plan = replace(filter_plan(COMPOUNDS[name], context.device, "gpu"), specialised=False)
    assert_combines(context, COMPOUNDS[name], plan, guarded=False)
    assert complaints(capfd) == ""


BY_FFT = {"volume": filtering((2, 3, 19), (2, 2, 3), mode="constant"), "signal": filtering((50,), (20,))}


@pytest.mark.parametrize(("name", "form"), [("volume", "gpu"), ("signal", "gpu"), ("volume", "cpu")])
def test_no_fft_races_or_strays(context, capfd, name, form):
    problem = BY_FFT[name]
    array, kernel = np.zeros(problem.input_shape, "f4"), np.ones(problem.weight_shape)
    array.flat[:9], array.flat[-1] = (
        1,
        np.inf,
    )  # fails the check of float32, and then needs both kinds of sums
    plan = fft_plan("fft-guarded", problem, context.device, form)
    gates = {name: np.zeros(4, "u4") for name in ("narrow gate", "wide gate")}
    result = run_fft(context, problem, plan, array, kernel, guarded=False, gates=gates)
    assert complaints(capfd) == "" and all(gate[0] for gate in gates.values())
    truth = padded_sum(array, kernel, [axis[4:] for axis in problem.axes], problem.mode)
    np.testing.assert_allclose(result, truth, rtol=1e-4)


FFT_LAYER = layer(1, 2, 1, (3, 5), (2, 3), **OPERANDS)


def test_no_layer_by_fft_races_or_strays(context, capfd):
    arrays = operands(FFT_LAYER)
    arrays["input"].flat[0] = np.inf  # reaches the repair
    result = run_plan(context, FFT_LAYER, fft_plan("fft", FFT_LAYER, context.device, "gpu"), arrays)
    assert complaints(capfd) == ""
    np.testing.assert_allclose(result, expected(FFT_LAYER, arrays), atol=1e-5)


def deconvolving(device):
    image, psf = np.arange(54, dtype="f4").reshape(2, 3, 9), np.ones((2, 3))
    options = deconvolution.Options(iterations=2, tv=0.01)
    problem, model = deconvolution.describe(image, psf, deconvolution.placed(image, psf, options), options)
    return problem, image, model, fft_plan("richardson-lucy", problem, device, "gpu")


def test_no_step_of_a_deconvolution_races_or_strays(context, capfd):
    problem, image, model, plan = deconvolving(context.device)
    result = run_plan(context, problem, plan, {"input": image, "weights": model.packed().astype("f4")})
    assert complaints(capfd) == ""
    assert error(result, Deconvolved(problem, image, model).expected) < 1e-5


def test_the_kernels_that_measure_a_devices_limits_neither_race_nor_stray(context, device, capfd):
    executors = [
        peaks.multiplier(context, "float32", 8, 3, 32),
        peaks.matrix_multiplier(context, "fp16", 32, 2),
        peaks.copier(context, 5000),
    ]
    for name in {"mma", "wgmma"} & {*device.features}:
        assert probes.matrix_instructions(context, name, 2**14, turns=1)
    assert probes.copies_boxes(context) == ("tma" in device.features)
    assert complaints(capfd) == ""
    assert [each.plan.launches[0].file for each in executors] == PEAK_FILES


def test_the_tiny_shapes_reach_every_kernel_file():
    device = recorded_device("h100")
    launched = {
        launch.file for case in CASES for plan in cases(*case.values, device) for launch in plan.launches
    }
    launched |= {
        launch.file
        for case in TRANSPOSES.values()
        for form in ("gpu", "cpu")
        for launch in case(device, form)[1].launches
    }
    launched |= {
        launch.file
        for problem in (FILTERS | COMPOUNDS).values()
        for form in ("gpu", "meagre")
        for launch in filter_plan(problem, device, form).launches
    }
    launched |= {conversion_plan(each, device, "gpu").launches[0].file for each in CONVERSIONS.values()}
    for form in ("cpu", "gpu"):
        plan = fft_plan("fft-guarded", BY_FFT["volume"], recorded_device("zen"), form)
        launched |= {each.file for each in plan.launches}
    launched |= {fused_plan(each).launches[0].file for each in (device, recorded_device("zen"))}
    launched |= {each.file for each in deconvolving(device)[-1].launches}
    launched |= {each.file for each in fft_plan("fft", FFT_LAYER, device, "gpu").launches}
    sums = [(GRADIENT_SOLVERS[name], WeightGradient.of(each)) for name, each in GRADIENTS.items()]
    for solver, problem in [*sums, *((solver, POOLING) for solver in SOLVERS[Pool])]:
        launched |= {each.file for each in smallest_plan(solver, problem, device).launches}
    reached = set(re.findall(r'#line 1 "(.+)"', "".join(map(expand, [*launched, *PEAK_FILES, *PROBE_FILES]))))
    ops = ROOT / "clconv" / "ops"
    assert reached == {str(path.relative_to(ops)) for path in ops.rglob("*.cl")}
