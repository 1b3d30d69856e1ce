"""The host's side of tasks.cl: tasks, and the workers that share them."""

from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import NamedTuple

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.gemm.vector import lanes_of
from clconv.ops.limits import no_room, plan_within
from clconv.ops.tensors import tensors_of
from clconv.plan import Buffer, Launch, Plan, Unsupported, Work
from clconv.problem import Conv

COUNTERS = Buffer("counters", 8, "counters")
SCRATCH = "scratch"
GROUPS_PER_CORE = 4
TASK_SLOTS = 1000  # what it costs to draw a task and find its place
STRAGGLING = 0.25  # of a task: cores do not finish together, even with equal shares
MOST_SCRATCH_BYTES = 2**26  # of one worker. It is meant for a cache, so more means that the solver is no good


class Tasks(NamedTuple):
    """One way to cut a problem up. Costs are one task's, in the time of a multiplication of vectors."""

    number: int
    parts: Mapping[str, int]  # the vectors in each part of a worker's scratch space, in their order
    defines: Mapping[str, int | str]
    extents: Mapping[str, int]
    multiplies: int  # of numbers, padding included
    multiplying: float
    packing: float
    storing: float

    def rounds(self, workers: int) -> float:
        return ceil_div(self.number, workers) + STRAGGLING * (workers > 1)

    def slots(self, workers: int) -> float:
        return self.rounds(workers) * (self.multiplying + self.packing + self.storing + TASK_SLOTS)


def odd_pitch(items: int, lanes: int) -> int:
    """In vectors. An odd number of them spreads a column over the cache's sets."""
    return ceil_div(items, lanes) | 1


def has_terms_in_order(problem: Conv) -> bool:
    terms = problem.weight_layout.replace("o", "")
    return problem.weight_layout.endswith("".join(sorted(terms, key="idhw".index)))


def filter_shares(problem: Conv, device: Device, multiple: int, most: int, pieces: int) -> set[int]:
    """Filters for a task, where the rest is in `pieces`: as many as may be, or so that cores get as much."""
    filters = problem.group_filters
    least = ceil_div(filters, max(multiple, most // multiple * multiple))
    filling = round_up(least * pieces, device.compute_units) // pieces
    return {round_up(ceil_div(filters, shares), multiple) for shares in (least, filling)}


def plan(device: Device, own: Launch | Unsupported, general: Launch | Unsupported) -> Plan | Unsupported:
    """Both forms of the launch work in one scratch buffer. The general one may have found no room."""
    if isinstance(own, Unsupported):
        return own
    if isinstance(general, Launch):
        scratch = max(each for launch in (own, general) for each in launch.buffers if each.name == SCRATCH)
        own = own.with_general(general).rebound({SCRATCH: scratch})
    return plan_within(device, [own])


def launch(
    problem: Conv,
    device: Device,
    ways: Iterable[Tasks],
    file: str,
    stage: str,
    others: tuple[Buffer | None, ...] = (),
) -> Launch | Unsupported:
    """The quickest of the ways. Where memory is short, fewer cores work. `others` follow the output."""
    lanes, cores = lanes_of(problem, device), device.compute_units
    room = min(device.max_buffer_bytes, device.memory_bytes - problem.least_bytes - 2 * COUNTERS.nbytes)
    needs = [(sum(tasks.parts.values()) * lanes * problem.sum_bytes, tasks) for tasks in ways]
    if (least := min(nbytes for nbytes, _ in needs)) > (allowed := min(room, MOST_SCRATCH_BYTES)):
        return no_room(least, allowed, "a core", at_least=True)
    staffed = (
        (min(cores, each.number, room // nbytes), nbytes, each) for nbytes, each in needs if nbytes <= allowed
    )
    workers, nbytes, tasks = min(staffed, key=lambda way: way[2].slots(way[0]))

    tensors = tensors_of(problem)
    *starts, vectors = accumulate(tasks.parts.values(), initial=0)
    extents = {
        **{f"{part}_AT": start for part, start in zip(tasks.parts, starts, strict=True)},
        "WORKERS": workers,
        "TASKS": tasks.number,
        "SCRATCH_VECTORS": vectors,
        "TERMS_IN_ORDER": int(has_terms_in_order(problem)),
    }
    # The cost model deals the groups out evenly, so each counts as a share of the busiest worker's time.
    groups, share = GROUPS_PER_CORE * cores, tasks.rounds(workers) / GROUPS_PER_CORE
    work = Work(
        multiplies=tasks.multiplies * tasks.number / groups,
        overhead=(tasks.packing + TASK_SLOTS) * share,
        waits=0,
        registers=0,
        traffic_bytes=problem.least_bytes,
        storing=tasks.storing * share,
        slots=tasks.multiplying * share,
    )
    scratch = Buffer(SCRATCH, workers * nbytes)
    return Launch(
        file,
        "convolve",
        stage=stage,
        defines={**tensors.types, **tensors.epilogue_defines, **tasks.defines},
        extents={**tensors.extents, **tasks.extents, **extents},
        arguments=(
            tensors.input,
            tensors.weights,
            *tensors.epilogue,
            tensors.output,
            *others,
            scratch,
            COUNTERS,
        ),
        groups=groups,
        group_size=1,
        work=work,
    )
