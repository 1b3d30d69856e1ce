"""A separable filter in one pass: the host's side of fused.cl and fused_vectors.cl."""

from dataclasses import dataclass, replace
from math import ceil

from clconv.device import Device
from clconv.integers import ceil_div, even_share, round_up
from clconv.ops.stencil.tilings import LONGEST_PLAIN_SUM, SMALL_KERNEL, TiledKernel
from clconv.ops.stencil.view import View
from clconv.plan import Unsupported, Work
from clconv.problem import Filter

GROUPS_PER_UNIT = 4  # so that compute units end at about the same time, on a CPU
LEAST_GROUPS_PER_UNIT, MOST_CUTS = 2, 64  # on a GPU
MOST_SUM_BYTES = 160 * 1024  # of the 256 KiB of registers that a work-group can have
WIDEST_PIXEL = 4  # items; a colour image's
BLOCK, BLOCK_VECTORS = 4, 2
ROOM_BYTES = 2**19  # which the second cache of most cores holds
LONGEST_LINE, MOST_ROWS = 2048, 256
ROW_ITEMS = 64  # that take as long to move as it does to start a row


def factor_places(view: View) -> dict[str, int]:
    """The taps lie in the order of the array's axes, and a value for the outside follows each axis's."""
    sides = {"D": view.depth, "H": view.height, "W": view.width}
    places, start = {"FACTOR_D": 0}, 0
    for name in sorted(sides, key=lambda each: -sides[each].tap_pitch):
        if (taps := sides[name].axis.taps) > 1:
            places[f"FACTOR_{name}"] = start
            places.setdefault("OUTSIDE_AT", taps)
            start += taps + 1
    return places


def tile_depth(view: View, rows: int, cols: int, device: Device) -> int:
    """Each cut through the planes repeats a halo's work, so there are only as many as fill the device."""
    depth = view.depth.axis
    cuts = ceil_div(GROUPS_PER_UNIT * device.compute_units, view.tiles(depth.outputs, rows, cols))
    return even_share(depth.outputs, max(ceil_div(depth.outputs, cuts), 2 * depth.taps))


def gpu_tile_depth(view: View, rows: int, cols: int, device: Device) -> int:
    """One work-group keeps a compute unit busy, so the best cuts leave the busiest the fewest planes."""
    depth, tiles = view.depth.axis, view.tiles(view.depth.axis.outputs, rows, cols)

    def layers(planes: int) -> int:
        groups = ceil_div(tiles * ceil_div(depth.outputs, planes), device.compute_units)
        return max(groups, LEAST_GROUPS_PER_UNIT) * (planes + depth.taps)

    return min((ceil_div(depth.outputs, cuts) for cuts in range(1, MOST_CUTS + 1)), key=layers)


def refusal(view: View, most_taps: int) -> Unsupported | None:
    if view.taps[2] == 1 or view.gap > WIDEST_PIXEL:
        return Unsupported(
            f"needs taps along the last axis, or before a last one of up to {WIDEST_PIXEL} items"
        )
    if max(view.taps) > most_taps:
        return Unsupported(f"takes up to {most_taps} taps along an axis; this kernel has {max(view.taps)}")
    return None


