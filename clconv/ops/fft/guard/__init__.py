"""The launches around a filter's transforms that keep each output to its window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt, prod

import numpy as np

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.c_types import c_type
from clconv.ops.fft.blocks import Side, parted, side_extents
from clconv.ops.fft.panels import lanes_for, takes_panels
from clconv.ops.fft.passes import Arguments, Source
from clconv.ops.outputs import CLIPPED, output_defines
from clconv.ops.tensors import per_axis
from clconv.plan import Buffer, Launch, Work
from clconv.problem import Filter

COLUMNS, TURNS, KINDS, BEAMS, SPAN, PROBES = 64, 32, 2, 4, 8, 64
CELLS = (4, 8, COLUMNS), (1, 32, COLUMNS), (1, 4, 8 * COLUMNS), (1, 1, 32 * COLUMNS)
WALKING = 0.02  # what each cell under a window costs an output, beside being in a cell itself
SPARSE_TERMS = 24  # for each output, up to which plain sums are quicker than transforms
LEAST_FLUSH, ITEM_INSTRUCTIONS = 256, 30
GROUP_SIZES = {"survey": 256, "mend": 128}
GATE_BYTES = 16
NARROW, WIDE = Buffer("narrow gate", GATE_BYTES), Buffer("wide gate", GATE_BYTES)

WINDOW_BOUNDS = {"fp32": 1e-4, "fp64": 1e-8}  # of an output's error, over its window's sum of magnitudes
# More than any output errs by, in roundings. In float64 they are of |input| |taps|, in L2 norms.
WIDE_ROUNDINGS = 16
# In float32 that would leave all outputs in doubt, so each way in which errors spread has its own count.
# The worst of flat regions, waves, lines and points, under boxes, bells and noise, errs by half their sum.
NARROW_ROUNDINGS = {
    "RMS": 24,  # of the brightest region's root mean square, times the taps' norm
    "PEAK": 2,  # of the largest value, times the largest tap
    "GAIN": 8,  # of the brightest region's mean size, times the largest gain at any frequency
    "OUTPUT": 12,  # of the largest output
}


def doubts(precision: str | None) -> dict[str, str]:
    """Each term's factor in an `enough`. With no precision, only outputs that overflow are doubtful."""

    def factor(roundings: int, real: str) -> str:
        share = float(np.finfo(real).epsneg) / WINDOW_BOUNDS[precision] if precision else 0
        return f"((REAL){roundings * share!r})"

    narrow = {f"{name}_DOUBT": factor(count, "float32") for name, count in NARROW_ROUNDINGS.items()}
    return narrow | {"WIDE_DOUBT": factor(WIDE_ROUNDINGS, "float64")}


