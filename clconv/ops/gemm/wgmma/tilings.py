"""How warpgroups can divide the work of a product."""

from dataclasses import dataclass
from typing import Self

from clconv.ops.gemm.mma import tilings
from clconv.ops.gemm.mma.arithmetic import BFLOATS, HALVES, ROUNDED, SPLIT_FLOATS, SPLIT_HALVES

WARPGROUP = 4 * tilings.WARP
MOST_STAGES = 8


@dataclass(frozen=True)
class Tiling(tilings.Tiling):
    """A `turned` one has b as the instruction's first operand. It gets as many of its `stages` as fit."""

    turned: bool

    @classmethod
    def of(cls, lines: int, width: int, warpgroups: int = 2, turned: bool = True) -> Self:
        """`lines` are those of the first operand, and `width` those of the second."""
        own = lines // (4 * warpgroups)
        rows, cols, warp_rows, warp_cols = (
            (width, lines, width, own) if turned else (lines, width, own, width)
        )
        return cls(rows, cols, warp_rows, warp_cols, MOST_STAGES, turned)

    @property
    def width(self) -> int:
        return self.rows if self.turned else self.cols

    @property
    def warpgroups(self) -> int:
        """Those that multiply."""
        return self.lanes // WARPGROUP

    @property
    def residents(self) -> int:
        """The work-groups on a compute unit, which holds two warpgroups that multiply."""
        return 2 // self.warpgroups

    def __str__(self) -> str:
        plural, turned = "s" * (self.warpgroups > 1), ", turned" * self.turned
        return f"tile {self.rows}x{self.cols}, {self.warpgroups} warpgroup{plural}{turned}"


SMALLEST, SMALLEST_TURNED = Tiling.of(64, 64, 1, turned=False), Tiling.of(64, 64, 1)
# Where b is held in registers: with room for two sets of sums, and with room for one.
NARROW = (*(Tiling.of(128, width) for width in (128, 96, 64)), Tiling.of(256, 64), Tiling.of(256, 32))
WIDE = (*(Tiling.of(128, width) for width in (256, 192, 160)), Tiling.of(256, 128), Tiling.of(256, 96))
# Many widths let the tiles of a small product come out at one for each compute unit.
UNTURNED = (
    *(Tiling.of(128, width, turned=False) for width in range(256, 63, -32)),
    Tiling.of(64, 128, 1, False),
)

FOR_HALVES = (*WIDE[:3], *UNTURNED, Tiling.of(256, 96), Tiling.of(256, 32), SMALLEST)
FOR_BOXES = (*WIDE, *NARROW, *UNTURNED, SMALLEST)
TILINGS = {
    HALVES: FOR_HALVES,
    BFLOATS: FOR_HALVES,
    ROUNDED: (*WIDE, *NARROW, Tiling.of(128, 64, 1), SMALLEST_TURNED),
    SPLIT_FLOATS: (*NARROW, SMALLEST_TURNED),
    SPLIT_HALVES: (*NARROW[:3], SMALLEST_TURNED),
}