@dataclass(frozen=True)
class GpuFusion:
    """At most: the work-items of a group and of one of its rows, and each one's run of outputs."""

    items: int
    lanes: int
    run: int

    def __str__(self) -> str:
        return f"{self.items} items, {self.lanes} across, runs of {self.run}"

    def kernel(self, view: View, device: Device) -> TiledKernel | Unsupported:
        if refused := refusal(view, SMALL_KERNEL):
            return refused
        if (nbytes := self.items * self.run * view.taps[0] * view.problem.sum_bytes) > MOST_SUM_BYTES:
            return Unsupported(f"would keep {nbytes} bytes of sums in registers")
        sure = 0 if view.problem.zeros else min(view.taps[1:])
        return self._with_room(view, device, view.taps[0], max(view.taps[1:]), sure)

    def general_kernel(self, view: View, device: Device) -> TiledKernel:
        """With room for any taps."""
        fusion = replace(GENERAL_FUSION, items=min(GENERAL_FUSION.items, device.max_group_size))
        return fusion._with_room(view, device, SMALL_KERNEL if view.taps[0] > 1 else 1, SMALL_KERNEL, 0)

    def _with_room(self, view: View, device: Device, chunk_d: int, slide: int, sure: int) -> TiledKernel:
        problem, run = view.problem, self.run
        cols = round_up(self.lanes, run * view.gap)
        rows = max(1, self.items // cols) * run
        group, planes = rows // run * cols, gpu_tile_depth(view, rows, cols, device)
        in_rows, in_cols = rows + slide - 1, cols + (slide - 1) * view.gap
        defines = {
            **{"TILE_H": rows, "TILE_W": cols, "TILE_PITCH": in_cols | 1, "DOWN_FIRST": 0, "ADDS_APART": 0},
            **{"CHUNK_D": chunk_d, "CHUNK_H": slide, "CHUNK_W": slide, "SLIDE": slide},
            **{"RUN": run, "SURE_TAPS": sure},
        }
        layers, loads = planes + view.taps[0] - 1, ceil_div(in_rows * in_cols, group)
        runs = 1 + ceil(in_rows / rows)
        work = Work(
            multiplies=layers * run * (runs * slide + chunk_d),
            overhead=120 + 6 * loads + layers * (4 * loads + 40 + runs * (2 * run + 1.3 * slide + 6)),
            waits=2 + layers / 2,
            registers=(chunk_d * run + 2 * (loads + run + slide)) * problem.sum_bytes // 4 + 16,
            traffic_bytes=problem.least_bytes + problem.tensor_bytes["input"] * (layers - planes) // planes,
            storing=4 * planes * run,
        )
        sums = in_rows * ((in_cols | 1) + (cols | 1)) + 2 * round_up(slide, 4) + round_up(chunk_d, 4) + 8
        local = sums * problem.sum_bytes + (in_rows + in_cols) * view.index_bytes
        return TiledKernel(
            "stencil/fused.cl", defines, factor_places(view) | {"TILE_D": planes}, group, local, work
        )


@dataclass(frozen=True)
class CpuFusion:
    """The most columns of a tile. It takes as many rows as there is room for."""

    cols: int

    def __str__(self) -> str:
        return f"tiles {self.cols} wide"

    def kernel(self, view: View, device: Device) -> TiledKernel | Unsupported:
        if refused := refusal(view, LONGEST_PLAIN_SUM):
            return refused
        problem, (taps_d, taps_h, taps_w) = view.problem, view.taps
        lanes = min(16, max(2, device.vector_bytes // problem.sum_bytes))
        room, block_cols = ROOM_BYTES // (lanes * problem.sum_bytes), BLOCK_VECTORS * lanes
        cols = round_up(even_share(view.cols, self.cols), block_cols)
        in_cols = round_up(cols + (taps_w - 1) * view.gap, block_cols)
        pitch = in_cols // lanes + 1  # odd, so that a column is spread over the cache's sets
        slots = taps_d + BLOCK - 1 if taps_d > 1 else 1
        fitting = (room // pitch - taps_h - 2 * BLOCK - 1) // slots // BLOCK * BLOCK
        if fitting < BLOCK:
            return Unsupported(f"has no room for {taps_d} planes of a kernel with {taps_h} rows")
        most_rows = min(fitting, MOST_ROWS) if taps_d > 1 else MOST_ROWS
        rows = round_up(even_share(view.rows, most_rows), BLOCK)
        planes = tile_depth(view, rows, cols, device)
        defines = {
            **{"LANES": lanes, "BLOCK": BLOCK, "BLOCK_VECTORS": BLOCK_VECTORS, "ROOM": room},
            **{"LONGEST_LINE": LONGEST_LINE, "SURE_TAPS": 0, "DOWN_FIRST": 0},
        }
        extents = {
            "TILE_D": planes,
            "TILE_H": rows,
            "TILE_W": cols,
            "PITCH": pitch,
            "PLANE_PITCH": rows * pitch + 1,
        }
        layers = planes + taps_d - 1
        multiplies = rows * (layers * (in_cols * taps_h + cols * taps_w) + planes * cols * (taps_d - 1))
        moves = layers * (rows + taps_h - 1) * (in_cols + ROW_ITEMS) + planes * rows * (cols + ROW_ITEMS)
        work = Work(multiplies, moves, 0, 0, problem.least_bytes, slots=multiplies / lanes)
        return TiledKernel("stencil/fused_vectors.cl", defines, extents | factor_places(view), 1, 0, work)

    def general_kernel(self, view: View, device: Device) -> None:
        """One program serves all kernels and arrays."""


GENERAL_FUSION = GpuFusion(256, 32, 4)
# A volume's sums take a register for each tap through the planes, which leaves none for longer runs.
VOLUME_FUSIONS = GpuFusion(384, 64, 8), GpuFusion(256, 64, 8), GENERAL_FUSION, GpuFusion(128, 32, 4)
IMAGE_FUSIONS = GpuFusion(256, 64, 16), GpuFusion(128, 32, 16), GpuFusion(128, 32, 8), GENERAL_FUSION
CPU_FUSIONS = CpuFusion(1024), CpuFusion(512), CpuFusion(256), CpuFusion(128), CpuFusion(32)
Fusion = GpuFusion | CpuFusion


def fusions(problem: Filter, device: Device) -> tuple[Fusion, ...]:
    if device.type == "cpu":
        return CPU_FUSIONS
    return VOLUME_FUSIONS if len(problem.filtered) > 2 else IMAGE_FUSIONS
