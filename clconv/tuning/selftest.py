"""Hold each solver to the reference on one device: the work of `clconv devices --test`."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

from clconv.device import Device
from clconv.errors import Error
from clconv.ops import SOLVERS
from clconv.parse import keys
from clconv.problem import Deconvolution, Problem
from clconv.runtime.context import Context
from clconv.selector import Candidate, Planner, failures, guess
from clconv.selector.knowledge import knowledge_of
from clconv.tuning.lab import Lab

PATIENCE_SECONDS = 90  # a slow compiler is no failure
# No extent is a whole number of tiles.
PROBLEMS: tuple[Problem, ...] = (
    *map(
        keys.parse,
        (
            "nchw=3x44x29x31/oihw=68x44x3x3/pad=1/bias/relu",
            "nchw=3x20x29x31/oihw=20x1x3x3/pad=1/groups=20/bias",
            "nchw=2x36x13x15/iohw=36x20x4x4/transposed/stride=2/pad=1/bias",
            "nchw=2x6x13x15/iohw=6x4x3x3/transposed/pad=1/bias",
            "nchw=2x32x13x15/iohw=32x20x3x3/transposed/pad=1",
            "nhwc=3x13x15x32/oihw=48x32x3x3/pad=1/bias",
            "nhwc=3x13x15x20/oihw=20x1x3x3/pad=1/groups=20/bias",
            "nhwc=2x13x15x6/iohw=6x1x3x3/transposed/pad=1/groups=6",
            "nhwc=3x13x15x40/ohwi=24x3x3x40/pad=1/bias/tf32",
            "nhwc=2x13x15x40/iohw=40x24x3x3/transposed/pad=1/tf32",
            "nchw=3x44x29x31/oihw=68x44x3x3/pad=1/grad-weights",
            "nchw=3x20x29x31/max=3x3/stride=2/pad=1",
            "filter=11x150x203/kernel=3x7x9/separable/uint16/to=float32",
            "filter=150x203/kernel=7x7/magnitude=7x7+7x7/separable",
            "filter=1031x1033/kernel=9x9",
            "transpose=601x907/float32",
            "transpose=720x1080/float32",
            "transpose=601x601/float32",
            "transpose=33x37x41x17/axes=2,0,3,1/uint16",
        ),
    ),
    Deconvolution((9, 50, 61), (3, 5, 7), (0, 1, 2), ((0, 0),) * 3, iterations=3, tv=True, stored="uint16"),
)
# From the root of a POSIX or a Windows path to its end. A folder's name may have spaces.
PATH = re.compile(r"""(?<![\w.])(?:[A-Za-z]:)?[\\/](?:[^:"\n]*[\\/])?[^\s:"]*""")


class Outcome(NamedTuple):
    """`error` is relative to the reference, if the solver passed. Otherwise there is a `failure`."""

    problem: Problem
    candidate: Candidate
    error: float | None
    failure: str | None


def cases(device: Device) -> list[tuple[Problem, Candidate]]:
    """A solver gets each problem that reaches a further kernel of its own."""
    found, reached = [], set[tuple[object, str, str]]()
    for problem in PROBLEMS:
        for candidate in guess(Planner(problem, device)).candidates:
            kernels = {(candidate.solver, each.file, each.kernel) for each in candidate.plan.launches}
            if not kernels <= reached:
                found.append((problem, candidate))
                reached |= kernels
    return found


def forms(candidate: Candidate, device: Device) -> list[Candidate]:
    """As a small job runs it, and as a large one does: specialised, and on a display's GPU in pieces."""
    small, large = (replace(candidate.plan, specialised=each) for each in (False, True))
    if knowledge_of(device).rates.piece_ms < inf:
        large = replace(large, launches=tuple(replace(each, pieces=2) for each in large.launches), paced=True)
    return [replace(candidate, plan=each) for each in (small, large)]


def run(context: Context, advance: Callable[[float], None]) -> list[Outcome]:
    """Test the solvers, and remember those that fail."""
    listed, outcomes = cases(context.device), list[Outcome]()
    with Lab(context, patience=PATIENCE_SECONDS) as lab:
        for problem, candidate in listed:
            outcomes.append(outcome_of(lab, problem, forms(candidate, context.device)))
            advance(len(outcomes) / len(listed))
    for kind in SOLVERS:
        failed = [
            each.candidate.failed(each.failure)
            for each in outcomes
            if each.failure and type(each.problem) is kind
        ]
        try:
            failures.remember(kind, context.device, failed)
        except Error as error:
            warnings.warn(f"The failures are not remembered. {error}", RuntimeWarning, stacklevel=1)
            break
    return outcomes


def outcome_of(lab: Lab, problem: Problem, candidates: list[Candidate]) -> Outcome:
    errors = []
    for candidate, failure in [*lab.build(problem, candidates)]:
        answer = failure or lab.verify(problem, candidate)
        if isinstance(answer, str):
            return Outcome(problem, candidate, None, PATH.sub("<path>", answer))
        errors.append(answer)
    return Outcome(problem, candidates[0], max(errors), None)
