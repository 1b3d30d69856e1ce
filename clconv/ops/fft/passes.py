"""The launches that cross-correlate blocks with taps, up to a last pass that the caller supplies.

They fuse the product with the transforms around it, and skip lines of zeros, as in Tolmachev, "VkFFT: a
performant, cross-platform and open-source GPU FFT library" (2023).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from clconv.integers import ceil_div, round_up
from clconv.ops.c_types import c_type, carrier
from clconv.ops.fft.blocks import Blocks
from clconv.ops.fft.form import Table, Transform
from clconv.plan import Buffer, Launch, Work

MOST_TABLES = 9
TWIDDLE_INSTRUCTIONS = 200

Arguments = tuple[Buffer | int | None, ...]
Extents = Mapping[str, int | tuple[int, ...]]


class Source(NamedTuple):
    """An array of this type in a buffer, from an item on."""

    buffer: Buffer
    dtype: str
    first: int = 0

    @property
    def defines(self) -> dict[str, int | str]:
        return {
            "SOURCE": carrier(self.dtype),
            "HALF_SOURCE": int(self.dtype == "float16"),
            "BFLOAT_SOURCE": int(self.dtype == "bfloat16"),
        }


@dataclass(frozen=True)
class Passes:
    """They take as many pairs at once as `workspace` holds. `name` tells their tables from others'.

    `tap` is the taps' type, and `index` that of offsets. gate.cl explains the `gate`.
    """

    blocks: Blocks
    workspace: Buffer
    name: str
    tap: str
    index: str
    gate: Buffer | None = None

    @property
    def slabs(self) -> list[range]:
        """The numbers of the pairs that are transformed together."""
        pairs = range(self.blocks.pairs)
        most = len(pairs) if self.blocks.in_one_pass else self.workspace.nbytes // self.spectrum.nbytes
        return [pairs[first : first + most] for first in pairs[::most]]

    @property
    def spectrum(self) -> Buffer:
        return Buffer(f"spectrum of {self.name}", self.blocks.member_count * self.blocks.pair_bytes)

    @property
    def twiddles(self) -> Buffer:
        return Buffer(f"twiddles of {self.name}", self._twiddles_before(3) * self.blocks.form.item_bytes)

    def preparing(self, taps: Source) -> list[Launch]:
        """Make the tables and the taps' spectrum. Behind a gate, that cannot be done once for all inputs."""
        own = replace(self, blocks=self.blocks.of_taps(), workspace=self.spectrum)
        launches = self._tabulating(), *own.transforming(range(1), taps)
        return [replace(each, stage="transform taps", once=not self.gate) for each in launches]

    def correlating(self, slab: range, source: Source, outside: Source | None = None) -> Iterator[Launch]:
        """All passes but the last. `outside` starts with the value past the ends, if that may not be 0."""
        if self.blocks.in_one_pass:
            return
        yield from self._forward(slab, source, outside)
        yield self._columns(1, len(slab), True, True)
        if 0 in self.blocks.transformed:
            yield self._columns(0, len(slab), False, True)

    def transforming(self, slab: range, source: Source) -> Iterator[Launch]:
        """Leave whole spectra in the workspace."""
        yield from self._forward(slab, source, None)
        if 1 in self.blocks.transformed:
            yield self._columns(1, len(slab), True, False)

    def restoring(self, slab: range) -> list[Launch]:
        """From whole spectra, all passes but the last."""
        return [
            self._columns(axis, len(slab), False, True) for axis in (1, 0) if axis in self.blocks.transformed
        ]

    def last(
        self,
        slab: range,
        file: str,
        kernel: str,
        defines: Mapping[str, int | str],
        extents: Extents,
        arguments: Arguments,
    ) -> Launch:
        """A kernel of runs.cl, which also takes these arguments."""
        (depth, height, _), in_one_pass = self.blocks.cuts, self.blocks.in_one_pass
        launch = self._lines(slab, depth.step, height.step, file, kernel, 1 + in_one_pass)
        return replace(
            launch,
            stage="transform, multiply and invert" if in_one_pass else "inverse transform",
            defines={**launch.defines, **defines},
            extents={**launch.extents, **extents},
            arguments=(
                self.gate,
                self.spectrum if in_one_pass else self.workspace,
                self.twiddles,
                *arguments,
            ),
        )

    def _transform(self, axis: int) -> Transform:
        return self.blocks.form.transform(self.blocks.cuts[axis].length, axis < 2)

    def _tables_before(self, axis: int) -> list[Table]:
        return [table for at in self.blocks.transformed if at < axis for table in self._transform(at).tables]

    def _twiddles_before(self, axis: int) -> int:
        return sum(map(prod, self._tables_before(axis)))

    def _tabulating(self) -> Launch:
        form, tables = self.blocks.form, (*self._tables_before(3), *[(0, 0)] * MOST_TABLES)[:MOST_TABLES]
        return Launch(
            "fft/twiddles.cl",
            "tabulate",
            "transform taps",
            form.defines | {"INDEX": self.index},
            dict(zip(("RADICES", "STRIDES"), zip(*tables, strict=True), strict=True)),
            (self.gate, self.twiddles),
            ceil_div(self._twiddles_before(3), form.group_size),
            form.group_size,
            Work(0, TWIDDLE_INSTRUCTIONS, 1, 32, self.twiddles.nbytes),
            specialises=False,
        )

    def _forward(self, slab: range, source: Source, outside: Source | None) -> Iterator[Launch]:
        depth, height, _ = self.blocks.cuts
        file = f"fft/{self.blocks.form.folder}/first.cl"
        launch = self._lines(slab, depth.filled, height.filled, file, "first_pass", 1)
        yield replace(
            launch,
            defines={**launch.defines, **source.defines},
            extents={
                **launch.extents,
                "FIRST_IN": source.first,
                "OUTSIDE_AT": outside.first if outside else 0,
            },
            arguments=(*launch.arguments, source.buffer, outside.buffer if outside else None),
        )
        if 0 in self.blocks.transformed:
            yield self._columns(0, len(slab), True, False)

    def _lines(self, slab: range, planes: int, rows: int, file: str, kernel: str, transforms: int) -> Launch:
        blocks, form = self.blocks, self.blocks.form
        own = {"PAIRS": len(slab) * blocks.member_count, "PLANES": planes, "ROWS": round_up(rows, form.lanes)}
        lines, length = prod(own.values()), blocks.cuts[2].length
        array_bytes = 2 * np.dtype(self.tap).itemsize
        nbytes = lines * length * (array_bytes + (array_bytes if blocks.in_one_pass else form.item_bytes))
        work = form.work(length, False, transforms, nbytes, blocks.sides[2].in_pitch != 1)
        extents = (
            blocks.extents | own | {"FIRST_PAIR": slab.start, "FIRST_IN": 0, "FIRST_OUT": 0, "OUTSIDE_AT": 0}
        )
        launch = self._launch(2, file, kernel, ceil_div(lines, self._transform(2).width), extents, work)
        types = {"TAP": c_type(self.tap), **Source(self.workspace, self.tap).defines}
        return replace(launch, defines={**launch.defines, **types})

    def _columns(self, axis: int, pairs: int, forward: bool, backward: bool) -> Launch:
        """The depth is transformed before the height, and back after it, so only for the rows that count."""
        blocks, form, multiplies = self.blocks, self.blocks.form, forward and backward
        depth, height, width = blocks.cuts
        cut, pairs = blocks.cuts[axis], pairs * blocks.member_count
        others = depth.length if axis else height.filled if forward else height.step
        pitches = (height.length + 1, 1) if form.in_panels else (height.length * width.length, width.length)
        extents = {
            "PITCH": pitches[axis],
            "FILLED": (filled := cut.filled if forward else cut.length),
            "KEPT": (kept := cut.step if backward else cut.length),
            "OTHERS": others,
            "OTHER_PITCH": pitches[1 - axis],
            "VOLUME": blocks.volume,
        }
        if form.in_panels:
            kernel = "columns"
            extents |= {"LENGTH": cut.length, "FORWARD": int(forward), "BACKWARD": int(backward)}
            extents |= {"STRIPS": width.length // form.lanes, "STRIP_PITCH": depth.length * pitches[0]}
        else:
            kernel = f"{'filter' if multiplies else 'forward' if forward else 'backward'}_columns"
            extents |= {"PAIRS": pairs, "LENGTH_W": width.length}
        nbytes = others * width.length * form.item_bytes * (pairs * (filled + kept) + multiplies * cut.length)
        groups = pairs * ceil_div(others * width.length, self._transform(axis).width)
        work = form.work(cut.length, True, forward + backward, nbytes, False)
        launch = self._launch(axis, f"fft/{form.folder}/columns.cl", kernel, groups, extents, work)
        return replace(
            launch,
            stage="multiply" if multiplies else "transform" if forward else "inverse transform",
            arguments=(*launch.arguments, self.spectrum if multiplies else None),
        )

    def _launch(self, axis: int, file: str, kernel: str, groups: int, extents: Extents, work: Work) -> Launch:
        transform = self._transform(axis)
        return Launch(
            file,
            kernel,
            "transform",
            {**transform.defines, "INDEX": self.index},
            {**extents, "TWIDDLES_AT": self._twiddles_before(axis), "ZERO": 0},
            (self.gate, self.workspace, self.twiddles),
            groups,
            transform.group_size,
            work,
            transform.local_bytes,
            specialises=False,
        )
