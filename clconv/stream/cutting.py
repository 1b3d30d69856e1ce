"""Choose the blocks of a convolution or a filter: those that fit, and take the least reading and writing."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from math import gcd, prod
from pathlib import Path

import numpy as np

from clconv import boxes
from clconv.device import Device
from clconv.errors import InputError, size_text
from clconv.files.tensor import Tensor
from clconv.integers import ceil_div, floor_power_of_two, round_up
from clconv.job.memory import least_block, limited, usable_bytes
from clconv.problem import Conv, Filter
from clconv.stream.blocks import Blocks, Track, tracks_of

LANES = 4  # blocks under way at once: being read, computed and written, and one to spare
# Bytes. A larger job is cut even if it fits, so that its stages overlap; but layers are tuned as a whole.
LARGEST_WHOLE = {"filter": 2**26, "layer": 2**30}
MOST_WASTE = 1 / 8  # of an axis, by which the last block may run over its end
# Costs, as the bytes that could be moved in the same time:
RUN_COST = 2**15  # of each separate read or write
BLOCK_COST = 2**21  # of each block's launches and waits
MEMORY_COST = 2  # of each byte that is pinned, or touched for the first time
UNPACKING_COST = 4  # of each byte of a compressed chunk


@dataclass(frozen=True)
class Cut:
    """Blocks, how many are under way at once, and the device as their solver should see it."""

    blocks: Blocks
    lanes: int
    device: Device


class Cutter:
    """`source` says how the input is stored, and is None for an array in memory."""

    def __init__(
        self,
        problem: Conv | Filter,
        device: Device,
        max_memory: int,
        source: Tensor | None,
        outside: float = 0,
    ) -> None:
        self.device, self.budget = device, usable_bytes(device, max_memory)
        self.whole = Blocks(problem, problem.output_shape, outside)
        self.source = source or Tensor(Path(), None, problem.input_shape, np.dtype(problem.stored))
        self.chunks = self.source.chunks or (1,) * len(problem.input_shape)

    def cut(self, only_to_fit: bool = False) -> Cut:
        whole = self.whole
        largest = LARGEST_WHOLE["filter" if isinstance(whole.problem, Filter) else "layer"]
        if not whole or (self._fits(whole, 1) and (only_to_fit or whole.problem.least_bytes <= largest)):
            return self._settled(whole, 1)
        crumb = least_block(whole.problem.tensor_bytes["output"])
        usable = [*takewhile(lambda each: each.problem.tensor_bytes["output"] >= crumb, self._ever_smaller())]
        options = [(each, min(lanes, len(each))) for lanes in (LANES, 1) for each in usable]
        if not (fitting := [option for option in options if self._fits(*option)]):
            least = min(self._memory(each, 1) for each in usable)
            raise InputError(
                f"This job needs {size_text(least)} of memory, but may use only {size_text(self.budget)}. "
                + (
                    "Raise --max-memory."
                    if least > self.budget
                    else "Its buffers are too large for the --device."
                )
            )
        return self._settled(*min(fitting, key=lambda each: self._cost(*each)))

    def _settled(self, blocks: Blocks, lanes: int) -> Cut:
        if len(blocks) > 1 and self._chunk_bytes > self.budget // 4:
            warnings.warn(
                f"Chunks of {size_text(self._chunk_bytes)} are too large for --max-memory, so each is "
                "unpacked several times, and HDF5 holds one beyond the budget.",
                stacklevel=1,
            )
        # The solver's own share is one lane's buffers, the parameters and the workspace.
        others = self._memory(blocks, lanes) - blocks.problem.least_bytes - least_workspace(blocks.problem)
        return Cut(blocks, lanes, limited(self.device, self.budget - others))

    def _ever_smaller(self) -> Iterator[Blocks]:
        """Halve the block again and again, each time along the axis where that costs least."""
        tracks, blocks = tracks_of(self.whole.whole), self.whole
        yield blocks
        while options := [
            self._halved(blocks, each) for each in tracks if blocks.sides[each.target] > each.step
        ]:
            blocks = min(options, key=lambda each: round(self._traffic(each) / self._traffic(blocks), 2))
            yield blocks

    def _halved(self, blocks: Blocks, track: Track) -> Blocks:
        """The side is whole chunks of the input where it can be, and otherwise a round number."""
        side, chunk, total = blocks.sides[track.target], self.chunks[track.source], track.axis.outputs
        unit = chunk * track.step if track.step > 1 else chunk // gcd(chunk, track.axis.stride)
        if not track.step < unit < side:
            unit = track.step * floor_power_of_two(side // (16 * track.step))
        sides = range(min(round_up(ceil_div(side, 2), unit), (side - 1) // unit * unit), 0, -unit)
        side = next((each for each in sides if -total % each <= MOST_WASTE * total), unit)
        return replace(blocks, sides=(*blocks.sides[: track.target], side, *blocks.sides[track.target + 1 :]))

    def _traffic(self, blocks: Blocks) -> float:
        """What it costs to read and write all blocks."""
        problem, whole, source = blocks.problem, blocks.whole, self.source
        read, unit_cost = [*problem.input_shape], UNPACKING_COST if source.compression else 1
        for track in blocks.cut_tracks if source.compression else ():
            chunk, lead = self.chunks[track.source], track.window(range(1)).start
            read[track.source] = min(track.axis.size, round_up(read[track.source] + lead % chunk, chunk))
        order = slice(None, None, -1 if source.fortran_order else 1)
        runs = boxes.runs(blocks.sides, whole.output_shape)
        runs += 0 if source.compression else boxes.runs(read[order], whole.input_shape[order])
        each = (
            prod(read) * source.dtype.itemsize * unit_cost + problem.tensor_bytes["output"] + RUN_COST * runs
        )
        return each * prod(whole.output_shape) / prod(blocks.sides)

    def _cost(self, blocks: Blocks, lanes: int) -> float:
        """The first block and the last overlap with nothing, and in one lane, none does."""
        unhidden = 1 if lanes == 1 else 2 / len(blocks)
        memory = lanes * blocks.problem.least_bytes + least_workspace(blocks.problem)
        return self._traffic(blocks) * (1 + unhidden) + BLOCK_COST * len(blocks) + MEMORY_COST * memory

    @property
    def _chunk_bytes(self) -> int:
        return prod(self.chunks) * self.source.dtype.itemsize if self.source.compression else 0

    def _memory(self, blocks: Blocks, lanes: int) -> int:
        """An upper bound for the host and for the device."""
        problem = blocks.problem
        ends = problem.tensor_bytes["input"] + problem.tensor_bytes["output"]
        # A block that is converted, or is not in one piece, passes through another array.
        passing = max(prod(problem.input_shape) * self.source.dtype.itemsize, *problem.tensor_bytes.values())
        unpacking = min(2 * self._chunk_bytes, self.budget // 2)
        return (
            lanes * (ends + passing) + 3 * (problem.least_bytes - ends) + least_workspace(problem) + unpacking
        )

    def _fits(self, blocks: Blocks, lanes: int) -> bool:
        largest = max(*blocks.problem.tensor_bytes.values(), least_workspace(blocks.problem))
        return self._memory(blocks, lanes) <= self.budget and largest <= self.device.max_buffer_bytes


def least_workspace(problem: Conv | Filter) -> int:
    """With this much, the usual solvers can work."""
    if isinstance(problem, Conv):
        return problem.least_bytes * (1 + problem.transposed)
    between = prod(problem.input_shape) * problem.sum_bytes * min(2, len(problem.filtered) - 1)
    return between if problem.separable else 0