@dataclass(frozen=True)
class Guard:
    """`precision` is the one whose bound each output is held to, if any."""

    problem: Filter
    device: Device
    all_sides: tuple[Side, ...]
    taps: Source
    index: str
    precision: str | None

    @cached_property
    def _parted(self) -> tuple[Sequence[Side], Sequence[Side]]:
        """The depth, the height and the width, and the batches. Signals lie side by side as rows."""
        filtered, batches = parted(self.all_sides)
        rows = batches[: len(filtered) == 1]
        return (Side(), Side(), *rows, *filtered)[-3:], batches[len(rows) :]

    @cached_property
    def cell(self) -> tuple[int, ...]:
        def cost(cell: tuple[int, ...]) -> float:
            axes = [(side.axis, extent) for side, extent in zip(self._parted[0], cell, strict=True)]
            reach = prod(1 + ceil_div(axis.taps - 1, extent) for axis, extent in axes)
            return prod(ceil_div(axis.padded, extent) for axis, extent in axes) * (1 + WALKING * reach)

        return min(CELLS, key=cost)

    @property
    def images(self) -> int:
        return prod(side.axis.size for side in self._parted[1])

    def cells(self, name: str) -> list[int]:
        """Along each axis, of the extent with this name."""
        return [*map(ceil_div, (getattr(side.axis, name) for side in self._parted[0]), self.cell)]

    @property
    def reach(self) -> int:
        """The items that its cells hold."""
        return self.images * prod(self.cells("padded")) * COLUMNS * TURNS

    @cached_property
    def buffers(self) -> dict[str, Buffer]:
        cells, size = round_up(self.images * prod(self.cells("padded")), SPAN), self.problem.sum_bytes
        sizes = {  # of the structs in cells.cl
            "marks": cells * COLUMNS * (KINDS * 4 + BEAMS * 2),
            "masks": cells * KINDS * 8,
            "measures": (2 * PROBES + cells // SPAN) * self._measure_bytes,
            "verdict": 8 + 3 * size + PROBES * (16 + round_up(12, size) + size),
        }
        if self.problem.dtype != self.problem.real:
            sizes["sums"] = prod(self.problem.output_shape) * size
        return {name: Buffer(name, nbytes) for name, nbytes in sizes.items()}

    @property
    def input(self) -> Source:
        return Source(Buffer("input", self.problem.tensor_bytes["input"], "operand"), self.problem.stored)

    @property
    def output(self) -> Buffer:
        return Buffer("output", self.problem.tensor_bytes["output"], "result")

    @property
    def sums(self) -> Buffer:
        """Where the transforms leave their results."""
        return self.buffers.get("sums", self.output)

    @property
    def outside_at(self) -> int:
        return self.taps.first + prod(self.problem.weight_shape)

    def surveying(self, narrow: Buffer | None, block_items: int) -> list[Launch]:
        """For transforms whose smallest blocks have so many items."""
        own, problem, padded = self.buffers, self.problem, [side.axis.padded for side in self._parted[0]]
        measures, group_size = own["measures"].nbytes // self._measure_bytes, self._group_size("survey")
        extents = {
            "MEASURES": measures,
            "SAMPLE": min(SPAN * prod(map(min, padded, self.cell)), prod(padded), block_items),
            "MOST_NONZERO": min(
                SPARSE_TERMS * prod(problem.output_shape) // prod(problem.weight_shape), 2**30
            ),
        }
        work = self._work(SPAN * COLUMNS * TURNS / group_size, self.input.buffer.nbytes + own["marks"].nbytes)
        arguments = self.input.buffer, self.taps.buffer, own["marks"], own["masks"], own["measures"]
        survey = self._launch("survey", "survey", {}, extents, arguments, measures, work)
        judge = replace(
            survey,
            kernel="judge",
            arguments=(self.taps.buffer, own["measures"], own["verdict"], narrow, WIDE),
            groups=1,
            work=self._work(measures * self._lanes / group_size, own["measures"].nbytes),
        )
        return [survey, judge]

    def checking(self) -> Launch:
        marks = self.buffers["marks"]
        launch = self._on_strands("check", (NARROW, WIDE, marks, self.sums), 2 * marks.nbytes)
        return replace(launch, stage="vouch")  # the host has a stage named check

    def mending(self, narrow: Buffer | None) -> Launch:
        own, clipped = self.buffers, CLIPPED if self.problem.clips else None
        arguments = narrow, WIDE, own["marks"], own["masks"], own.get("sums"), self.output, clipped
        return self._on_strands("mend", arguments, (self.sums.nbytes + self.output.nbytes) * ("sums" in own))

    def _on_strands(self, kernel: str, arguments: Arguments, nbytes: int) -> Launch:
        """Its work counts only what usual data needs, which is to move so many bytes."""
        problem, strands = self.problem, self.images * prod(self.cells("outputs")) * COLUMNS // self._lanes
        return self._launch(
            "mend",
            kernel,
            output_defines(problem.dtype, problem.clips),
            {"FLUSH": max(LEAST_FLUSH, isqrt(prod(problem.weight_shape)))},
            (self.input.buffer, self.taps.buffer, self.buffers["verdict"], *arguments),
            ceil_div(strands, self._group_size("mend")),
            self._work(TURNS * self._lanes if nbytes else 1, nbytes),
        )

    def _work(self, items: float, nbytes: int) -> Work:
        """Of work-items that each look at so many items."""
        efficiency = 2 if takes_panels(self.device) else 0.65
        return Work(0, items * ITEM_INSTRUCTIONS / self._lanes, 4, 64, nbytes, efficiency)

    @property
    def _lanes(self) -> int:
        return lanes_for(self.device, self.problem.real) if takes_panels(self.device) else 1

    @property
    def _measure_bytes(self) -> int:
        return 5 * self.problem.sum_bytes + 8

    def _group_size(self, file: str) -> int:
        return 1 if takes_panels(self.device) else min(GROUP_SIZES[file], self.device.max_group_size)

    def _local_bytes(self, file: str) -> int:
        """Of the kernel in the file that takes the most."""
        group_size, index_bytes = self._group_size(file), 4 if self.index == "int" else 8
        if file == "mend":
            return group_size * (2 * TURNS + 6 * index_bytes) + 16
        return (
            SPAN * (TURNS * (3 * index_bytes + 16) + KINDS * COLUMNS * 4) + group_size * self._measure_bytes
        )

    def _launch(
        self,
        file: str,
        kernel: str,
        defines: Mapping[str, int | str],
        extents: Mapping[str, int],
        arguments: Arguments,
        groups: int,
        work: Work,
    ) -> Launch:
        real, (planes, rows, cols) = c_type(self.problem.real), self.cell
        sizes = per_axis("CELL", (planes, rows, cols // COLUMNS)) | {"SPAN": SPAN, "PROBES": PROBES}
        types = {"REAL": real, "TAP": real, "INDEX": self.index, "LANES": self._lanes, **self.input.defines}
        return Launch(
            f"fft/guard/{file}.cl",
            kernel,
            kernel,
            {**types, **sizes, **doubts(self.precision), **defines},
            {**self._extents, **extents},
            arguments,
            groups,
            self._group_size(file),
            work,
            0 if takes_panels(self.device) else self._local_bytes(file),
            specialises=False,
        )

    @cached_property
    def _extents(self) -> dict[str, int | tuple[int, ...]]:
        sides, batches = self._parted
        return {
            **side_extents(sides, batches),
            **per_axis("TAPS", (side.axis.taps for side in sides)),
            **per_axis("IN_CELLS", self.cells("padded")),
            **per_axis("OUT_CELLS", self.cells("outputs")),
            "IMAGES": self.images,
            "FIRST_TAP": self.taps.first,
            "ALL_TAPS": prod(self.problem.weight_shape),
            "OUTSIDE_AT": self.outside_at,
        }
