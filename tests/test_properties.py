"""Seeded random problems, through the public API and through each solver."""

from dataclasses import replace

import numpy as np
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    CONV_SOLVERS,
    assert_right,
    drawn_options,
    expected,
    keywords_of,
    layer,
    operands,
    plans,
    solver_named,
    suited_to,
    whole_plans,
)

import clconv
from clconv import reference


@st.composite
def problems(draw):
    rank = draw(st.integers(1, 3))
    space = "dhw"[-rank:]

    def each(least, most):
        return tuple(draw(st.integers(least, most)) for _ in space)

    taps = (3,) * rank if draw(st.booleans()) else each(1, 4)
    stride = each(1, 3) if draw(st.booleans()) else 1
    dilation = each(1, 2)
    size = tuple((t - 1) * d + more for t, d, more in zip(taps, dilation, each(1, 30 // rank), strict=True))
    groups = draw(st.integers(1, 3))
    return layer(
        draw(st.integers(1, 3)),
        groups * draw(st.integers(1, 10)),
        groups * draw(st.integers(1, 10)),
        size,
        taps,
        stride,
        dilation,
        pad=tuple(zip(each(0, 3), each(0, 3), strict=True)),
        groups=groups,
        **drawn_options(draw, space),
    )


@settings(max_examples=36)
@given(problems(), st.randoms(use_true_random=False))
def test_every_solver_is_right_in_its_general_form_or_with_its_extents_compiled_in(context, problem, random):
    """Each specialised plan costs a build, so a third of the solvers get one."""
    turn = random.randrange(3)
    for number, solver in enumerate(CONV_SOLVERS):
        if offered := list(whole_plans(solver, problem, context.device).items()):
            config, plan = random.choice(offered)
            plan = replace(plan, specialised=number % 3 == turn)
            assert_right(context, solver, problem, plan, f"{solver.name} {config}")


@settings(max_examples=30)
@given(problems(), st.sampled_from(["fp32", "tf32", "fp16"]), st.randoms(use_true_random=False))
def test_convgemm_on_tensor_cores_is_right_in_each_precision(context, device, problem, precision, random):
    solver, problem = (
        solver_named(random.choice(["convgemm-mma", "convgemm-wgmma"])),
        replace(problem, precision=precision),
    )
    problem = suited_to(solver, problem)
    config, plan = random.choice(list(plans(solver, problem, device).items())[:4])
    assert_right(context, solver, problem, plan, config)


@settings(max_examples=20)
@given(problems())
def test_conv_gives_exact_sums_of_integers_with_any_options(problem):
    arrays = operands(problem, integers=True)
    result = clconv.conv(*arrays.values(), **keywords_of(problem), algo="convgemm")
    np.testing.assert_array_equal(result, expected(problem, arrays))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 20)), min_size=1, max_size=2))
def test_one_channel_agrees_with_scipy(axes):
    random = np.random.default_rng(0)
    kernel = random.standard_normal([taps for taps, _ in axes])
    data = random.standard_normal([taps + more for taps, more in axes])
    np.testing.assert_allclose(
        clconv.conv(data, kernel), scipy.signal.correlate(data, kernel, "valid"), atol=1e-12
    )


@settings(max_examples=60)
@given(problems())
def test_the_check_passes_the_right_answer_and_fails_one_wrong_output(problem):
    arrays = operands(problem)
    result = expected(problem, arrays).copy()

    def judge():
        truth = reference.Expected(problem, arrays["input"], arrays["weights"], arrays.get("bias"))
        return truth.judge(result, problem.error_bound)

    assert judge().error < 1e-14
    assert judge().fault is None
    result.flat[result.size // 2] += 1
    assert "differs" in judge().fault
    result.flat[0] = np.nan
    assert "NaN or Inf" in judge().fault
