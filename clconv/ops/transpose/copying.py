"""The launch that permutes axes into a second array: copy.cl where it suits, and otherwise tiles.cl."""

from collections.abc import Iterator
from math import prod

from clconv import boxes
from clconv.integers import ceil_div
from clconv.ops.transpose import tiles
from clconv.ops.transpose.array import Array
from clconv.ops.transpose.tiling import GROUP_SIZE, LONG_ITEM_BYTES, SECTOR, Tiling, evened
from clconv.plan import Launch, Work
from clconv.problem.transpose import permuted

TILE_BYTES = 3 * 2**13
LEAST_RUN_BYTES = 64  # of the source, where a tile takes the target's rows whole
CACHED_TILES = 256  # after which a tile still finds in the cache what it shares with another
SHORT_ROW_BYTES = 400


def launch(array: Array) -> Launch:
    if not array.takes_vectors:
        return tiles.copy(array)
    shape, order, word = array.in_words()
    group_size = array.group_size(GROUP_SIZE)
    offered = tilings(shape, order, word, int(array.sizes.tiles * TILE_BYTES) // word)
    tiling = next(each for each in offered if each.fits(array.device, group_size))
    bare = Launch(
        "transpose/copy.cl",
        "copy_runs",
        "copy tiles",
        array.defines(word),
        array.extents(word) | {"SOURCE_PITCHES": permuted(boxes.pitches(shape), tiling.store_order)},
        (*array.arguments(), *array.arguments("output")),
        groups=prod(tiling.counts),
        group_size=group_size,
        work=Work.of_moving(array.problem.nbytes, efficiency=0.9),
    )
    return tiling.launch(bare, array.device, tile_order(tiling))


def tilings(shape: tuple[int, ...], order: tuple[int, ...], word: int, most: int) -> Iterator[Tiling]:
    """Ever smaller tiles, of about `most` words at first. A short item stays whole."""
    item = shape[-1] if 0 < order[-1] == len(shape) - 1 and shape[-1] * word <= LONG_ITEM_BYTES else 1
    moved = len(shape) - (item > 1)

    def with_runs(load: int, store: int) -> tuple[int, ...]:
        """The least tile whose runs have so many items."""
        sides = [1] * moved
        for axes, wanted in (range(moved), load), (order[:moved], store):
            for axis in reversed(axes):
                sides[axis] = max(sides[axis], evened(shape[axis], wanted, SECTOR // word))
                wanted = ceil_div(wanted, shape[axis])
        return (*sides, item)[: len(shape)]

    for power in reversed(range(2 * most.bit_length())):
        load, store = 2 ** (power // 2), 2 ** ((power + 1) // 2)
        if prod(sides := with_runs(load, store)) > most:
            continue
        # The ends of a target's rows are slow to store, unless its runs take those rows whole.
        row = shape[order[moved - 1]]
        row_bytes = row * item * word
        if (
            store < row
            and row_bytes <= SHORT_ROW_BYTES
            and row_bytes % SECTOR
            and order[moved - 2] == moved - 1
        ):
            for fewer in (load, load // 2, load // 4):
                whole = with_runs(fewer, row)
                if fewer * item * word >= LEAST_RUN_BYTES and 2 * prod(whole) <= 3 * most:
                    yield Tiling(shape, order, word, whole)
        yield Tiling(shape, order, word, sides)


def tile_order(tiling: Tiling) -> list[int]:
    """Tiles that share sectors should be in work together, and those that write them most of all."""
    load, store = tiling.load_order[tiling.loaded.edge], tiling.store_order[tiling.stored.edge]
    fastest = (
        [load, store] if tiling.counts[store] <= max(CACHED_TILES, tiling.counts[load]) else [store, load]
    )
    return [*(axis for axis in range(len(tiling.shape)) if axis not in fastest), *dict.fromkeys(fastest)]
