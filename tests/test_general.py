"""A plan's general form gives the bits of its specialised one, from programs that many sizes share."""

from dataclasses import replace

import numpy as np
import pytest
from filtering import filtering, in_form
from support import (
    CONV_SOLVERS,
    layer,
    operands,
    recorded_device,
    run_guarded,
    solver_named,
    suited_to,
    transposed_layer,
    whole_plans,
)

import clconv as api
from clconv import selector
from clconv.ops import SOLVERS
from clconv.problem import Filter, Transpose, TransposedConv
from clconv.runtime.context import Context
from clconv.runtime.programs import Programs
from clconv.runtime.source import assemble

H100, ZEN = recorded_device("h100"), recorded_device("zen")
DEVICES = {"h100": H100, "zen": ZEN, "avx-512": replace(ZEN, name="Xeon", vector_bytes=64, cache_bytes=2**21)}


def assert_same_bits(context, problem, offered, arrays):
    """Each specialised plan costs a build, so these are the likeliest and the least likely."""
    assert offered
    for config in dict.fromkeys([next(iter(offered)), next(reversed(offered))]):
        plan = offered[config]
        forms = (replace(plan, specialised=each) for each in (True, False))
        specialised, general = (run_guarded(context, problem, each, arrays) for each in forms)
        assert np.isfinite(specialised).all()
        assert specialised.tobytes() == general.tobytes(), config


LONG_SUMS = layer(2, 70, 36, (10, 12), 3, pad=1, bias=True, relu=True)
SMALL_GROUPS = layer(2, 6, 12, (10, 12), 3, pad=1, groups=2, bias=True, scale=True, residual=True)
LAYERS = [
    *(
        (each, suited_to(each, SMALL_GROUPS if each.name == "direct-depthwise" else LONG_SUMS))
        for each in CONV_SOLVERS
    ),
    (solver_named("direct"), layer(1, 3, 2, (30, 33), (11, 12))),
    (solver_named("convgemm-implicit"), layer(2, 150, 9, (4, 6), 1)),
    (solver_named("convgemm-mma"), layer(2, 300, 9, (4, 6), 1, bias=True, precision="fp16")),
    (solver_named("convgemm-wgmma"), layer(2, 64, 250, (9, 16), 1, bias=True, precision="fp16")),
    (solver_named("convgemm-patches"), layer(2, 128, 40, (9, 10), 3, pad=1, precision="fp16")),
    (
        solver_named("convgemm-vector", TransposedConv),
        transposed_layer(2, 9, 20, (5, 6), 4, stride=2, bias=True),
    ),
]


@pytest.mark.parametrize(
    ("solver", "problem"), LAYERS, ids=lambda each: getattr(each, "name", None) or each.key
)
def test_a_layer_keeps_its_bits(context, device, solver, problem):
    assert_same_bits(context, problem, whole_plans(solver, problem, device), operands(problem))


FILTERS = {
    "stencil-direct": filtering((5, 21, 70), (3, 9, 8), mode="constant"),
    "stencil-separable": filtering((21, 150), (37, 170), separable=True),
    "stencil-fused": filtering((9, 21, 70), (5, 9, 8), separable=True),
}


