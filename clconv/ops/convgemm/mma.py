"""Convgemm on tensor cores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.convgemm import parts
from clconv.ops.convgemm.operands import Operands, gathering, in_bulk, output_access, packed
from clconv.ops.gemm import Access, Binding, Product, filled_parts, mma
from clconv.ops.gemm.mma.arithmetic import ARITHMETIC, HALVES, STEP_BYTES
from clconv.ops.gemm.mma.tilings import Tiling, effort
from clconv.ops.tensors import tensors_of
from clconv.plan import Launch, Plan, Solver, Unsupported
from clconv.problem import Conv

SHORTEST_PART = 4  # steps
LAUNCH_EFFORT = 100_000  # of adding the parts, in the unit of `effort`


@dataclass(frozen=True)
class Schedule:
    """A tiling, the parts into which the sum is cut, and the order of its terms."""

    tiling: Tiling
    parts: int = 1
    channels_last: bool = False

    def __str__(self) -> str:
        split = f", {self.parts} parts" if self.parts > 1 else ""
        return f"{self.tiling}{split}{', channels last' * self.channels_last}"


class MmaConvgemm(Solver[Conv, Schedule]):
    """The implicit GEMM on tensor cores.

    It gathers from the tensors as they lie, or copies whole chunks of channels. For that, a tensor whose
    channels are not last is packed first.
    """

    algo = "convgemm"
    shortlist = 8

    def __init__(self, core: mma.Core[Any]) -> None:
        self.core, self.name = core, f"convgemm-{core.name}"

    def configs(self, problem: Conv, device: Device) -> Iterator[Schedule]:
        if self.core.refusal(device, problem.precision):
            yield Schedule(self.core.general_tiling(HALVES))
            return
        gathered = None if problem.channels_last else gathering(problem)
        for tiling, count in splits(problem, device, self.core):
            if gathered:
                # Single values come through the cache, which has only what local memory leaves.
                starved = gathered.b.vector == 1 and problem.precision == "tf32"
                yield Schedule(self.core.sparing(tiling) if starved else tiling, count)
            yield Schedule(tiling, count, channels_last=True)

    def plan(self, problem: Conv, device: Device, config: Schedule) -> Plan | Unsupported:
        if refusal := self.core.refusal(device, problem.precision):
            return refusal
        operands = packed(problem) if config.channels_last else gathering(problem)
        if operands is None:
            return Unsupported(f"gathers {problem.dtype} values only in pairs, and these do not lie in pairs")
        order = {"CHANNELS_LAST": int(config.channels_last)}
        launches = multiply(
            problem, device, self.core, operands, config.tiling, self.core.name, order, config.parts
        )
        if isinstance(launches, Unsupported):
            return launches
        return self.core.plan(device, launches, config.channels_last and problem.channels_last)


def multiply(
    problem: Conv,
    device: Device,
    core: mma.Core[Any],
    operands: Operands,
    tiling: Tiling,
    file: str,
    order: Mapping[str, int],
    most_parts: int = 1,
) -> list[Launch] | Unsupported:
    """A layer's launches. `order` has the defines of terms.cl."""
    tensors, arithmetic = tensors_of(problem), ARITHMETIC[problem.precision]
    cols = problem.batch * problem.plane
    count = filled_parts(most_parts, operands.extents["TERMS"], arithmetic.step)
    if count > 1:
        result, adding = parts.adding(problem, device, count)
        cols, storing, after = round_up(cols, 4), Access(4), [adding]
    else:
        result, storing, after = tensors.output, output_access(tensors), []
        storing = core.storing(storing, tiling, arithmetic, problem.group_filters)
    # Halves that need no launch of their own are copied from where they lie.
    needs_launch = problem.item_bytes == 4 or operands.weights != tensors.weights or "PATCH_TAPS" in order
    if core.copies_in_bulk and needs_launch:
        operands = in_bulk(problem, device, operands, order, 2 if storing.staged else storing.vector)
    unsplit = tensors.weights if operands.a.in_bulk and arithmetic.planes > 1 else None
    epilogue, finishing = ((), {}) if after else (tensors.epilogue, tensors.epilogue_defines)
    terms = operands.extents["TERMS"]
    product = Product(
        problem.groups, problem.group_filters, cols, terms, operands.a, operands.b, storing, count
    )
    binding = Binding(
        f"convgemm/{file}.cl",
        defines={**tensors.types, **finishing, **order, "SPLIT": int(count > 1)},
        extents=operands.extents,
        arguments=(operands.weights, operands.input, unsplit, *epilogue, result),
        traffic_bytes=operands.weights.nbytes + operands.input.nbytes + result.nbytes,
    )
    launch = core.multiply(product, binding, tiling, device, arithmetic)
    return launch if isinstance(launch, Unsupported) else [*operands.packing, launch, *after]


def splits(problem: Conv, device: Device, core: mma.Core[Any]) -> list[tuple[Tiling, int]]:
    """Each tiling, whole and in enough parts to fill the device; the least effort first."""
    steps = ceil_div(problem.terms * problem.item_bytes, STEP_BYTES)
    efforts = {}
    for tiling in core.tilings_for(ARITHMETIC[problem.precision]):
        tiles = problem.groups * tiling.count(problem.group_filters, problem.batch * problem.plane)
        filling = parts.FULL_UNIT // 2 * device.compute_units // (tiles * tiling.lanes)
        for count in (1, max(1, min(filling, steps // SHORTEST_PART))):
            adding = LAUNCH_EFFORT * (count > 1)
            efforts[tiling, count] = effort(tiling, tiles * count, steps / count, device) + adding
    return sorted(efforts, key=efforts.__getitem__)
