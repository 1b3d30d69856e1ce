"""The plan of a whole deconvolution. Nothing comes back to the host before its end."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from math import prod

from clconv import boxes
from clconv.device import Device
from clconv.integers import ceil_div
from clconv.ops.c_types import index_type
from clconv.ops.deconvolution.tallies import report_for, tallies
from clconv.ops.fft.blocks import BATCH_AXES, Blocks, Side, merged, sides_of
from clconv.ops.fft.form import Form
from clconv.ops.fft.passes import Arguments, Passes, Source
from clconv.ops.fft.room import forms_for, roomy, ways_within, workspace_for
from clconv.ops.limits import plan_within
from clconv.ops.outputs import CLIPPED, output_defines
from clconv.ops.tensors import per_axis
from clconv.plan import Buffer, Launch, Plan, Solver, Unsupported, Work
from clconv.problem import Axis, Deconvolution
from clconv.problem.deconvolution import LEAST_KEPT, LEAST_SEEN, SMOOTHING

PIECE = 4096
MOST_SLABS = 8  # since each iteration repeats their launches
CONSTANTS = {"LEAST_SEEN": repr(LEAST_SEEN), "LEAST_KEPT": repr(LEAST_KEPT)}


class RichardsonLucy(Solver[Deconvolution, Form]):
    """Two correlations by FFT in each iteration. The channels that have PSFs of their own take turns."""

    name = "richardson-lucy"
    algo = "fft"
    shortlist = 2
    least_gain = 1.3

    def configs(self, problem: Deconvolution, device: Device) -> list[Form]:
        return forms_for(device, problem.real, max(problem.extents))

    def plan(self, problem: Deconvolution, device: Device, config: Form) -> Plan | Unsupported:
        if not problem.flops:
            return Plan(())
        sizes = [(problem.input_shape[at], problem.extents[at]) for at in problem.along]
        valid = [Axis(size + taps - 1, taps) for size, taps in sizes]
        full = [Axis(size, taps, before=taps - 1, after=taps - 1) for size, taps in sizes]
        free = device.memory_bytes - problem.least_bytes - problem.array_bytes * 9 // 8
        ways = []
        for axes in (valid, full):
            sides = sides_of([Axis(problem.batch), *axes], ["constant"] * (1 + len(axes)))
            if isinstance(fitting := ways_within(tuple(sides), config, device, free, 3), Unsupported):
                return fitting
            ways.append(fitting[0])
        nbytes = max(workspace_for(each, device, free, 3, MOST_SLABS) for each in ways)
        return plan_within(roomy(device), Iterations(problem, ways[0], ways[1], nbytes).launches())


class Iterations:
    """The launches, from the blocks of the convolution and those of its adjoint."""

    def __init__(
        self, problem: Deconvolution, blurring: Blocks, adjoint: Blocks, workspace_bytes: int
    ) -> None:
        self.problem, self.form, real = problem, blurring.form, problem.real
        cells = max(problem.batch * problem.estimate_cells, prod(problem.input_shape), workspace_bytes // 4)
        self.index, workspace = index_type(cells), Buffer("blocks", workspace_bytes)
        self.blurring = Passes(blurring, workspace, "the PSF", real, self.index)
        self.adjoint = Passes(adjoint, workspace, "its adjoint", real, self.index)

        def array(name: str, cells: int) -> Buffer:
            return Buffer(name, problem.batch * cells * problem.sum_bytes)

        self.data, self.ratio = (array(name, problem.image_cells) for name in ("data", "ratio"))
        self.estimate, self.seen = (array(name, problem.estimate_cells) for name in ("estimate", "seen"))
        self.previous = array("previous", problem.estimate_cells) if problem.accelerate else None
        self.damping = array("damping", problem.estimate_cells) if problem.tv else None
        self.weights = Buffer("weights", problem.tensor_bytes["weights"], "operand")
        self.background_at = 2 * problem.psfs * problem.terms
        self.whole, self.report = tallies("whole", 1, real), report_for(problem.iterations, real)

    def launches(self) -> Iterator[Launch]:
        """Each estimate is blurred once: for its fit, and for the next step."""
        problem = self.problem
        dividing, fits = self._dividing()
        correlating = [
            [*self.adjoint.correlating(slab, Source(self.ratio, problem.real))] for slab in self.adjoint.slabs
        ]
        damping = [self._on_cells("damp", "WIDE", self.estimate, self.weights, self.damping)] * problem.tv
        steps: list[Launch] = []
        for step in range(1 + problem.iterations):
            steps += damping if step else []
            for slab, launches in zip(self.adjoint.slabs, correlating, strict=True):
                arguments = step, self.seen, self.estimate, self.previous, self.damping
                steps += [*launches, self._last(self.adjoint, slab, "update", arguments)]
            steps += dividing
            steps += [self._adding(fits, 1, None, self.report, step)] if step else []
        for channel in range(problem.psfs):
            for number, passes in enumerate((self.blurring, self.adjoint)):
                taps = Source(self.weights, problem.real, (2 * channel + number) * problem.terms)
                yield from (replace(each, once=False) for each in passes.preparing(taps))
            yield from self._starting(channel)
            yield from steps
            output = (
                Buffer("output", problem.tensor_bytes["output"], "result"),
                CLIPPED if problem.clips else None,
            )
            yield self._on_cells("store", "OUT", self.estimate, self.data, *output, channel=channel)

    def _starting(self, channel: int) -> Iterator[Launch]:
        """The mask goes where the ratio will, as the input of step 0."""
        problem = self.problem
        pieces = tallies("tallies of the pieces", self._pieces("SIZE"), problem.real)
        images = tallies("tallies of the images", problem.batch, problem.real)
        source = Buffer("input", problem.tensor_bytes["input"], "operand")
        yield self._on_cells("load", "SIZE", source, self.data, self.ratio, pieces, channel=channel)
        yield self._adding(pieces, problem.batch, images)
        yield self._adding(images, 1, self.whole)
        yield self._adding(self.whole, 1, None, self.report)
        yield self._on_cells("start", "WIDE", images, self.estimate)

    def _dividing(self) -> tuple[list[Launch], Buffer]:
        """From the estimate to the ratio, and the buffer in which that leaves the parts of the fit."""
        passes, real = self.blurring, self.problem.real
        counts = [self._last(passes, slab, "divide", ()).groups for slab in passes.slabs]
        fits, launches = tallies("tallies of the fit", sum(counts), real), []
        arguments = self.data, self.weights, self.whole, self.ratio, fits
        for slab, first_tally in zip(passes.slabs, accumulate(counts, initial=0), strict=False):
            launches += [*passes.correlating(slab, Source(self.estimate, real))]
            launches += [self._last(passes, slab, "divide", arguments, first_tally)]
        return launches, fits

    def _last(
        self, passes: Passes, slab: range, kernel: str, arguments: Arguments, first_tally: int = 0
    ) -> Launch:
        extents = {"BACKGROUND_AT": self.background_at, "FIRST_TALLY": first_tally}
        return replace(
            passes.last(slab, "deconvolution/steps.cl", kernel, CONSTANTS, extents, arguments), stage=kernel
        )

    def _adding(
        self, parts: Buffer, groups: int, totals: Buffer | None, report: Buffer | None = None, entry: int = 0
    ) -> Launch:
        launch = self._on_cells(
            "add_tallies", "SIZE", parts, parts.nbytes // self.whole.nbytes // groups, totals, report, entry
        )
        return replace(launch, stage="sum", groups=groups, work=Work(0, 0, 0, 0, parts.nbytes))

    def _pieces(self, array: str) -> int:
        depth, height, width = self._shapes[array]
        return self.problem.batch * depth * height * ceil_div(width, PIECE)

    def _on_cells(self, kernel: str, array: str, *arguments: Buffer | int | None, channel: int = 0) -> Launch:
        """A kernel of arrays.cl, over the cells whose extents have this name there."""
        problem, sides = self.problem, self._sides
        own = Side() if problem.channels is None else sides[problem.channels]
        defines = self.form.defines | Source(self.data, problem.stored).defines
        defines |= output_defines(problem.dtype, problem.clips)
        nbytes = problem.batch * prod(self._shapes[array]) * problem.sum_bytes
        return Launch(
            "deconvolution/arrays.cl",
            kernel,
            stage=kernel,
            defines=defines | {"INDEX": self.index, "PIECE": PIECE, "SMOOTHING": SMOOTHING},
            extents=self._extents
            | {"FIRST_IN": channel * own.in_pitch, "FIRST_OUT": channel * own.out_pitch},
            arguments=arguments,
            groups=self._pieces(array),
            group_size=self.form.group_size,
            work=Work.of_moving(nbytes, 0.5),
            specialises=False,
        )

    @cached_property
    def _sides(self) -> list[Side]:
        shapes = self.problem.input_shape, self.problem.output_shape
        columns = zip(shapes[0], *map(boxes.pitches, shapes), strict=True)
        return [Side(Axis(size), in_pitch=source, out_pitch=target) for size, source, target in columns]

    def _along(self, values: list[int] | tuple[int, ...], absent: int) -> list[int]:
        """Those for the depth, the height and the width, from those for all axes."""
        return [absent, absent, *(values[at] for at in self.problem.along)][-3:]

    @cached_property
    def _shapes(self) -> dict[str, list[int]]:
        problem = self.problem
        wide = [size + taps - 1 for size, taps in zip(problem.input_shape, problem.extents, strict=True)]
        shapes = {"SIZE": problem.input_shape, "OUT": problem.output_shape, "WIDE": tuple(wide)}
        return {name: self._along(shape, 1) for name, shape in shapes.items()}

    @cached_property
    def _extents(self) -> dict[str, int | tuple[int, ...]]:
        problem, sides = self.problem, self._sides
        others = merged(
            [each for at, each in enumerate(sides) if at not in (*problem.along, problem.channels)]
        )
        batches = (*others, *[Side()] * (BATCH_AXES + 1))[: BATCH_AXES + 1]  # the channels may part one more
        lists = self._shapes | {
            "IN_PITCH": self._along([each.in_pitch for each in sides], 0),
            "OUT_PITCH": self._along([each.out_pitch for each in sides], 0),
            "MARGIN": self._along([before for before, _ in problem.margins], 0),
            "REACH": self._along([(taps - 1) // 2 for taps in problem.extents], 0),
        }
        return {
            **{key: value for name, values in lists.items() for key, value in per_axis(name, values).items()},
            "TV_AT": self.background_at + 1,
            "BATCHES": tuple(each.axis.size for each in batches),
            "IN_BATCH_PITCHES": tuple(each.in_pitch for each in batches),
            "OUT_BATCH_PITCHES": tuple(each.out_pitch for each in batches),
        }
