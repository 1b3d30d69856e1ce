"""Every kernel on tiny shapes. Under Oclgrind this finds the races and stray reads that a CPU hides."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import CONV_SOLVERS, ROOT, error, expected, layer, operands, plans, recorded_device, run_plan
from transposing import assert_transposes, plan_transpose

from clconv.problem import Transpose
from clconv.runtime.source import expand
from clconv.trials import peaks

pytestmark = pytest.mark.tiny

PEAK_FILES = ["peaks/multiply.cl", "peaks/copy.cl"]
SHAPES = {
    "ragged": layer(2, 10, 6, (5, 6), 3, pad=1, groups=2, bias=True),
    "vectors": layer(1, 8, 4, (4, 8), 3, pad=1),
    "3-D": layer(1, 2, 3, (3, 4, 5), 2, dilation=(1, 2, 1), pad=1, layout="ndhwc", weight_layout="dhwio"),
    "long sum": layer(1, 132, 2, (2, 2), 1),
    "many steps": layer(1, 20, 2, (3, 3), 3),
}


def cases(solver, problem, device):
    """The first and the last configuration: the largest tiles, and the smallest with a split sum."""
    offered = list(plans(solver, problem, device).values())
    return [replace(offered[0], specialised=True), replace(offered[-1], specialised=False)] if offered else []


@pytest.mark.parametrize(
    ("solver", "problem"),
    [
        pytest.param(solver, problem, id=f"{solver.name}, {name}")
        for solver in CONV_SOLVERS
        for name, problem in SHAPES.items()
        if cases(solver, problem, recorded_device("h100"))
    ],
)
def test_no_kernel_races_or_strays(context, capfd, solver, problem):
    arrays = operands(problem)
    if problem.bias:
        arrays["input"].flat[0] = np.inf  # reaches Winograd's repair
    truth = expected(problem, arrays)
    finite = np.isfinite(truth)
    for plan in cases(solver, problem, context.device):
        # Buffers of the exact size: guard bands would hide a stray access from Oclgrind.
        result = run_plan(context, problem, plan, arrays)

        assert capfd.readouterr().err == ""  # where Oclgrind reports
        assert (np.isfinite(result) == finite).all()
        assert error(result[finite], truth[finite]) < 1e-5


def transposing(solver, shape, axes=(1, 0), dtype="u4", scratch=0.1, **options):
    def planned(device, form):
        problem = Transpose(shape, axes, np.dtype(dtype), **options)
        limits = {"type": form, "local_bytes": 2048, "max_group_size": 64, "max_buffer_bytes": 4096}
        return problem, plan_transpose(solver, problem, replace(device, **limits), scratch)

    return planned


TRANSPOSES = {
    "copy": transposing("copy", (5, 7, 9, 6), (2, 0, 3, 1)),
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
    assert capfd.readouterr().err == ""


def test_the_kernels_that_measure_a_devices_limits_neither_race_nor_stray(context, capfd):
    plans = [peaks.multiplier(context, "float32", 8, 3, 32).plan, peaks.copier(context, 5000).plan]
    assert capfd.readouterr().err == ""
    assert [plan.launches[0].file for plan in plans] == PEAK_FILES


def test_the_tiny_shapes_reach_every_kernel_file():
    device = recorded_device("h100")
    launched = {
        launch.file
        for solver in CONV_SOLVERS
        for problem in SHAPES.values()
        for plan in cases(solver, problem, device)
        for launch in plan.launches
    }
    launched |= {
        launch.file
        for case in TRANSPOSES.values()
        for form in ("gpu", "cpu")
        for launch in case(device, form)[1].launches
    }
    reached = set(re.findall(r'#line 1 "(.+)"', "".join(map(expand, [*launched, *PEAK_FILES, "probe.cl"]))))
    ops = ROOT / "clconv" / "ops"
    assert reached == {str(path.relative_to(ops)) for path in ops.rglob("*.cl")}
