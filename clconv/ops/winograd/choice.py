"""Find the Winograd tiles that suit a problem, among hundreds, without judging the accuracy of each."""

from collections.abc import Iterable, Iterator
from itertools import islice

from clconv.ops.winograd.accuracy import longest_chain
from clconv.ops.winograd.matrices import PAIRED_POINTS
from clconv.ops.winograd.tiles import Tile, tiles_along
from clconv.problem import Conv

MOST_TILE_POINTS = 144  # a transform holds a whole tile in registers
SHORTEST_CHAIN = 32  # channels; breaking the sum more often costs more than a larger tile saves
TILES_OFFERED = 4

Outline = tuple[tuple[int, ...], int, int]  # a tile's outputs, its points, and those of all tiles of a plane


def best_tiles(problem: Conv) -> list[Tile]:
    """The accurate tiles that take the fewest multiplications, and the one with the smallest weights."""
    chain, taps = min(SHORTEST_CHAIN, problem.group_channels), tuple(axis.taps for axis in problem.volume)

    def accurate(ordered: Iterable[Outline]) -> Iterator[Tile]:
        return (Tile(outputs, taps) for outputs, _, _ in ordered if longest_chain(problem, outputs) >= chain)

    # Among equals, a width of 4 stores vectors.
    by_work = sorted(outlines(problem), key=lambda each: (each[2], each[0][-1] % 4))
    by_size = sorted(by_work, key=lambda each: (each[0].count(1), each[1]))
    return list(dict.fromkeys([*islice(accurate(by_work), TILES_OFFERED), *islice(accurate(by_size), 1)]))


def outlines(problem: Conv) -> list[Outline]:
    """Every tile that has its points, fits in registers and saves something."""
    found: list[Outline] = [((), 1, 1)]
    for axis in problem.volume:
        widths = [axis.taps, *(points for points in PAIRED_POINTS if points > axis.taps > 1)]
        sides = [(side := width - axis.taps + 1, width, width * tiles_along(axis, side)) for width in widths]
        found = [
            ((*outputs, side), points * width, total * along)
            for outputs, points, total in found
            for side, width, along in sides
            if points * width <= MOST_TILE_POINTS
        ]
    return found[1:]  # the first is the plain sum
