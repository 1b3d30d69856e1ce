"""The geometry of a tile of runs.cl."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod
from typing import NamedTuple

from clconv import boxes
from clconv.device import Device
from clconv.integers import ceil_div, even_share, round_up
from clconv.plan import General, Launch

VECTOR = 16  # bytes
SECTOR = 32
LONG_ITEM_BYTES = 64
GROUP_SIZE = 256
LANES = 8  # which store one cache line
MOST_TURNS = 12  # vectors that a work-item holds in registers
GENERAL_TURNS = 8
SPARE_LOCAL_BYTES = 128  # for a kernel's own use


def evened(size: int, side: int, multiple: int) -> int:
    """Avoid a last tile that is mostly empty, where it would be one of few."""
    return min(size, side, round_up(even_share(size, side), multiple)) if size < 4 * side else side


class Runs(NamedTuple):
    """How a tile lies in the source or in the target."""

    edge: int  # the place of the first axis that tiles cut, or of the last one
    words: int
    number: int
    alignment: int  # the words that divide the start and the end of each


@dataclass(frozen=True)
class Tiling:
    """A permutation of words, in tiles of these `sides`. Only one that `skews` may have a halo."""

    shape: tuple[int, ...]
    order: tuple[int, ...]
    word: int
    sides: tuple[int, ...]
    skews: bool = True

    @property
    def width(self) -> int:
        return VECTOR // self.word

    @property
    def grain(self) -> int:
        return SECTOR // self.word

    @property
    def load_order(self) -> Sequence[int]:
        return range(len(self.shape))[::-1]

    @property
    def store_order(self) -> Sequence[int]:
        return self.order[::-1]

    @cached_property
    def counts(self) -> list[int]:
        return [ceil_div(size, side) for size, side in zip(self.shape, self.sides, strict=True)]

    def pitches(self, axes: Sequence[int]) -> dict[int, int]:
        return {axis: prod(self.shape[each] for each in axes[:place]) for place, axis in enumerate(axes)}

    def runs(self, axes: Sequence[int], sides: Sequence[int]) -> Runs:
        edge = next((place for place, axis in enumerate(axes) if self.counts[axis] > 1), len(axes) - 1)
        words, own, whole = (
            prod(extents[axis] for axis in axes[: edge + 1]) for extents in (sides, self.sides, self.shape)
        )
        return Runs(edge, words, prod(sides) // words, gcd(own, whole))

    @cached_property
    def stored(self) -> Runs:
        return self.runs(self.store_order, self.sides)

    @cached_property
    def loaded(self) -> Runs:
        return self.runs(self.load_order, self.held)

    @property
    def reach(self) -> int:
        """The most words from the end of a target's run to that of its sector."""
        return self.grain - gcd(self.grain, self.stored.alignment)

    @cached_property
    def held(self) -> tuple[int, ...]:
        """The sides with the halo, where the target's runs need one and it is small."""
        edge = self.store_order[self.stored.edge]
        halo = ceil_div(self.reach, self.pitches(self.store_order)[edge])
        halo *= self.skews and 2 * halo <= self.sides[edge] < self.shape[edge]
        return tuple(side + halo * (axis == edge) for axis, side in enumerate(self.sides))

    @property
    def slack(self) -> int:
        """How far a source's run may start from the start of a vector."""
        return self.width - gcd(self.width, self.loaded.alignment)

    @cached_property
    def local_pitches(self) -> dict[int, int]:
        """No two runs share a vector, and each is as far from a vector's start as in the source."""
        pitches, least = self.pitches(self.load_order), self.loaded.words + self.slack
        for axis in self.load_order[self.loaded.edge + 1 :]:
            pitches[axis] = least + (pitches[axis] - least) % self.width
            least = pitches[axis] * self.held[axis]
        return pitches

    @property
    def local_vectors(self) -> int:
        last = sum((side - 1) * self.local_pitches[axis] for axis, side in enumerate(self.held))
        return round_up(ceil_div(last + 1 + self.slack, self.width), 8)  # within which the swizzle works

    @property
    def load_vectors(self) -> int:
        return ceil_div(self.loaded.words + self.slack, self.width)

    @property
    def store_vectors(self) -> int:
        return (self.stored.words + self.reach * (self.held != self.sides)) // self.grain * (SECTOR // VECTOR)

    def fits(self, device: Device, group_size: int) -> bool:
        return (
            self.local_vectors * VECTOR + SPARE_LOCAL_BYTES <= device.local_bytes
            and self.loaded.number * self.load_vectors <= MOST_TURNS * group_size
        )

    def swizzle(self) -> dict[str, int]:
        """Neighbours gather from vectors that are a local pitch apart. An even one would meet few banks."""
        pitch = self.local_pitches[next((axis for axis in self.store_order if axis != self.load_order[0]), 0)]
        twos = (pitch & -pitch).bit_length() - 1
        # The next run's vectors start this much further into a vector of the tile.
        after = self.store_order[min(1, len(self.shape) - 1)]
        step = (self.local_pitches[after] - self.pitches(self.store_order)[after] * pitch) % self.width
        twists = self.word == 1 and self.stored.edge == 0 and step == 0
        mask = (2 ** min(twos, 3) - 1) * self.width
        return {"SWIZZLE_SHIFT": max(twos, 3), "SWIZZLE_MASK": mask, "TWISTS": int(twists)}

    def extents(self, tile_order: Sequence[int]) -> dict[str, int | tuple[int, ...]]:
        group_pitches = boxes.pitches([self.counts[axis] for axis in tile_order])
        extents: dict[str, int | tuple[int, ...]] = {
            "WORDS": prod(self.shape),
            "REACH": self.reach,
            "LOAD_VECTORS": self.load_vectors,
            "STORE_VECTORS": self.store_vectors,
            **self.swizzle(),
        }
        for side, axes, runs in (
            ("LOAD", self.load_order, self.loaded),
            ("STORE", self.store_order, self.stored),
        ):
            lists: dict[str, Sequence[int] | dict[int, int]] = {
                "SIZES": self.shape,
                "TILES": self.sides,
                "HELD": self.held,
                "PITCHES": self.pitches(axes),
                "LOCAL_PITCHES": self.local_pitches,
                "GROUP_PITCHES": dict(zip(tile_order, group_pitches, strict=True)),
            }
            extents |= {f"{side}_{name}": tuple(each[axis] for axis in axes) for name, each in lists.items()}
            extents |= {f"{side}_EDGE": runs.edge, f"{side}_RUNS": runs.number}
        return extents

    def room(self, group_size: int, lanes: int, step: int = 1) -> dict[str, int]:
        """The defines that hold a tile, with the turns in multiples of `step`."""
        loads = self.loaded.number * self.load_vectors
        stores = self.stored.number * round_up(self.store_vectors, lanes)
        return {
            "LANES": lanes,
            "LOCAL_VECTORS": self.local_vectors,
            "LOAD_TURNS": round_up(ceil_div(loads, group_size), step),
            "STORE_TURNS": round_up(ceil_div(max(1, stores), group_size), step),
        }

    def launch(self, bare: Launch, device: Device, tile_order: Sequence[int]) -> Launch:
        """Give a launch these tiles. They are numbered along `tile_order`, the slowest axis first."""
        group_size, groups = bare.group_size, bare.groups
        lanes = LANES if self.store_vectors > 4 * LANES else max(LANES // 2, gcd(LANES, self.store_vectors))
        roomy = self.room(group_size, LANES, GENERAL_TURNS)
        roomy["LOCAL_VECTORS"] = min(
            round_up(self.local_vectors, GENERAL_TURNS * GROUP_SIZE),
            (device.local_bytes - SPARE_LOCAL_BYTES) // VECTOR,
        )
        return replace(
            bare,
            defines={**bare.defines, "RANK": len(self.shape), **self.room(group_size, lanes)},
            extents={**bare.extents, **self.extents(tile_order)},
            local_bytes=self.local_vectors * VECTOR + SPARE_LOCAL_BYTES,
            general=General(
                roomy, grid=(groups, group_size, roomy["LOCAL_VECTORS"] * VECTOR + SPARE_LOCAL_BYTES)
            ),
        )
