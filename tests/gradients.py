"""What the tests of gradients share: a reference that owes nothing to the product, and a runner."""

from dataclasses import replace

import numpy as np
from support import error, quickly_built, reorder, run_guarded

from clconv.ops import SOLVERS
from clconv.problem import WeightGradient

GRADIENT_SOLVERS = {each.name: each for each in SOLVERS[WeightGradient]}


def drawn(problem, integers=False):
    random = np.random.default_rng(0)
    return {
        name: (random.integers(-3, 4, shape) if integers else random.standard_normal(shape)).astype(
            problem.layer.dtype
        )
        for name, shape in problem.operand_shapes.items()
    }


def summed(problem, arrays):
    """In float64: pad, then multiply the gradient with one shifted copy of the input for each tap."""
    layer, space = problem.layer, problem.layer.space
    grad = reorder(arrays.get("grad", arrays["input"]).astype("f8"), layer.output_layout, f"cn{space}")
    if "grad" not in arrays:
        return grad.reshape(len(grad), -1).sum(axis=1)
    x = reorder(arrays["input"].astype("f8"), layer.layout, f"cn{space}")
    x = np.pad(x, [(0, 0), (0, 0), *((a.before, max(0, a.after)) for a in layer.axes)])
    total = np.zeros((layer.filters, layer.group_channels, *(a.taps for a in layer.axes)))
    for tap in np.ndindex(total.shape[2:]):
        cuts = [
            slice(t * a.dilation, t * a.dilation + a.outputs * a.stride, a.stride)
            for t, a in zip(tap, layer.axes, strict=True)
        ]
        shifted = x[(..., *cuts)].reshape(layer.groups, layer.group_channels, -1)
        with np.errstate(invalid="ignore"):
            product = grad.reshape(layer.groups, layer.group_filters, -1) @ shifted.swapaxes(1, 2)
        total[(..., *tap)] = product.reshape(total.shape[:2])
    return reorder(total, f"oi{space}", layer.weight_layout)


def assert_sums(context, solver, problem, plan, specialised=False, note=""):
    """Small integers make the plain sums exact. Transforms are held to the error bound."""
    arrays = drawn(problem, integers=True)
    with quickly_built(context, solver, replace(plan, specialised=specialised)) as quick:
        result = run_guarded(context, problem, quick, arrays)
    truth, (bound, mixes_windows) = summed(problem, arrays), solver.accuracy(problem)
    if mixes_windows:
        assert error(result, truth) <= bound, f"{problem.key} {note}"
    else:
        np.testing.assert_array_equal(result, truth.astype(problem.dtype), f"{problem.key} {note}")
