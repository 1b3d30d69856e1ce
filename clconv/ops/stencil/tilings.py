"""The three stencil kernels, and the tiles that each takes for a view."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from clconv.device import Device
from clconv.integers import ceil_div, ceil_power_of_two, even_share, floor_power_of_two, round_up
from clconv.ops.stencil.view import NARROW, View
from clconv.plan import Work
from clconv.problem import Axis

BANKS = 32
FEWEST_LANES = 8  # across a tile; a narrower one would be very tall
LONGEST_SLIDE = 33  # taps; the window under them must stay in registers
WIDEST_HALO = 32  # columns; a wider one takes more local memory than it saves in copying
LONGEST_PLAIN_SUM = 128  # terms; on flat data, longer ones drift towards the error bound
CACHED_ITEMS = 2**21  # a band of tiles with more would leave the cache before the next one reads its halo
LEAST_LOCAL_BYTES = 2**15  # which OpenCL promises of all but embedded and custom devices
VECTOR_BYTES = 64  # a cache line; the compiler splits it among narrower registers


class TiledKernel(NamedTuple):
    """A kernel with its tiles."""

    file: str
    defines: dict[str, int]
    extents: dict[str, int]
    group_size: int
    local_bytes: int
    work: Work

    def groups_for(self, view: View) -> int:
        return view.tiles(*((self.defines | self.extents)[f"TILE_{axis}"] for axis in "DHW"))


@dataclass(frozen=True)
class GpuTiling:
    """At most: the work-items of a group and of one of its rows, and each one's planes and run of outputs."""

    items: int
    lanes: int
    planes: int
    run: int

    def __str__(self) -> str:
        return f"{self.items} items, {self.lanes} across, runs of {self.planes}x{self.run}"

    def kernel(self, view: View) -> TiledKernel:
        return self._rows(view) if is_along_rows(view) else self._columns(view)

    def general_kernel(self, view: View, device: Device) -> TiledKernel:
        """That of a long signal, or of an image of a middling size, with room for any taps if that fits."""
        tiling, (_, taps_h, taps_w) = GENERAL_GPU_TILING, view.taps
        is_short = is_along_rows(view) and view.cols <= 2 * SHORT_ROW
        outputs = (
            (2**10, SHORT_ROW if is_short else GENERAL_WIDTH) if view.height.axis != Axis() else (1, 2**12)
        )
        side = SMALL_KERNEL if taps_w > 1 and max(taps_h, taps_w) <= SMALL_KERNEL else LONGEST_SLIDE
        across = GENERAL_LINES * LONGEST_SLIDE if is_along_rows(view) else min(side, widest_chunk(view))
        roomy = tiling.kernel(view.resized(tiling.planes, *outputs, side, across))
        if roomy.local_bytes > device.local_bytes:
            return tiling.kernel(view.resized(tiling.planes, *outputs, taps_h, taps_w))
        return roomy._replace(defines=roomy.defines | {"SURE_TAPS": 0})

    def _columns(self, view: View) -> TiledKernel:
        _, taps_h, taps_w = view.taps
        planes = even_share(view.depth.axis.outputs, self.planes)
        run = even_share(view.rows, self.run)
        widest = ceil_power_of_two(view.cols)
        runs = min(self.items // min(self.lanes, max(widest, FEWEST_LANES)), ceil_div(view.rows, run))
        cols = min(floor_power_of_two(self.items // runs), widest)
        chunk = even_share(taps_h, LONGEST_SLIDE), even_share(taps_w, widest_chunk(view))
        tile = Tile(view, planes, runs * run, cols, *chunk)
        return tile.shared("stencil/columns.cl", runs * cols, run, taps_h, tile.in_cols, chunk[1], chunk)

    def _rows(self, view: View) -> TiledKernel:
        run, pixels = self.run - 1 | 1, view.width.axis.outputs
        # One row takes the whole group; many rows are cut no finer than that.
        across = even_share(ceil_div(pixels, run), self.items // view.gap)
        lanes = across * view.gap
        rows = min(view.rows, max(1, self.items // lanes))
        slide = even_share(view.taps[2], LONGEST_SLIDE)
        # The halo may be half as wide as the tile.
        lines = even_share(ceil_div(view.taps[2], slide), across * run // (2 * slide))
        tile = Tile(view, 1, rows, lanes * run, 1, lines * slide)
        pitch = tile.in_cols + (tile.cols - tile.in_cols) % BANKS
        return tile.shared("stencil/rows.cl", rows * lanes, run, view.taps[2], pitch, lines, (1, slide))


def is_along_rows(view: View) -> bool:
    return view.taps[:2] == (1, 1) and view.gap < NARROW


def widest_chunk(view: View) -> int:
    return WIDEST_HALO // view.gap + 1


@dataclass(frozen=True)
class CpuTiling:
    """At most: a tile, a block in registers, and the rows of taps and columns of halo taken at a time."""

    rows: int
    cols: int
    block_rows: int
    block_vectors: int
    tap_rows: int = 33
    halo: int = 256

    def __str__(self) -> str:
        return f"tile {self.rows}x{self.cols}, block {self.block_rows}x{self.block_vectors}"

    def general_kernel(self, view: View, device: Device) -> TiledKernel:
        """Whole tiles and chunks. The tiles are tall where taps share rows, and otherwise wide."""
        tiling = self if self == MEAGRE_TILING else CPU_TILINGS[0 if view.taps[1] > 1 else -1]
        return tiling.kernel(view.resized(1, tiling.rows, tiling.cols, *tiling.largest_chunk(view)))

    def largest_chunk(self, view: View) -> tuple[int, int]:
        return self.tap_rows, self.halo // view.gap + 1

    def kernel(self, view: View) -> TiledKernel:
        lanes = min(VECTOR_BYTES // view.problem.sum_bytes, max(2, ceil_power_of_two(view.cols)))
        sums = self.block_rows * self.block_vectors
        vectors = min(sums // min(self.block_rows, view.rows), ceil_div(view.cols, lanes))
        block_rows = min(sums // vectors, view.rows)
        rows = round_up(even_share(view.rows, self.rows), block_rows)
        cols = round_up(even_share(view.cols, self.rows * self.cols // rows), vectors * lanes)
        chunk = [*map(even_share, view.taps[1:], self.largest_chunk(view))]
        tile = Tile(view, 1, rows, cols, *chunk)
        defines = tile.defines | {
            "LANES": lanes,
            "BLOCK_H": block_rows,
            "BLOCK_VECTORS": vectors,
            "SURE_TAPS": 0 if view.problem.zeros else chunk[0],
        }
        multiplies = rows * cols * prod(view.taps)
        loads = multiplies * (block_rows + chunk[0] - 1) / (block_rows * chunk[0] * lanes)
        work = Work(
            multiplies=multiplies,
            overhead=loads + tile.steps * (tile.items + rows * cols) + 2 * rows * cols,
            waits=0,
            registers=0,
            traffic_bytes=view.problem.least_bytes,
        )
        return TiledKernel(
            "stencil/vectors.cl", defines, {"STEP_H": chunk[0], "STEP_W": chunk[1]}, 1, 0, work
        )


@dataclass(frozen=True)
class Tile:
    """A work-group's outputs, and the taps that it takes at a time."""

    view: View
    planes: int
    rows: int
    cols: int
    chunk_rows: int
    chunk_cols: int

    @property
    def in_rows(self) -> int:
        return self.rows + self.chunk_rows - 1

    @property
    def in_cols(self) -> int:
        return self.cols + (self.chunk_cols - 1) * self.view.gap

    @property
    def items(self) -> int:
        return self.in_rows * self.in_cols

    @property
    def steps(self) -> int:
        """How often the tile is filled."""
        taps_d, taps_h, taps_w = self.view.taps
        return (
            (self.planes + taps_d - 1) * ceil_div(taps_h, self.chunk_rows) * ceil_div(taps_w, self.chunk_cols)
        )

    @property
    def defines(self) -> dict[str, int]:
        return {
            "TILE_D": self.planes,
            "TILE_H": self.rows,
            "TILE_W": self.cols,
            "CHUNK_H": self.chunk_rows,
            "CHUNK_W": self.chunk_cols,
            "DOWN_FIRST": int(self.chunk_rows > 1 and self.in_rows * self.view.cols > CACHED_ITEMS),
        }

    def shared(
        self, file: str, group: int, run: int, line: int, pitch: int, windows: int, step: tuple[int, int]
    ) -> TiledKernel:
        """A form of tile.cl, where a `line` of taps slides, and a work-item has `windows` on a tile."""
        view, problem = self.view, self.view.problem
        slide = even_share(line, LONGEST_SLIDE)
        defines = self.defines | {
            "RUN": run,
            "SLIDE": slide,
            "TILE_PITCH": pitch,
            "SURE_TAPS": 0 if problem.zeros else line % slide or slide,
        }
        adds_apart = prod(view.taps) > LONGEST_PLAIN_SUM
        extents = {"STEP_H": step[0], "STEP_W": step[1], "ADDS_APART": int(adds_apart)}
        loads, sums = ceil_div(self.items, group), self.planes * run
        work = Work(
            multiplies=sums * prod(view.taps),
            overhead=60 + 6 * loads + self.steps * (4 * loads + 30 + windows * (run + 1.3 * slide + 6)),
            waits=self.steps,
            registers=(sums + 2 * max(loads, run + slide)) * problem.sum_bytes // 4 + 16,
            traffic_bytes=problem.least_bytes,
            storing=4 * sums,
        )
        taps = self.planes * windows * round_up(slide, 4)
        local = (self.in_rows * pitch + taps + 8) * problem.sum_bytes
        local += (self.in_rows + self.in_cols) * view.index_bytes
        return TiledKernel(file, defines, extents, group, local, work)


GPU_TILINGS = (
    GpuTiling(128, 64, 4, 16),
    GpuTiling(128, 64, 1, 32),
    GpuTiling(128, 32, 1, 24),
    GpuTiling(128, 64, 4, 8),
    GpuTiling(256, 64, 2, 16),
    GpuTiling(32, 32, 1, 4),
)
GENERAL_GPU_TILING, GENERAL_WIDTH = GpuTiling(128, 64, 2, 16), 480  # a warp of runs along a row
SHORT_ROW = 135  # rows of up to twice this, as a chunked file has them, would leave most of that warp idle
GENERAL_LINES = 4  # of taps along a row, for which the general form has room
SMALL_KERNEL = 17  # taps each way; room for more in both directions would slow the general form of 3 x 3
CPU_TILINGS = (CpuTiling(64, 256, 4, 1), CpuTiling(32, 512, 2, 2), CpuTiling(16, 1024, 1, 4))
# The form for CPUs needs neither work-groups nor local memory. But a GPU reserves a work-item's private tile
# for all that it could run at once.
MEAGRE_TILING = CpuTiling(2, 32, 2, 1, tap_rows=3, halo=16)

Tiling = GpuTiling | CpuTiling


def tilings(device: Device) -> tuple[Tiling, ...]:
    if device.type == "cpu":
        return CPU_TILINGS
    is_meagre = device.max_group_size < GPU_TILINGS[-1].items or device.local_bytes < LEAST_LOCAL_BYTES
    return (MEAGRE_TILING,) if is_meagre else GPU_TILINGS
