"""The solvers of filters by FFT."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from clconv.device import Device
from clconv.ops.c_types import index_type
from clconv.ops.fft.blocks import Blocks, sides_of
from clconv.ops.fft.form import Form
from clconv.ops.fft.guard import NARROW, WIDE, Guard
from clconv.ops.fft.passes import Passes, Source
from clconv.ops.fft.room import forms_for, roomy, ways_within, workspace_for
from clconv.ops.filters import FilterSolver
from clconv.ops.limits import plan_within
from clconv.plan import Accuracy, Buffer, Launch, Plan, Unsupported, Work
from clconv.problem import Filter

MOST_SLABS = 32
LEAST_NARROW_OUTPUTS = 2**20  # for fewer, float32 would not repay its launches and builds
PLAIN_BOUNDS = {"fp32": 1e-5, "fp64": 1e-13}


class PlainFft(FilterSolver[Form]):
    """Transforms in the type of the sums. NaN and Inf stay in their windows, but rounding errors do not.

    The workspace is at least two complex blocks: one for the taps' spectrum, and one for the data's.
    """

    name = "fft-plain"
    algo = "fft"
    shortlist = 2
    least_gain = 1.3
    mixes_modes = True
    guards = False  # each output's error

    def accuracy(self, problem: Filter) -> Accuracy:
        return Accuracy(max(problem.error_bound, PLAIN_BOUNDS[problem.precision]), mixes_windows=True)

    def configs(self, problem: Filter, device: Device) -> list[Form]:
        return forms_for(device, "float64" if self.guards else problem.real, max(problem.weight_shape))

    def forms(self, problem: Filter, device: Device, config: Form) -> list[Form]:
        """Those that are tried in turn."""
        return [config]

    def title(self, config: Form, plan: Plan) -> str:
        extents = next((each.extents for each in plan.launches if each.kernel == "last_pass"), {})
        shape = "x".join(str(each) for axis in "DHW" if (each := extents.get(f"LENGTH_{axis}", 1)) != 1)
        return f"blocks of {shape}, {config}" if shape else str(config)

    def plan_at(
        self, problem: Filter, device: Device, config: Form, taps: Buffer, first_tap: int
    ) -> Plan | Unsupported:
        if config.real == "float64" and "fp64" not in device.features:
            return Unsupported("needs float64, which the device lacks")
        sides = tuple(sides_of(problem.axes, [*map(problem.mode_along, range(len(problem.axes)))]))
        precision = problem.precision if self.guards else None
        guard = Guard(problem, device, sides, Source(taps, problem.real, first_tap), "int", precision)
        free = device.memory_bytes - problem.least_bytes - (taps.nbytes - problem.tensor_bytes["weights"])
        free -= sum(each.nbytes for each in guard.buffers.values())
        cuts: list[Blocks] = []
        for form in self.forms(problem, device, config):
            if isinstance(ways := ways_within(sides, form, device, free, 2, one_pass=True), Unsupported):
                return ways
            cuts.append(ways[0])
        workspace_bytes = [workspace_for(each, device, free, 2, MOST_SLABS) for each in cuts]
        reach = max(prod(axis.padded for axis in problem.axes), max(workspace_bytes) // 8, guard.reach)
        guard = replace(guard, index=index_type(reach))
        return plan_within(roomy(device), launches(guard, cuts, workspace_bytes))


class GuardedFft(PlainFft):
    """Transforms in float32 or else in float64, and the plain sum for outputs that neither can vouch for."""

    name = "fft-guarded"
    guards = True

    def accuracy(self, problem: Filter) -> Accuracy:
        """Wide integers are given fp64 so that their sums stay exact, which takes the plain sum."""
        stored = np.dtype(problem.stored)
        is_exact = problem.precision == "fp64" and stored.kind in "iu" and stored.itemsize > 2
        return Accuracy(problem.error_bound, mixes_windows=is_exact)

    def forms(self, problem: Filter, device: Device, config: Form) -> list[Form]:
        """An integer output must round its halves as the plain sum's would, so it gets no float32."""
        is_small = prod(problem.output_shape) < LEAST_NARROW_OUTPUTS
        if is_small or problem.precision != "fp32" or np.dtype(problem.dtype).kind != "f":
            return [config]
        number = self.configs(problem, device).index(config)
        return [forms_for(device, "float32", max(problem.weight_shape))[number], config]


def launches(guard: Guard, cuts: list[Blocks], workspace_bytes: list[int]) -> Iterator[Launch]:
    """The last blocks have the wide gate. After narrow ones they seldom run, and take their memory."""
    narrow = NARROW if len(cuts) > 1 else None
    shared = Buffer("blocks", max(workspace_bytes)), Buffer("spectrum", max(each.pair_bytes for each in cuts))

    def filtering(number: int, gate: Buffer) -> Iterator[Launch]:
        workspace = Buffer("blocks", workspace_bytes[number])
        passes = Passes(cuts[number], workspace, f"the {gate.name}", guard.problem.real, guard.index, gate)
        names = dict(zip((workspace.name, passes.spectrum.name), shared, strict=True))
        preparing = passes if narrow else replace(passes, gate=None)
        return (each.rebound(names) for each in (*preparing.preparing(guard.taps), *sums_by(passes, guard)))

    yield from guard.surveying(narrow, min(each.volume for each in cuts))
    if narrow:
        yield from filtering(0, narrow)
        yield guard.checking()
        yield from map(seldom_run, filtering(1, WIDE))
    else:
        yield from filtering(0, WIDE)
    yield guard.mending(narrow)


def seldom_run(launch: Launch) -> Launch:
    """It counts as one whose gate is shut."""
    return replace(launch, stage="again in float64", work=Work(0, 10, 1, launch.work.registers, 0))


def sums_by(passes: Passes, guard: Guard) -> Iterator[Launch]:
    source, outside = guard.input, guard.taps._replace(first=guard.outside_at)
    in_one_pass = passes.blocks.in_one_pass
    defines = {"IN_ONE_PASS": int(in_one_pass), **(source.defines if in_one_pass else {})}
    arguments = source.buffer, outside.buffer, guard.sums
    for slab in passes.slabs:
        yield from passes.correlating(slab, source, outside)
        yield passes.last(slab, "fft/last.cl", "last_pass", defines, {"OUTSIDE_AT": outside.first}, arguments)
