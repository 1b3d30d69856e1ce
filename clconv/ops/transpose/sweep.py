"""The launches of sweep.cl and parking.cl: bands, and pages."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from clconv.integers import ceil_div, floor_power_of_two
from clconv.ops.transpose.array import Array
from clconv.ops.transpose.bands import Bands, offers, tile_items
from clconv.ops.transpose.tiling import GROUP_SIZE, LONG_ITEM_BYTES, SECTOR, VECTOR, Tiling, evened
from clconv.plan import Buffer, Launch, Work
from clconv.problem import Step

UNPACED_BYTES = 2**23  # for each compute unit: a launch on so few is too short to be started in pieces
PIECE = 32  # vectors
LONG_PAGE_BYTES = 2**12


class Pace(NamedTuple):
    """How parking.cl divides its work."""

    group_size: int
    depth: int
    tries: int


# A long chain of short pages wants many loads under way. A group moves the cycles that it finds by itself, so
# where those are many it should find few.
SHORT_PAGES, LONG_PAGES, CYCLES = Pace(64, 16, 64), Pace(128, 8, 32), Pace(128, 8, 2)


def launches(array: Array, step: Step, at_once: int) -> list[Launch] | None:
    """Transpose `at_once` matrices at a time, which are whole cache lines, unless no bands suit them."""
    if not array.counter_bytes or step.item_bytes > LONG_ITEM_BYTES or min(step.rows, step.cols) == 1:
        return None
    for bands in sorted(offers(array, step._replace(batch=at_once)), key=lambda each: -each.efficiency):
        if across := tile_width(bands):
            slabs = (slab(bands, across, first, step.batch) for first in range(0, step.batch, at_once))
            return [launch for each in slabs for launch in each]
    return None


def slab(bands: Bands, across: int, first: int, batch: int) -> Iterator[Launch]:
    matrices, start = min(bands.step.batch, batch - first), first * bands.step.matrix_bytes // bands.word
    passes = [sweeping(bands, across, matrices, start), parking(bands, matrices, start)]
    return iter(passes) if bands.is_tall else reversed(passes)


def tiling_of(bands: Bands, across: int, matrices: int) -> Tiling:
    (_, rows, cols, item_bytes), word = bands.step, bands.word
    item = item_bytes // word
    rank = 3 + (item > 1)
    sides = (1, bands.along, across, item) if bands.is_tall else (1, across, bands.along, item)
    # On the way back, a halo along the longer axis would read pages that its own band overwrites.
    skews = bands.is_tall or across < bands.strips
    return Tiling((matrices, rows, cols, item)[:rank], (0, 2, 1, 3)[:rank], word, sides[:rank], skews)


def band_tiles(bands: Bands, across: int) -> int:
    return bands.length // bands.along * ceil_div(bands.strips, across)


def tile_width(bands: Bands) -> int | None:
    """The strips of the widest tile that fits, unless the device cannot run these bands."""
    array, step, units = bands.array, bands.step, bands.array.device.compute_units
    most = floor_power_of_two(3 * tile_items(array, step) // (2 * bands.along))
    widths = (evened(bands.strips, most >> times, SECTOR // bands.word) for times in range(most.bit_length()))
    group_size = array.group_size(GROUP_SIZE)
    across = next((each for each in widths if tiling_of(bands, each, 1).fits(array.device, group_size)), None)
    if across is None or bands.lag:
        return across
    # With no lag a tile waits for its own band, all of which must be running.
    is_unpaced = step.batch * step.matrix_bytes <= UNPACED_BYTES * units
    return across if is_unpaced and band_tiles(bands, across) <= units else None


def sweeping(bands: Bands, across: int, matrices: int, start: int) -> Launch:
    array, tiling = bands.array, tiling_of(bands, across, matrices)
    bare = Launch(
        "transpose/sweep.cl",
        "sweep_bands",
        "transpose bands",
        array.defines(bands.word) | {"TO_PAGES": int(bands.is_tall)},
        bands.extents(matrices)
        | {"BAND_TILES": band_tiles(bands, across), "MATRIX_TILES": prod(tiling.counts[1:])},
        (*array.arguments(), bands.spare, Buffer("band counters", array.counter_bytes, "counters"), start),
        groups=prod(tiling.counts),
        group_size=array.group_size(GROUP_SIZE),
        work=Work.of_moving(matrices * bands.step.matrix_bytes, 0.89 if bands.step.item_bytes > 1 else 0.75),
    )
    tile_order = (0, 1, 2, 3) if bands.is_tall else (0, 2, 1, 3)
    return tiling.launch(bare, array.device, tile_order[: len(tiling.shape)])


def parking(bands: Bands, matrices: int, start: int) -> Launch:
    pace = (
        CYCLES if bands.has_cycles() else LONG_PAGES if bands.page_bytes >= LONG_PAGE_BYTES else SHORT_PAGES
    )
    array, group_size = bands.array.plain(), bands.array.group_size(pace.group_size)
    tries = min(pace.tries, array.device.local_bytes // (4 * group_size))
    nbytes, vectors = matrices * bands.step.matrix_bytes, bands.page_bytes // VECTOR
    pieces = nbytes // bands.page_bytes * ceil_div(vectors, PIECE)
    search_groups = max(
        ceil_div(pieces, tries * group_size), min(ceil_div(pieces, 8), array.device.compute_units)
    )
    first_free = (bands.long // bands.length - 1 - bands.lag) * bands.strips
    most_free = bands.step.matrix_bytes // bands.page_bytes + 1 - first_free
    chains = matrices * (most_free if bands.is_tall else (1 + bands.lag) * bands.strips)
    return Launch(
        "transpose/parking.cl",
        "move_pages",
        "move pages",
        array.defines(bands.word)
        | {"TO_PARKING": int(not bands.is_tall), "DEPTH": pace.depth, "TRIES": tries},
        bands.extents(matrices)
        | {"FIRST_FREE": first_free, "MOST_FREE": most_free, "PIECE": min(vectors, PIECE)}
        | {"SEARCH_GROUPS": search_groups},
        (*array.arguments(), bands.spare, start),
        groups=search_groups + ceil_div(chains * vectors, group_size),
        group_size=group_size,
        work=Work.of_moving(nbytes, bands.efficiency),
        local_bytes=2 * tries * group_size + 4,
    )
