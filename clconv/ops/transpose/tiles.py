"""Launches of tiles.cl: any permutation into a copy, and small matrices where they lie."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

from clconv import boxes
from clconv.integers import ceil_div, even_share, round_up
from clconv.ops.transpose.array import Array, padded
from clconv.plan import General, Launch, Work
from clconv.problem import Step

BANKS = 32
MOST_GROUP_SIZE = 512
MOST_TURNS = 32  # words of a work-item, which it holds in registers
MOST_PADDING = 1.5  # times the size of a tile
USUAL_WORDS = 4096
USUAL_BYTES = 2**15
MOST_BYTES = 3 * 2**14


class Axis(NamedTuple):
    """An axis of the source. Pitches count words."""

    size: int
    tile: int
    source_pitch: int
    target_pitch: int


class TileStorage(NamedTuple):
    """What a work-group needs to hold a tile. The sizes go in coarse steps, so small jobs share programs."""

    group_size: int
    turns: int
    local_words: int

    @classmethod
    def of(cls, array: Array, word: int, words: int, padded_words: int) -> Self:
        most = local_room(array, word)
        if array.serial:
            return cls(1, 1, most)
        group_size = array.group_size(MOST_GROUP_SIZE // (2 if 2 * words <= USUAL_WORDS else 1))
        return cls(
            group_size, round_up(ceil_div(words, group_size), 4), min(most, round_up(padded_words, 256))
        )

    @property
    def defines(self) -> dict[str, int | str]:
        return {"TURNS": self.turns, "LOCAL_WORDS": self.local_words}


def local_room(array: Array, word: int) -> int:
    """The words of local memory that a tile may take, padding included."""
    return min(array.device.local_bytes, MOST_BYTES) // word


def most_words(array: Array, word: int) -> int:
    """The size of the largest tile, with room to spare for padding."""
    words = local_room(array, word) * 15 // 16
    return words if array.serial else min(words, MOST_TURNS * array.group_size(MOST_GROUP_SIZE))


def usual_words(array: Array, word: int) -> int:
    return min(most_words(array, word), int(array.sizes.tiles * min(USUAL_WORDS, USUAL_BYTES // word)))


def copy(array: Array, word: int | None = None) -> Launch:
    """Permute the input into the output, in the widest words unless told."""
    shape, order, word = array.in_words(word)
    sizes = (boxes.with_runs(shape, order, 2**power) for power in reversed(range(14)))
    tile = next(sides for sides in sizes if prod(sides) <= usual_words(array, word))
    target_pitches = dict(zip(order, boxes.pitches([shape[axis] for axis in order]), strict=True))
    axes = [
        Axis(size, evened(size, side), pitch, target_pitches[axis])
        for axis, (size, side, pitch) in enumerate(zip(shape, tile, boxes.pitches(shape), strict=True))
    ]
    return launch(array, "copy tiles", axes, word, "output")


def evened(size: int, side: int) -> int:
    """Avoid a last tile that is mostly empty, where it would be one of few."""
    return min(side, round_up(even_share(size, side), 8)) if size < 4 * side else side


def fits(array: Array, step: Step) -> bool:
    word = array.word(step.item_bytes)
    return step.matrix_bytes // word <= most_words(array, word)


def in_place(array: Array, step: Step) -> Launch:
    """Transpose matrices of which each fits in a tile."""
    batch, rows, cols, item_bytes = step
    word = array.word(item_bytes)
    item = item_bytes // word
    matrix = rows * cols * item
    axes = [
        Axis(batch, max(1, min(batch, usual_words(array, word) // matrix)), matrix, matrix),
        Axis(rows, rows, cols * item, item),
        Axis(cols, cols, item, rows * item),
    ]
    return launch(array, "transpose tiles", axes + [Axis(item, item, 1, 1)] * (item > 1), word, "input")


def launch(array: Array, stage: str, axes: Sequence[Axis], word: int, target: str) -> Launch:
    load_order = range(len(axes))[::-1]
    store_order = sorted(load_order, key=lambda axis: axes[axis].target_pitch)
    counts = [ceil_div(axis.size, axis.tile) for axis in axes]
    words = prod(axis.tile for axis in axes)
    local_pitches, local_words = local_layout(array, axes, store_order, word)
    lists = {
        "SIZES": [axis.size for axis in axes],
        "TILES": [axis.tile for axis in axes],
        "LOCAL_PITCHES": local_pitches,
        "GROUP_PITCHES": boxes.pitches(counts),
    }
    sides = {
        "LOAD": (load_order, lists | {"PITCHES": [axis.source_pitch for axis in axes]}),
        "STORE": (store_order, lists | {"PITCHES": [axis.target_pitch for axis in axes]}),
    }
    extents = {
        f"{side}_{name}": tuple(values[axis] for axis in order)
        for side, (order, given) in sides.items()
        for name, values in given.items()
    }

    storage = TileStorage.of(array, word, words, local_words)
    usual = max(words, usual_words(array, word))
    roomy = TileStorage.of(array, word, usual, max(local_words, int(MOST_PADDING * usual)))
    return Launch(
        "transpose/tiles.cl",
        "permute_tiles",
        stage,
        array.defines(word) | storage.defines | {"RANK": len(axes)},
        {**array.extents(word), "TILE_WORDS": words, **extents},
        (*array.arguments(), *array.arguments(target)),
        groups=prod(counts),
        group_size=storage.group_size,
        work=Work.of_moving(prod(axis.size for axis in axes) * word, efficiency=0.9),
        local_bytes=storage.local_words * word,
        general=General(roomy.defines, grid=(prod(counts), roomy.group_size, roomy.local_words * word)),
    )


def local_layout(
    array: Array, axes: Sequence[Axis], store_order: Sequence[int], word: int
) -> tuple[list[int], int]:
    """The pitches and the size of a tile in local memory, such that both orders spread over the banks."""
    pitches = [*boxes.pitches([axis.tile for axis in axes])]
    last = len(axes) - 1
    turned = next((axis for axis in store_order if axis != last), last)
    if turned != last:
        item, tight = axes[last].tile if store_order[0] == last else 1, pitches[turned]
        rows = prod(axis.tile for axis in axes[: turned + 1])
        pitch = spread_pitch(array, word, item, tight, rows, axes[turned].tile)
        pitches[: turned + 1] = [each // tight * pitch for each in pitches[: turned + 1]]
    return pitches, pitches[0] * axes[0].tile


def spread_pitch(array: Array, word: int, item: int, pitch: int, rows: int, column: int | None = None) -> int:
    """Pad `rows` in local memory, if there is room, so that a `column` of them meets many banks."""
    column = column or rows
    # A short column must leave the banks in between to the columns that follow it.
    rules = [(ceil_div(BANKS, column) | 1, BANKS)] * (2 * column <= BANKS) + [(1, 2)]
    most = min(local_room(array, word) // rows, MOST_PADDING * pitch)
    wider = (padded(pitch, max(item, 4 // word), *rule) for rule in rules)
    return pitch if array.serial or item >= BANKS else next((each for each in wider if each <= most), pitch)
