"""Every kernel on tiny shapes. Under Oclgrind this finds the races and stray reads that a CPU hides."""

import re
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, error, expected, layer, operands, plans, recorded_device, run_plan

from clconv.ops import SOLVERS
from clconv.runtime.source import expand

pytestmark = pytest.mark.tiny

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
        for solver in SOLVERS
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


def test_the_tiny_shapes_reach_every_kernel_file():
    device = recorded_device("h100")
    launched = {
        launch.file
        for solver in SOLVERS
        for problem in SHAPES.values()
        for plan in cases(solver, problem, device)
        for launch in plan.launches
    }
    reached = set(re.findall(r'#line 1 "(.+)"', "".join(map(expand, [*launched, "probe.cl"]))))
    ops = ROOT / "clconv" / "ops"
    assert reached == {str(path.relative_to(ops)) for path in ops.rglob("*.cl")}