@pytest.mark.parametrize("form", ["gpu", "cpu"])
@pytest.mark.parametrize(
    "solver", [each for each in SOLVERS[Filter] if each.name in FILTERS], ids=lambda solver: solver.name
)
def test_a_filter_keeps_its_bits(context, solver, form):
    problem, random = FILTERS[solver.name], np.random.default_rng(0)
    offered = whole_plans(solver, problem, in_form(context.device, form))
    inputs = (each for each in next(iter(offered.values())).buffers if each.role == "operand")
    arrays = {each.name: random.standard_normal(each.nbytes // 4, "f4") for each in inputs}
    assert_same_bits(context, problem, offered, arrays)


@pytest.mark.parametrize("form", ["gpu", "cpu"])
@pytest.mark.parametrize("name", ["transpose-copy", "transpose-square"])
def test_a_scaled_transpose_keeps_its_bits(context, name, form):
    problem = Transpose((45, 45), (1, 0), np.dtype("c8"), scale=0.3 - 1.7j)
    plan, *_ = whole_plans(
        solver_named(name, Transpose), problem, replace(context.device, type=form)
    ).values()
    arrays = {"input": np.random.default_rng(0).standard_normal((45, 90), "f4")}
    assert_same_bits(context, problem, {name: plan}, arrays)


def programs(problems, device):
    chosen = (selector.rank(problem, device).candidates[0].plan for problem in problems)
    return {assemble(launch, False).text for plan in chosen for launch in plan.launches}


def resnet18(batch):
    shapes = [(3, 64, 224, 7, 2), (64, 64, 56, 3, 1)]
    for filters, size in ((128, 28), (256, 14), (512, 7)):
        shapes += [(filters // 2, filters, 2 * size, taps, 2) for taps in (1, 3)] + [
            (filters, filters, size, 3, 1)
        ]
    return [
        layer(batch, channels, filters, (size, size), taps, stride, pad=taps // 2, bias=True, relu=relu)
        for channels, filters, size, taps, stride in shapes
        for relu in (False, True)
    ]


LENGTHS = np.geomspace(8000, 2e6, 30).astype(int).tolist()
IMAGES = [(int(side), int(side * aspect)) for side in np.geomspace(48, 4000, 15) for aspect in (1, 1.37)]
TAPS = [*range(2, 40), 49, 65, 97, 161, 801]
# Each has its runs, and the most programs that all of them together may take on a CPU and on the H100.
WORKLOADS = {
    "ResNet-18": ([resnet18(batch) for batch in (1, 2, 3, 4, 5, 8, 16, 32)], 3, 28),
    "audio": ([[layer(1, 64, 64, (length,), 7, pad=3, bias=True)] for length in LENGTHS], 1, 5),
    "1-D filter": ([[filtering((length,), (101,))] for length in LENGTHS], 1, 1),
    "5 x 5 filter": ([[filtering(shape, (5, 5))] for shape in IMAGES], 1, 1),
    # A small image is quicker in one pass than in two.
    "Gaussian": ([[filtering(shape, (17, 17), separable=True)] for shape in IMAGES], 3, 3),
    # The widest of the next two may go by FFT, which is five to twelve programs more.
    "1-D sigmas": ([[filtering((100_000,), (taps,))] for taps in TAPS], 6, 1),
    "2-D sigmas": (
        [[filtering((side, side), (taps, taps), separable=True) for side in (256, 2048)] for taps in TAPS],
        14,
        16,
    ),
    "3-D sigmas": ([[filtering((100, 512, 512), (taps,) * 3, separable=True)] for taps in TAPS], 3, 4),
    "transpose": ([[Transpose(shape, (1, 0), np.dtype("f4"))] for shape in IMAGES], 1, 1),
}


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_few_programs_serve_every_batch_size_and_length(workload, name):
    runs, on_a_cpu, on_the_h100 = WORKLOADS[workload]
    needed = set().union(*(programs(run, DEVICES[name]) for run in runs))
    assert len(needed) <= (on_the_h100 if name == "h100" else on_a_cpu)


@pytest.mark.parametrize("name", ["zen", "avx-512"])
def test_on_a_cpu_a_network_needs_the_same_programs_at_every_batch_size(name):
    assert len({frozenset(programs(run, DEVICES[name])) for run in WORKLOADS["ResNet-18"][0]}) == 1


def test_a_small_job_keeps_all_that_its_solver_said_of_the_plan():
    problem = layer(1, 8, 8, (9, 9), 3, groups=8, layout="nhwc")
    plan = selector.choose(selector.rank(problem, H100), selector.constraint(solver="direct-depthwise")).plan
    assert (plan.specialised, plan.suits_layout) == (False, True)


@pytest.fixture
def asked_for(context, monkeypatch):
    """The texts of the programs that are used. None counts as built, whatever earlier tests have left."""
    texts, get = set(), Context.kernel
    monkeypatch.setattr(
        Context, "kernel", lambda self, text, *rest: texts.add(text) or get(self, text, *rest)
    )
    monkeypatch.setattr(Programs, "seconds_to_get", lambda self, text: 0.5)
    return texts


@pytest.mark.parametrize("side", [200, 1500])
@pytest.mark.parametrize(("solver", "count"), [("stencil-separable", 2), ("stencil-fused", 1)])
def test_a_new_sigma_or_box_needs_no_new_program(clconv, context, asked_for, side, solver, count):
    if solver == "stencil-fused" and context.device.type != "cpu":
        pytest.skip("a GPU takes these kernels in passes")
    np.save("a.npy", image := np.random.default_rng(0).integers(0, 999, (side, side), "u2"))
    for kernel in ("--gaussian 1.5", "--gaussian 2,7.3", "--gaussian 11", "--box 8", "--box 41"):
        assert clconv(f"filter a.npy {kernel} --solver {solver} -o y.npy --force --check").code == 0
    assert len(asked_for) == count
    api.gaussian(image, 3.1, solver=solver)
    api.gaussian(image, 4.4, solver=solver)
    assert len(asked_for) == count


def test_a_filter_takes_constants_once_its_blocks_have_paid_for_them(clconv, asked_for, monkeypatch):
    monkeypatch.setattr("clconv.selector.candidates.SMALL_JOB", 0)
    np.save("a.npy", np.random.default_rng(0).integers(0, 999, (997, 601), "u2"))
    line = "filter a.npy --box 1,9 --max-memory 1MiB --json --explain -o"
    report = clconv(f"{line} general.npy").json
    assert (report["blocks"] > 3, len(asked_for)) == (True, 1)

    block_seconds = report["solvers"][0]["estimate_ms"] / 1e3
    monkeypatch.setattr(Programs, "seconds_to_get", lambda self, text: 2.5 * block_seconds)
    asked_for.clear()
    assert clconv(f"{line} both.npy").code == 0
    assert len(asked_for) == 2
    assert np.load("both.npy").tobytes() == np.load("general.npy").tobytes()
