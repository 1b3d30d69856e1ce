"""The ways to transpose a batch of matrices in place. Each is a few passes over the data.

Most transpose blocks where those lie, and move whole lines along cycles. See Dow, "Transposing a matrix on
a vector computer" (1995), and Karlsson, "Blocked in-place transposition with application to storage format
conversion" (2009). Another way for GPUs shuffles rows and columns: Catanzaro, Keller and Garland, "A
decomposition for in-place matrix transposition" (2014). That is fastest where a whole row fits on the chip,
which these do not need. The way by bands and pages is described in pages.cl.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import gcd
from typing import cast

from clconv.integers import ceil_div, round_up
from clconv.ops.transpose import blocks, chains, slide, squares, sweep, tiles
from clconv.ops.transpose.array import CACHE_LINE, Array
from clconv.ops.transpose.chains import Grid, Lines
from clconv.plan import Launch
from clconv.problem import Step

LAUNCH_BYTES = 2**24  # the traffic that a launch is worth
SLAB_COUNTS = (1, 8, 64)
BAND_SLAB_COUNTS = (1, 2, 4, 16)
LONG_ITEM_BYTES = 64
LEAST_LENGTH = 4
LENGTHS_TRIED = 6


@dataclass(frozen=True)
class Method:
    """`title` is what `--explain` shows."""

    title: str
    launches: tuple[Launch, ...]

    @property
    def cost(self) -> float:
        return sum(LAUNCH_BYTES + each.work.traffic_bytes / each.work.efficiency for each in self.launches)


def cheapest(methods: Iterable[Method | None]) -> Method | None:
    return min(filter(None, methods), key=lambda method: method.cost, default=None)


def best(array: Array, step: Step) -> Method:
    general = any_shape(array, step)
    return cheapest([common_factor(array, step), skinny(array, step), general]) or general


def by_squares(array: Array, step: Step, side: int, at_once: int | None = None) -> Method | None:
    """Transpose squares where they lie, and move their rows as lines. The rest of the matrix is margin."""
    _, rows, cols, _ = step
    if side == rows == cols > 1:
        swap = squares.launch(array, step, side)
        return Method("swap mirrored tiles", (swap,)) if swap else None
    down, across = rows // side, cols // side
    margin = rows * cols - down * across * side * side
    lines = Lines(side, down, side, across, Grid(across, cols), Grid(down, rows), margin)
    moves = line_moves(array, step, lines, at_once or step.batch)
    if moves is None:
        return None
    if side == 1:
        return Method("move whole items", tuple(moves))
    if not down * across:
        return Method("go through the scratch space", tuple(moves))
    # Either may come first, so the squares are turned in the layout whose rows are better aligned.
    before = squares.launch(array.plain(), step, side)
    after = squares.launch(array.plain(), step._replace(rows=cols, cols=rows), side)
    title = f"{down} x {across} squares of {side}"
    return cheapest(
        [
            Method(f"{title}, then lines", (before, *moves)) if before else None,
            Method(f"lines, then {title}", (*moves, after)) if after else None,
        ]
    )


def line_moves(array: Array, step: Step, lines: Lines, at_once: int) -> list[Launch] | None:
    if not (array.serial and lines.margin):
        return chains.launches(array, step, lines, at_once)
    slides = slide.launches(array, step, lines, at_once)
    if slides is None or not lines.down * lines.across:
        return slides
    on_one_grid = chains.launches(array.plain(), step, replace(lines, target=lines.source, margin=0))
    return on_one_grid and on_one_grid + slides


def common_factor(array: Array, step: Step) -> Method | None:
    """Squares that leave no margin. Long items are lines already, and may do without."""
    factor = gcd(step.rows, step.cols)
    sides = [factor] * (factor > 1) + [1] * (step.item_bytes >= LONG_ITEM_BYTES)
    return cheapest(by_squares(array, step, side) for side in sides)


def any_shape(array: Array, step: Step) -> Method:
    """Bands, or squares that leave a margin. Fewer matrices at a time can afford larger ones."""
    slabs = sorted({ceil_div(step.batch, count) for count in SLAB_COUNTS})
    method = cheapest(
        [
            *(
                by_squares(array, step, largest_side(step, array.scratch_bytes // each), each)
                for each in slabs
            ),
            *(by_bands(array, step, each) for each in aligned_slabs(step)),
        ]
    )
    # Whole items need neither a tile nor a margin, so they can always be moved.
    return method or cast("Method", by_squares(array, step, 1))


def aligned_slabs(step: Step) -> list[int]:
    """Numbers of matrices to take at a time, such that each slab starts on a cache line."""
    multiple = CACHE_LINE // gcd(CACHE_LINE, step.matrix_bytes)
    slabs = (round_up(ceil_div(step.batch, count), multiple) for count in BAND_SLAB_COUNTS)
    return sorted({min(step.batch, each) for each in slabs})


def by_bands(array: Array, step: Step, at_once: int) -> Method | None:
    launches = sweep.launches(array, step, at_once)
    title = "bands, then pages" if step.rows >= step.cols else "pages, then bands"
    return Method(title, tuple(launches)) if launches else None


def largest_side(step: Step, scratch_bytes: int) -> int:
    """The side of the largest squares whose margin fits the scratch space, leaving a little for cuts."""
    _, rows, cols, item_bytes = step
    if step.matrix_bytes <= scratch_bytes and rows != cols:
        return max(rows, cols)  # none fits, so all is margin
    side = min(rows, cols)
    while (rows * cols - rows // side * (cols // side) * side * side) * item_bytes > 0.95 * scratch_bytes:
        # Until one more square fits along an axis, the margin only grows.
        side = max(rows // (rows // side + 1), cols // (cols // side + 1))
    return side


def skinny(array: Array, step: Step) -> Method | None:
    """Cut the longer axis into blocks that each fit in local memory."""
    if tiles.fits(array, step):
        return Method("one tile for each matrix", (tiles.in_place(array, step),))
    short, long = sorted((step.rows, step.cols))
    word = array.word(step.item_bytes)
    most = int(min(1, array.sizes.tiles) * tiles.most_words(array, word)) * word // (short * step.item_bytes)
    # Long lines move faster, and a short remainder lets more blocks be in work at once.
    lengths = range(most, max(LEAST_LENGTH, most // 4) - 1, -1)
    promising = sorted(lengths, key=lambda length: (long % length / length + 0.02) / length**2)
    return cheapest(by_blocks(array, step, length) for length in promising[:LENGTHS_TRIED])


def by_blocks(array: Array, step: Step, length: int) -> Method | None:
    short, long = sorted((step.rows, step.cols))
    number, tall = long // length, step.rows >= step.cols
    down, across = (number, short) if tall else (short, number)
    grid = Grid(number, long)
    moves = chains.launches(array.plain(), step, Lines(length, down, 1, across, grid, grid))
    turns = blocks.launches(array, step, length)
    if moves is None or turns is None:
        return None
    if tall:
        return Method(f"blocks of {length} x {short}, then lines", (*turns, *moves))
    return Method(f"lines, then blocks of {short} x {length}", (*moves, *turns))
