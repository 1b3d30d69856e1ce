"""What a way of cutting a job would take in memory and in time, given how its input and output are stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import gcd, prod
from typing import NamedTuple

from clconv import boxes
from clconv.boxes import Sides
from clconv.files.grid import Grid
from clconv.integers import ceil_div, round_up
from clconv.problem import Axis, Track
from clconv.stream.blocks import Blocks, blocks_along
from clconv.stream.tiles import Tiling

# A pipeline's depth is how many blocks are under way at once.
# These are the choices, each with the share of reading and writing that does not overlap.
DEPTHS = {4: 0.0, 2: 0.3, 1: 1.0}
TILE_BYTES = 2**23
TILES_IN_A_BLOCK = 4  # at least, if chunks allow
WIDEST_ITEM = 8  # bytes
MARGIN = 1.1  # of memory, for what the allocator and the libraries keep
# Times, as the bytes that all cores could copy meanwhile, at some 10 GB/s:
ROW_COST = 2**7  # of each row that is copied
READ_COST, WRITE_COST = 2**16, 2**20  # of each run in a file without chunks
PART_COST, CHUNK_PART_COST = 2**19, 2**17  # of Python's work on each part of a tile, and of a chunk
BLOCK_COST = 2**23  # of each block's launches and waits
MEMORY_COST, PINNING_COST = 2, 6  # of each byte that is touched for the first time, and pinned too
FILE_COST, FILE_THREADS = 2, 4  # of each byte that is read or written, while so many threads are at it
# Of each that is read again, since a large file does not stay in the page cache; and past a tenth of them.
REPEAT_COST, STEEP_REPEAT_COST, FEW_REPEATS = 32, 256, 0.1
CODEC_COST = 4  # of each byte of a compressed chunk, while all cores are at it
FLOPS_PER_BYTE = 32  # that one compute unit does meanwhile


class Reach(NamedTuple):
    """What the stretches into which an axis is cut take of a file, if that moves in whole units."""

    stretches: int
    total: float
    longest: int
    overlaps: bool  # whether neighbours in a region have a unit in common


@lru_cache(maxsize=2**12, typed=True)
def reach(axis: Axis, region: int, side: int, unit: int, at_once: int = 1) -> Reach:
    """`longest` is that of so many stretches `at_once`."""
    all_of_it = round_up(axis.size, unit)
    if side >= axis.outputs:
        return Reach(1, axis.size, all_of_it, False)

    def advance(outputs: int) -> int:
        return axis.window(range(outputs, outputs + 1)).start - axis.window(range(1)).start

    # Stretches start at every multiple of this within a unit, shifted by the first one's start.
    period = gcd(unit, advance(side), advance(region) if region < axis.outputs else 0)
    window, count = axis.window(range(side)), blocks_along(axis.outputs, region, side)
    lead = unit - period + window.start % period
    overlap = len(window) - advance(side) + lead + -window.stop % period
    longest = round_up(lead + len(axis.window(range(min(region, side * at_once)))), unit)
    total = min(axis.size + (count - 1) * overlap, count * axis.size)
    return Reach(count, max(1, total), min(all_of_it, longest), overlap > 0 and side < region)


class Option(NamedTuple):
    """A way for one end to move. `moved` is the share of the file that it reads or writes."""

    tiling: Tiling
    time: float
    memory: int
    moved: float


@dataclass(frozen=True)
class EndCosts:
    """Of the input or of the output. `tracks` lead from the grid's axes to the output's."""

    grid: Grid
    tracks: Sequence[Track]
    block_shape: Sides
    item_bytes: int  # on the host
    blocks: Blocks
    depth: int
    threads: int
    cores: int
    is_shared: bool  # among workers
    is_output: bool

    def reaches(self, sides: Sides, units: Sides, at_once: int = 1) -> list[Reach]:
        found = [
            Reach(1, size, round_up(size, unit), False)
            for size, unit in zip(self.grid.shape, units, strict=True)
        ]
        for axis, source, target in self.tracks:
            found[source] = reach(axis, self.blocks.region[target], sides[target], units[source], at_once)
        return found

    @cached_property
    def direct(self) -> Option | None:
        """Each block moves its own part of the file. None where that would write a part of a chunk."""
        if self.is_output and any(each.overlaps for each in self.reaches(self.blocks.sides, self.grid.grain)):
            return None
        return self._moving(self.blocks.sides)

    @cached_property
    def by_region(self) -> Option:
        return self._moving(self.blocks.region)

    @cached_property
    def shared_axes(self) -> set[int]:
        """The output's axes along which blocks would share tiles that are held."""
        reaches = self.reaches(self.blocks.sides, self.by_region.tiling.sides)
        return {each.target for each in self.tracks if reaches[each.source].overlaps}

    def options(self, order: Sequence[int]) -> Iterator[Option]:
        if self.direct:
            yield self.direct
        if self.shared_axes:
            tiling, time, memory, moved = self.by_region
            held = self._most_held(tiling.sides, order)
            # A layer of the output is written while the next one fills.
            others = boxes.count(self.grid.shape, tiling.sides) - held
            backlog = max(tiling.backlog, min(held, others) * self.is_output)
            copying = prod(self.block_shape) * self.item_bytes * len(self.blocks)
            memory += (held + backlog - tiling.backlog) * tiling.items * self.item_bytes
            yield Option(tiling._replace(held=held, backlog=backlog), time + copying, memory, moved)

    def _most_held(self, tile: Sides, order: Sequence[int]) -> int:
        """A window slides along the slowest axis with shared tiles, and spans the region along the rest."""
        blocks = self.blocks
        place = min(map(order.index, self.shared_axes))
        outer, sliding, inner = order[:place], order[place], order[place + 1 :]
        per_region = [*map(ceil_div, blocks.region, blocks.sides)]
        sides = tuple(
            blocks.region[axis] if axis in inner else side for axis, side in enumerate(blocks.sides)
        )

        def count(at_once: int) -> int:
            reaches = self.reaches(sides, tile, at_once)
            return prod(ceil_div(each.longest, side) for each, side in zip(reaches, tile, strict=True))

        # The blocks that are under way may lie in several layers, or even in several columns of those.
        layers = 1 + ceil_div(self.depth - 1, prod(per_region[axis] for axis in inner))
        is_one_column = blocks.region_count == 1 and all(per_region[axis] == 1 for axis in outer)
        held = count(layers) if is_one_column else layers * count(1)
        wraps = blocks.whole.mode_along(sliding) == "wrap" and per_region[sliding] > 1 and not self.is_output
        return held + wraps * count(1)

    def _moving(self, scope: Sides) -> Option:
        """Where each box of these sides, of the output, moves its part of the file once."""
        grid, reaches = self.grid, self.reaches(scope, self.grid.grain)
        extents = tuple(min(size, each.longest) for size, each in zip(grid.shape, reaches, strict=True))
        tiling, items = self._tiling(extents), prod(each.total for each in reaches)

        byte_cost = FILE_COST * max(1, min(self.cores, FILE_THREADS) / tiling.threads)
        byte_cost += grid.is_compressed * CODEC_COST * self.cores / tiling.threads
        moved = items / max(1, prod(grid.shape))
        time = items * grid.item_bytes * byte_cost + repeat_time(grid, moved, self.is_shared)
        time += PART_COST * len(self.blocks) * prod(map(ceil_div, self.block_shape, tiling.sides))
        runs = prod(each.stretches for each in reaches) * grid.runs(extents)
        if not grid.chunks:
            time += runs * (WRITE_COST if self.is_output else READ_COST)
        elif items < prod(each.total for each in self.reaches(scope, grid.chunks)):
            time += runs * CHUNK_PART_COST

        # On its way, a tile is converted, stacked by chunks, packed and unpacked.
        copies = 1 + bool(grid.chunks and tiling.items != prod(grid.chunks)) + 2 * grid.is_compressed
        tile_bytes = max(tiling.items * max(grid.item_bytes, self.item_bytes), grid.grain_bytes)
        memory = (tiling.threads * copies + tiling.backlog) * tile_bytes
        return Option(tiling, time, memory, moved)

    def _tiling(self, extents: Sides) -> Tiling:
        """For boxes of the file that have up to these extents."""
        grid, count = self.grid, len(self.blocks)
        most_bytes, under_way = prod(self.block_shape) * grid.item_bytes, min(self.depth, count)
        if count > 1 or grid.chunks:
            # A codec needs a tile for each core. Any more would only trade the GIL more often.
            for_codec = grid.is_compressed * ceil_div(self.cores, under_way)
            most_bytes = min(TILE_BYTES, most_bytes // max(TILES_IN_A_BLOCK, for_codec))
        tile = grid.tile(extents, most_bytes)
        # A side that covers such a box must not cut it, wherever it lies.
        sides = tuple(
            side if side < extent else size
            for side, extent, size in zip(tile, extents, grid.shape, strict=True)
        )
        threads = min(self.threads, under_way * prod(map(ceil_div, self.block_shape, sides)))
        backlog = 2 * threads if self.is_output and grid.is_compressed and under_way > 1 else 0
        return Tiling(grid, sides, threads, prod(map(min, tile, extents)), backlog=backlog)


def repeat_time(grid: Grid, times_read: float, is_shared: bool) -> float:
    """Workers that share a job have to read its halos again."""
    again = max(0, times_read - 1)
    byte_cost = again * REPEAT_COST + max(0, again - FEW_REPEATS) * STEEP_REPEAT_COST * (not is_shared)
    return prod(grid.shape) * grid.item_bytes * byte_cost


def pipeline_memory(blocks: Blocks, depth: int, shares_memory: bool) -> int:
    """A bound for the blocks under way and their solver, on the host and on the device alike."""
    problem = blocks.problem
    ends = problem.tensor_bytes["input"] + problem.tensor_bytes["output"] * (1 + problem.has_residual)
    # A residual comes straight from its file, through an array of the stored type.
    converted = problem.has_residual * prod(problem.output_shape) * WIDEST_ITEM
    widened = (problem.written_type != problem.output_type) * prod(problem.output_shape)
    converted += widened * problem.written_type.itemsize
    has_halos = any(each.axis.taps > 1 for each in blocks.cut_tracks)
    halos = has_halos * problem.tensor_bytes["input"]  # past the ends, they pass through other arrays
    parameters = (problem.least_bytes - ends) * (1 + shares_memory)
    return depth * (ends + halos + converted) + parameters + problem.least_workspace


def pipeline_time(blocks: Blocks, compute_units: int) -> float:
    """What the blocks take, apart from the files."""
    problem = blocks.problem
    rows = prod(problem.input_shape[:-1]) + prod(problem.output_shape[:-1])
    computing = problem.quickest_flops / (FLOPS_PER_BYTE * compute_units)
    return len(blocks) * (problem.least_bytes + ROW_COST * rows + computing + BLOCK_COST)
