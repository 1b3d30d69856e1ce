"""Rank the solvers for a problem on a device, and pick the one that the user allows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from clconv.describe.values import choice
from clconv.device import Device
from clconv.errors import InputError, one_of, size_text
from clconv.ops import SOLVERS
from clconv.ops.relayout import Relayout
from clconv.plan import Plan, Solver, Unsupported
from clconv.problem import Conv, Problem, Transpose
from clconv.selector import cost

ALIASES = {"im2col": "convgemm"}
SMALL_JOB = 2**26  # flops, with 8 for each byte; below it, building takes far longer than running


@dataclass(frozen=True)
class Candidate:
    """A solver's best plan by the cost model."""

    solver: Solver[Any, Any]
    config: object
    plan: Plan
    estimate_ms: float

    @property
    def title(self) -> str:
        """The plan in a few words."""
        if self.config is not None:
            return str(self.config)
        methods = [each.method for each in self.plan.steps] or [each.stage for each in self.plan.launches]
        return "; ".join(methods) or "nothing to move"


@dataclass(frozen=True)
class Ranking:
    """The solvers that can do a job, best first, and the reasons of those that cannot."""

    candidates: tuple[Candidate, ...]
    refusals: tuple[tuple[str, str], ...]
    counts_builds: bool


@dataclass(frozen=True)
class Wish:
    """The solvers that `--algo` and `--solver` allow, and the flag that narrowed them, if one did."""

    names: frozenset[str]
    flag: str | None


def wish(algo: str = "auto", solver: str | None = None, kind: type[Problem] = Conv) -> Wish:
    solvers = SOLVERS[kind]
    algos = dict.fromkeys(each.algo for each in solvers)
    algo = choice("--algo", algo, ("auto", *algos, *(alias for alias in ALIASES if ALIASES[alias] in algos)))
    algo = ALIASES.get(algo, algo)
    names = frozenset(each.name for each in solvers if algo in ("auto", each.algo))
    if solver is None:
        return Wish(names, None if algo == "auto" else "--algo")
    solver = choice("--solver", solver, [each.name for each in solvers])
    if solver not in names:
        raise InputError(f"--solver {solver} is not a form of --algo {algo}. Give only one of the two.")
    return Wish(frozenset([solver]), "--solver")


@lru_cache(maxsize=64)
def rank(problem: Problem, device: Device) -> Ranking:
    """A small job gets kernels that serve many shapes, and pays for each one that it builds."""
    if isinstance(problem, Conv):
        check_fit(problem, device)
    else:
        check_transposable(problem, device)
    small = problem.flops + 8 * problem.least_bytes < SMALL_JOB
    candidates, refusals = [], []
    relayout = Relayout.of(problem, device) if isinstance(problem, Conv) and not small else None
    for solver in SOLVERS[type(problem)]:
        answer = best_plan(solver, problem, device)
        if relayout and isinstance(answer, Candidate):
            answer = in_either_layout(answer, relayout, device)
        if isinstance(answer, Unsupported):
            refusals.append((solver.name, answer.reason))
        else:
            candidates.append(replace(answer, plan=replace(answer.plan, specialised=not small)))
    candidates.sort(key=lambda each: each.estimate_ms + (cost.build_ms(each.plan, device) if small else 0))
    return Ranking(tuple(candidates), tuple(refusals), counts_builds=small)


def best_plan(solver: Solver[Any, Any], problem: Problem, device: Device) -> Candidate | Unsupported:
    # An empty batch is refused or accepted as a batch of one would be, and then launches nothing.
    planned = replace(problem, batch=1) if isinstance(problem, Conv) and not problem.batch else problem
    candidates, refusal = [], Unsupported("offers no configuration")
    for config in solver.configs(planned, device):
        plan = solver.plan(planned, device, config)
        if isinstance(plan, Unsupported):
            refusal = plan  # the most modest configuration comes last
        else:
            plan = plan if planned is problem else Plan(())
            candidates.append(Candidate(solver, config, plan, cost.plan_ms(plan, device)))
    return min(candidates, key=lambda each: each.estimate_ms) if candidates else refusal


def in_either_layout(as_it_lies: Candidate, relayout: Relayout, device: Device) -> Candidate:
    """Kernels read any layout, but in an unusual one they use only a little of each cache line."""
    strided_ms = cost.strided_ms(sum(each.nbytes for each in relayout.stand_ins.values()), device)
    ways = [replace(as_it_lies, estimate_ms=as_it_lies.estimate_ms + strided_ms)]
    usual = best_plan(as_it_lies.solver, relayout.problem, relayout.device)
    if isinstance(usual, Candidate):
        plan = relayout.around(usual.plan)
        ways.append(replace(usual, plan=plan, estimate_ms=cost.plan_ms(plan, device)))
    return min(ways, key=lambda each: each.estimate_ms)


def check_fit(problem: Conv, device: Device) -> None:
    """Refuse what no solver could do on this device."""
    if problem.dtype == "float64" and "fp64" not in device.features:
        raise InputError(f"{device.name} has no float64. Add --precision fp32, or choose another --device.")
    name, largest = max(problem.tensor_bytes.items(), key=lambda entry: entry[1])
    if largest > device.max_buffer_bytes:
        raise InputError(
            f"The {name} would take {size_text(largest)}, but {device.name} allows "
            f"{size_text(device.max_buffer_bytes)} in one buffer. Split the batch, or use another --device."
        )
    if problem.least_bytes > device.memory_bytes:
        raise InputError(
            f"The tensors take {size_text(problem.least_bytes)}, but {device.name} has "
            f"{size_text(device.memory_bytes)}. Split the batch, or choose another --device."
        )


def check_transposable(problem: Transpose, device: Device) -> None:
    if problem.nbytes > device.memory_bytes:
        raise InputError(
            f"The array takes {size_text(problem.nbytes)}, but {device.name} has "
            f"{size_text(device.memory_bytes)}. Choose another --device, or save the array and use "
            "`clconv transpose`, which works in blocks."
        )
    if problem.scale is not None and np.finfo(problem.dtype).bits == 64 and "fp64" not in device.features:
        raise InputError(f"{device.name} has no float64 for --scale. Choose another --device.")


def choose(ranking: Ranking, wanted: Wish) -> Candidate:
    """The best of the solvers that were asked for. It never gives way to another."""
    for candidate in ranking.candidates:
        if candidate.solver.name in wanted.names:
            return candidate
    reasons = " ".join(f"{name} {reason}." for name, reason in ranking.refusals if name in wanted.names)
    if not ranking.candidates:
        raise InputError(f"{reasons} Choose another --device.")
    able = (each.solver.algo if wanted.flag == "--algo" else each.solver.name for each in ranking.candidates)
    raise InputError(f"{reasons} Use {wanted.flag} {one_of(dict.fromkeys(able))}, or leave the flag out.")
