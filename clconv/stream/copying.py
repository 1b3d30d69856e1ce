"""Transpose a tensor into another, a block at a time."""

import warnings
from contextlib import ExitStack
from math import prod

import numpy as np

from clconv import boxes, files
from clconv.errors import size_text
from clconv.files.inherit import Origin
from clconv.files.output import NEW_CHUNK_BYTES, Output
from clconv.files.tensor import Leeway, Tensor
from clconv.integers import ceil_div, even_share
from clconv.problem.transpose import permuted
from clconv.stream.worker import Advance, Worker


class Copying:
    """Blocks are whole chunks where the budget allows, so that each is unpacked, and packed, once."""

    def __init__(self, worker: Worker, source: Tensor, compresses: bool) -> None:
        self.worker, self.source = worker, source
        problem = worker.problem
        self.chunks = source.chunks
        whole = not problem.nbytes or worker.holds_all()
        if compresses and problem.nbytes and problem.shape and not self.chunks:
            most = min(NEW_CHUNK_BYTES, worker.block_bytes) // problem.dtype.itemsize
            self.chunks = boxes.longest_runs(problem.shape, problem.axes, most)
        self.sides = tuple(max(1, extent) for extent in problem.shape) if whole else self._block_sides()
        worker.prepare([problem.shape] if whole else boxes.shapes(problem.shape, self.sides))

    @property
    def blocks(self) -> int:
        return boxes.count(self.worker.problem.shape, self.sides)

    def _block_sides(self) -> tuple[int, ...]:
        self.worker.require_blocks()
        problem = self.worker.problem
        most = self.worker.block_bytes // problem.dtype.itemsize
        single = (1,) * len(problem.shape)
        grain = tuple(map(min, self.chunks or single, problem.shape))
        if prod(grain) > most:
            if self.source.compression:
                chunk = size_text(prod(grain) * problem.dtype.itemsize)
                warnings.warn(
                    f"Chunks of {chunk} are too large for --max-memory, so each is unpacked several times, "
                    "and HDF5 holds one beyond the budget.",
                    stacklevel=1,
                )
            grain = single
        grains = [*map(ceil_div, problem.shape, grain)]
        counts = boxes.longest_runs(grains, problem.axes, most // prod(grain))
        return tuple(
            min(extent, even_share(total, count) * side)
            for extent, total, count, side in zip(problem.shape, grains, counts, grain, strict=True)
        )

    def run(self, target: Output, advance: Advance) -> None:
        worker, problem, timeline = self.worker, self.worker.problem, self.worker.timeline
        chunks = self.chunks and permuted(self.chunks, problem.axes)
        with ExitStack() as closing:
            with timeline.stage("read"):
                spill = None if self.blocks == 1 else target.path.resolve().parent
                read = closing.enter_context(files.read_blocks(self.source, Leeway(spill)))
            write = closing.enter_context(
                target.writing(problem.output_shape, problem.dtype, chunks, Origin(self.source, problem.axes))
            )
            for done, box in enumerate(boxes.cut(problem.shape, self.sides), 1):
                shape = boxes.shape_of(box)
                nbytes = prod(shape) * problem.dtype.itemsize
                if not nbytes:
                    break
                data = np.empty(nbytes, np.uint8)
                with timeline.stage("read", nbytes):
                    read(box, data)
                data = worker.transpose(shape, data)
                with timeline.stage("write", nbytes):
                    write(permuted(box, problem.axes), data)
                del data  # before the next block is read
                advance(done / self.blocks)
            with timeline.stage("write"):
                closing.close()
