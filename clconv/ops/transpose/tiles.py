"""Launches of tiles.cl: any permutation into a copy, and small matrices where they lie."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

from clconv import boxes
from clconv.integers import ceil_div, even_share, round_up
from clconv.ops.transpose.site import Site, padded
from clconv.plan import Launch, Work
from clconv.problem import Step
from clconv.problem.transpose import merge

BANKS = 32
MOST_GROUP_SIZE = 512
MOST_TURNS = 32  # words of a work-item, which it holds in registers
USUAL_WORDS = 4096
USUAL_BYTES = 2**15
MOST_BYTES = 3 * 2**14


class Axis(NamedTuple):
    """An axis of the source. Pitches count words."""

    size: int
    tile: int
    source_pitch: int
    target_pitch: int


class Room(NamedTuple):
    """What a work-group needs to hold a tile. The sizes go in coarse steps, so small jobs share programs."""

    group_size: int
    turns: int
    local_words: int

    @classmethod
    def of(cls, site: Site, word: int, words: int, padded_words: int) -> Self:
        most = local_room(site, word)
        if site.serial:
            return cls(1, 1, most)
        group_size = site.group_size(MOST_GROUP_SIZE // (2 if 2 * words <= USUAL_WORDS else 1))
        return cls(
            group_size, round_up(ceil_div(words, group_size), 4), min(most, round_up(padded_words, 256))
        )

    @property
    def defines(self) -> dict[str, int | str]:
        return {"TURNS": self.turns, "LOCAL_WORDS": self.local_words}


def local_room(site: Site, word: int) -> int:
    """The words of local memory that a tile may take, padding included."""
    return min(site.device.local_bytes, MOST_BYTES) // word


def most_words(site: Site, word: int) -> int:
    """The size of the largest tile, with room to spare for padding."""
    words = local_room(site, word) * 15 // 16
    return words if site.serial else min(words, MOST_TURNS * site.group_size(MOST_GROUP_SIZE))


def usual_words(site: Site, word: int) -> int:
    return min(most_words(site, word), int(site.sizes.tiles * min(USUAL_WORDS, USUAL_BYTES // word)))


def copy(site: Site) -> Launch:
    """Permute the input into the output."""
    problem = site.problem
    shape, order = problem.merged
    stays_last = order[-1] == len(shape) - 1
    item_bytes = problem.dtype.itemsize * (shape[-1] if stays_last else 1)
    word = site.word(item_bytes)
    # The words of an item make one more axis.
    moved = len(shape) - stays_last
    shape, order = merge((*shape[:moved], item_bytes // word), (*order[:moved], moved))

    sizes = (boxes.with_runs(shape, order, 2**power) for power in reversed(range(14)))
    tile = next(sides for sides in sizes if prod(sides) <= usual_words(site, word))
    target_pitches = dict(zip(order, boxes.pitches([shape[axis] for axis in order]), strict=True))
    axes = [
        Axis(size, evened(size, side), pitch, target_pitches[axis])
        for axis, (size, side, pitch) in enumerate(zip(shape, tile, boxes.pitches(shape), strict=True))
    ]
    return launch(site, "copy tiles", axes, word, "output")


def evened(size: int, side: int) -> int:
    """Avoid a last tile that is mostly empty, where it would be one of few."""
    return min(side, round_up(even_share(size, side), 8)) if size < 4 * side else side


def fits(site: Site, step: Step) -> bool:
    word = site.word(step.item_bytes)
    return step.matrix_bytes // word <= most_words(site, word)


def in_place(site: Site, step: Step) -> Launch:
    """Transpose matrices of which each fits in a tile."""
    batch, rows, cols, item_bytes = step
    word = site.word(item_bytes)
    item = item_bytes // word
    matrix = rows * cols * item
    axes = [
        Axis(batch, max(1, min(batch, usual_words(site, word) // matrix)), matrix, matrix),
        Axis(rows, rows, cols * item, item),
        Axis(cols, cols, item, rows * item),
    ]
    return launch(site, "transpose tiles", axes + [Axis(item, item, 1, 1)] * (item > 1), word, "input")


def launch(site: Site, stage: str, axes: Sequence[Axis], word: int, target: str) -> Launch:
    load_order = range(len(axes))[::-1]
    store_order = sorted(load_order, key=lambda axis: axes[axis].target_pitch)
    counts = [ceil_div(axis.size, axis.tile) for axis in axes]
    words = prod(axis.tile for axis in axes)
    local_pitches, local_words = local_layout(site, axes, store_order, word)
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

    room = Room.of(site, word, words, local_words)
    return Launch(
        "transpose/tiles.cl",
        "permute_tiles",
        stage,
        site.defines(word) | room.defines | {"RANK": len(axes)},
        {**site.extents(word), "TILE_WORDS": words, **extents},
        (*site.arguments(), *site.arguments(target)),
        groups=prod(counts),
        group_size=room.group_size,
        work=Work.of_moving(prod(axis.size for axis in axes) * word, efficiency=0.9),
        local_bytes=room.local_words * word,
    )


def local_layout(
    site: Site, axes: Sequence[Axis], store_order: Sequence[int], word: int
) -> tuple[list[int], int]:
    """The pitches and the size of a tile in local memory, such that both orders spread over the banks."""
    pitches = [*boxes.pitches([axis.tile for axis in axes])]
    last = len(axes) - 1
    turned = next((axis for axis in store_order if axis != last), last)
    if turned != last:
        item, tight = axes[last].tile if store_order[0] == last else 1, pitches[turned]
        rows = prod(axis.tile for axis in axes[: turned + 1])
        pitch = spread_pitch(site, word, item, tight, rows, axes[turned].tile)
        pitches[: turned + 1] = [each // tight * pitch for each in pitches[: turned + 1]]
    return pitches, pitches[0] * axes[0].tile


def spread_pitch(site: Site, word: int, item: int, pitch: int, rows: int, column: int | None = None) -> int:
    """Pad `rows` in local memory, if there is room, so that a `column` of them meets many banks."""
    column = column or rows
    # A short column must leave the banks in between to the columns that follow it.
    rules = [(ceil_div(BANKS, column) | 1, BANKS)] * (2 * column <= BANKS) + [(1, 2)]
    most = min(local_room(site, word) // rows, 1.5 * pitch)
    wider = (padded(pitch, max(item, 4 // word), *rule) for rule in rules)
    return pitch if site.serial or item >= BANKS else next((each for each in wider if each <= most), pitch)
