"""Rank the solvers for a problem on a device, and pick the one that the user allows."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from clconv.describe import choice
from clconv.device import Device
from clconv.errors import InputError, one_of, size_text
from clconv.ops import SOLVERS
from clconv.plan import Plan, Solver, Unsupported
from clconv.problem import Conv
from clconv.selector import cost

ALGOS = tuple(dict.fromkeys(solver.algo for solver in SOLVERS))
ALIASES = {"im2col": "convgemm"}
SMALL_JOB = 2**26  # flops, with 8 for each byte; below it, building takes far longer than running


@dataclass(frozen=True)
class Candidate:
    """A solver's best plan by the cost model."""

    solver: Solver[Any]
    config: object
    plan: Plan
    estimate_ms: float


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


def wish(algo: str = "auto", solver: str | None = None) -> Wish:
    algo = choice("--algo", algo, ("auto", *ALGOS, *ALIASES))
    algo = ALIASES.get(algo, algo)
    names = frozenset(each.name for each in SOLVERS if algo in ("auto", each.algo))
    if solver is None:
        return Wish(names, None if algo == "auto" else "--algo")
    solver = choice("--solver", solver, [each.name for each in SOLVERS])
    if solver not in names:
        raise InputError(f"--solver {solver} is not a form of --algo {algo}. Give only one of the two.")
    return Wish(frozenset([solver]), "--solver")


@lru_cache(maxsize=64)
def rank(problem: Conv, device: Device) -> Ranking:
    """A small job gets kernels that serve many shapes, and pays for each one that it builds."""
    check_fit(problem, device)
    small = problem.flops + 8 * problem.least_bytes < SMALL_JOB
    candidates, refusals = [], []
    for solver in SOLVERS:
        answer = best_plan(solver, problem, device)
        if isinstance(answer, Unsupported):
            refusals.append((solver.name, answer.reason))
        else:
            candidates.append(replace(answer, plan=replace(answer.plan, specialised=not small)))
    candidates.sort(key=lambda each: each.estimate_ms + (cost.build_ms(each.plan, device) if small else 0))
    return Ranking(tuple(candidates), tuple(refusals), counts_builds=small)


def best_plan(solver: Solver[Any], problem: Conv, device: Device) -> Candidate | Unsupported:
    # An empty batch is refused or accepted as a batch of one would be, and then launches nothing.
    planned = problem if problem.batch else replace(problem, batch=1)
    candidates, refusal = [], Unsupported("offers no configuration")
    for config in solver.configs(planned, device):
        plan = solver.plan(planned, device, config)
        if isinstance(plan, Unsupported):
            refusal = plan  # the most modest configuration comes last
        else:
            plan = plan if problem.batch else Plan(())
            candidates.append(Candidate(solver, config, plan, cost.plan_ms(plan, device)))
    return min(candidates, key=lambda each: each.estimate_ms) if candidates else refusal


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
