"""How the work of a product on tensor cores can be divided, and a quick guess at which way is best."""

from dataclasses import dataclass

from clconv.device import Device
from clconv.integers import ceil_div
from clconv.ops.gemm import Tile

WARP = 32


@dataclass(frozen=True)
class Tiling(Tile):
    """A work-group's tile of the result, a warp's part of that, and the steps in local memory at once."""

    warp_rows: int
    warp_cols: int
    stages: int

    @property
    def lanes(self) -> int:
        return WARP * (self.rows // self.warp_rows) * (self.cols // self.warp_cols)

    @property
    def sums(self) -> int:
        """Those that a work-item keeps."""
        return self.warp_rows * self.warp_cols // WARP

    def __str__(self) -> str:
        return f"tile {self.rows}x{self.cols}, warp {self.warp_rows}x{self.warp_cols}, {self.stages} stages"


TILINGS = (
    Tiling(128, 128, 64, 64, 3),
    Tiling(128, 64, 64, 32, 3),
    Tiling(96, 64, 48, 32, 3),
    Tiling(64, 256, 64, 64, 2),
    Tiling(64, 128, 32, 64, 3),
    Tiling(64, 64, 32, 32, 3),
    Tiling(48, 128, 48, 32, 3),
    Tiling(32, 128, 32, 32, 3),
    Tiling(32, 64, 16, 32, 4),
    Tiling(16, 64, 16, 32, 3),
)
GENERAL_TILING = Tiling(32, 64, 16, 32, 3)  # it fits in 48 KiB
# As multiples of taking one sum through one step: loading a row or column for a step, and storing a sum.
LOAD_EFFORT, STORE_EFFORT = 32, 5


def effort(tiling: Tiling, tiles: int, steps: float, device: Device) -> float:
    """What the busiest compute unit multiplies and loads: a quick guess, to put configurations in order."""
    per_step = tiling.rows * tiling.cols + LOAD_EFFORT * (tiling.rows + tiling.cols)
    per_tile = steps * per_step + STORE_EFFORT * tiling.rows * tiling.cols
    return ceil_div(tiles, device.compute_units) * per_tile
