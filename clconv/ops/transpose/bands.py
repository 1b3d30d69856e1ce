"""The geometry of pages.cl, and the choice of a band's length."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import gcd, isqrt, log

from clconv.integers import ceil_div, floor_power_of_two
from clconv.ops.transpose.array import Array, scratch
from clconv.ops.transpose.chains import GOLDEN
from clconv.ops.transpose.tiling import SECTOR
from clconv.plan import Buffer
from clconv.problem import Step

TILE_BYTES = 2**15  # more than a copy's, since a tile also waits for its number and for its turn
# These two were measured on an NVIDIA H100. A page costs as much as so many more bytes, by its alignment.
PAGE_COSTS = {256: 25, 128: 60, 64: 85, 32: 130}
LINK_BYTES = 850  # what a compute unit moves while a chain takes one step
SAMPLES = 16


@dataclass(frozen=True)
class Bands:
    """A step in bands of `length` items along the matrices' longer axis, of which a tile takes `along`."""

    array: Array
    step: Step
    length: int
    along: int
    lag: int

    @property
    def is_tall(self) -> bool:
        return self.step.rows >= self.step.cols

    @property
    def strips(self) -> int:
        return min(self.step.rows, self.step.cols)

    @property
    def long(self) -> int:
        return max(self.step.rows, self.step.cols)

    @property
    def word(self) -> int:
        return self.array.word(self.step.item_bytes)

    @property
    def page_bytes(self) -> int:
        return self.length * self.step.item_bytes

    @property
    def spare_pages(self) -> int:
        return (1 + self.lag) * self.step.batch * self.strips

    @property
    def spare(self) -> Buffer | None:
        return scratch(self.spare_pages * self.page_bytes)

    @property
    def counters(self) -> int:
        """Those of sweep.cl."""
        return 2 + self.step.batch * ceil_div(self.long, self.length)

    def extents(self, matrices: int) -> dict[str, int]:
        item = self.step.item_bytes // self.word
        pages = {"MATRICES": matrices, "STRIPS": self.strips, "STRIP": self.long * item, "LAG": self.lag}
        return self.array.extents(self.word) | pages | {"PAGE": self.length * item}

    @property
    def efficiency(self) -> float:
        """Of moving the pages, which the memory bounds, or the longest chain."""
        moving = (1 + PAGE_COSTS[gcd(self.page_bytes, max(PAGE_COSTS))] / self.page_bytes) / 0.84
        longest = self.long / self.length / (1 + self.lag) * log(self.spare_pages)
        waiting = (
            longest
            * LINK_BYTES
            * self.array.device.compute_units
            / (self.step.batch * self.step.matrix_bytes)
        )
        return float((moving**3 + waiting**3) ** (-1 / 3))

    def has_cycles(self) -> bool:
        """Whether closed cycles hold an eighth or more of a sample of the first matrix's pages."""

        def returns(start: int) -> bool:
            page = start
            while True:
                strip, along = divmod(page * self.length, self.long)
                page = (along // self.length - self.lag) * self.strips + strip
                if page < 0 or along >= self.long - self.length:
                    return False
                if page == start:
                    return True

        pages = self.strips * self.long // self.length
        return (
            8 * sum(returns(int(number * GOLDEN % 1 * pages)) for number in range(1, SAMPLES + 1)) >= SAMPLES
        )


def tile_items(array: Array, step: Step) -> int:
    return max(1, int(array.sizes.tiles * TILE_BYTES) // step.item_bytes)


def offers(array: Array, step: Step) -> Iterator[Bands]:
    """For each lag and each alignment, the longest bands whose spare pages fit in the scratch space."""
    strips, long = sorted((step.rows, step.cols))
    items = tile_items(array, step)
    usual = max(
        SECTOR // gcd(SECTOR, step.item_bytes), floor_power_of_two(max(isqrt(items), items // strips))
    )
    for lag, grain in product((1, 0), PAGE_COSTS):
        most = min(array.scratch_bytes // ((1 + lag) * step.batch * strips * step.item_bytes), long // 2)
        # A band is a whole number of tiles, or one tile that is a little longer than usual.
        unit = max(grain // gcd(grain, step.item_bytes), usual if most >= 2 * usual else 1)
        length = most // unit * unit
        if length % usual and 2 * length > 3 * usual:
            length = 3 * usual // 2 // unit * unit
        bands = Bands(array, step, length, length if length % usual else usual, lag)
        if length and 4 * bands.counters <= array.counter_bytes:
            yield bands
