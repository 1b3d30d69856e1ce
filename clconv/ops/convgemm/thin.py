"""Convgemm on tensor cores for groups of few channels: the host's side of thin.cl."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import gcd, prod

from clconv.device import Device
from clconv.integers import ceil_div, even_share, round_up
from clconv.ops.convgemm.operands import output_access
from clconv.ops.gemm import mma
from clconv.ops.gemm.mma.arithmetic import ARITHMETIC, CHUNK_BYTES, Arithmetic
from clconv.ops.gemm.mma.tilings import WARP
from clconv.ops.tensors import per_axis, tensors_of
from clconv.plan import Buffer, Launch, Plan, Solver, Unsupported, Work
from clconv.problem import Conv

MOST_CHANNELS = 64
BLOCK_FILTERS, SLICE_WORDS = 8, 8  # of a fragment of the weights
PACK_GROUP = 128
GENERAL_BYTES = 48 * 1024
# A tiling's groups, columns, and columns of a warp.
OF_ONE_GROUP = ((1, 128, 32), (1, 256, 64), (1, 64, 32))
OF_GROUPS = ((4, 128, 128), (2, 128, 64), (8, 64, 64), (1, 128, 32))
ROW_PIXELS = 8  # starting a row of the input or the output costs about as much as these


@dataclass(frozen=True)
class Tiling:
    """A work-group takes `cols` outputs in each of its `groups`. A warp takes some, of `rows` filters."""

    groups: int
    rows: int
    cols: int
    warp_cols: int

    @property
    def lanes(self) -> int:
        return WARP * self.groups * self.cols // self.warp_cols

    @property
    def sums(self) -> int:
        return self.rows * self.warp_cols // WARP

    def __str__(self) -> str:
        return f"tile {self.groups * self.rows}x{self.cols}, warp {self.rows}x{self.warp_cols}"


class ThinConvgemm(Solver[Conv, Tiling]):
    """It reads any layout as it lies, and only once for all the taps."""

    name = "convgemm-thin"
    algo = "convgemm"
    shortlist = 8

    def configs(self, problem: Conv, device: Device) -> list[Tiling]:
        if refusal(problem, device):
            return [Tiling(1, BLOCK_FILTERS, WARP, WARP)]
        return [*dict.fromkeys(tilings_for(problem))]

    def plan(self, problem: Conv, device: Device, config: Tiling) -> Plan | Unsupported:
        if refused := refusal(problem, device):
            return refused
        launch = convolving(problem, device, config).with_general(general_launch(problem, device))
        return mma.CORE.plan(device, [packing(problem, device), launch], problem.channels_last)


def refusal(problem: Conv, device: Device) -> Unsupported | None:
    if problem.group_channels > MOST_CHANNELS:
        return Unsupported(
            f"takes groups of up to {MOST_CHANNELS} channels; these have {problem.group_channels}"
        )
    return mma.CORE.refusal(device, problem.precision)


def tilings_for(problem: Conv) -> Iterator[Tiling]:
    """A whole run of split fragments leaves registers for only half as many sums."""
    most_sums = 64 if problem.precision == "fp32" else 128
    for most_rows in (64, 32):
        rows = round_up(even_share(problem.group_filters, most_rows), BLOCK_FILTERS)
        shapes = OF_GROUPS if problem.groups >= 4 and rows >= problem.group_filters else OF_ONE_GROUP
        offered = (Tiling(groups, rows, cols, warp_cols) for groups, cols, warp_cols in shapes)
        yield from (each for each in offered if each.sums <= most_sums)


def words_of(problem: Conv) -> int:
    """Those that a group's channels take in one pixel."""
    return ceil_div(problem.group_channels * problem.item_bytes, 4)


def slicing(problem: Conv) -> tuple[Arithmetic, int]:
    """The arithmetic, with the long run that pads a sum least, and the slices of a sum."""
    arithmetic = ARITHMETIC[problem.precision]
    slices = ceil_div(words_of(problem) * prod(axis.taps for axis in problem.axes), SLICE_WORDS)
    run = min(arithmetic.run, max(1, arithmetic.run - 1), key=lambda each: round_up(slices, each))
    return arithmetic._replace(run=run), round_up(slices, run)


def shared_defines(problem: Conv, device: Device) -> dict[str, int | str]:
    arithmetic, _ = slicing(problem)
    return {
        **tensors_of(problem).types,
        **mma.primitives(device),
        "ARITHMETIC": arithmetic.name,
        "RUN": arithmetic.run,
    }


@lru_cache(maxsize=8)
def packing(problem: Conv, device: Device) -> Launch:
    tensors, (_, slices) = tensors_of(problem), slicing(problem)
    lanes = problem.groups * ceil_div(problem.group_filters, BLOCK_FILTERS) * slices * WARP
    fragments = Buffer("packed weights", lanes * (16 if problem.precision == "fp32" else 8))
    return Launch(
        "convgemm/thin_weights.cl",
        "pack_weights",
        stage="pack weights",
        defines=shared_defines(problem, device),
        extents=tensors.extents | {"SLICES": slices},
        arguments=(tensors.weights, fragments),
        groups=ceil_div(lanes, PACK_GROUP),
        group_size=PACK_GROUP,
        once=True,
        work=Work(0, 80, 1, 24, tensors.weights.nbytes + fragments.nbytes),
    )


def patch_under(problem: Conv, tile: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(
        (each - 1) * axis.stride + axis.span for each, axis in zip(tile, problem.volume, strict=True)
    )


def tiles_in_image(problem: Conv, tile: tuple[int, ...]) -> int:
    return prod(ceil_div(axis.outputs, each) for each, axis in zip(tile, problem.volume, strict=True))


@lru_cache(maxsize=32)
def tile_of(problem: Conv, cols: int) -> tuple[int, ...]:
    """The box of at most so many outputs that wastes least on ragged edges, halos and short rows."""
    depth, height, width = problem.volume
    row_pixels, strides = ROW_PIXELS * (not problem.channels_last), prod(axis.stride for axis in problem.axes)

    def effort(tile: tuple[int, ...]) -> float:
        layers, rows, pixels = patch_under(problem, tile)
        copied = layers * rows * (pixels + row_pixels) / strides
        return tiles_in_image(problem, tile) * (3 * cols + copied + tile[0] * tile[1] * row_pixels)

    sides = [1 << power for power in range(cols.bit_length())]
    widths = {round_up(even_share(width.outputs, side), 4) for side in sides}
    depths = {even_share(depth.outputs, side) for side in sides}
    boxes = (
        (d, even_share(height.outputs, cols // (d * w)), w) for d in depths for w in widths if d * w <= cols
    )
    return min(sorted(boxes), key=effort)


@lru_cache(maxsize=8)
def general_launch(problem: Conv, device: Device) -> Launch:
    """Its tiling follows from the filters and the groups alone."""
    tiling = next(each for each in tilings_for(problem) if each.cols <= 128)
    launch = convolving(problem, device, tiling)
    local_bytes = round_up(launch.local_bytes, GENERAL_BYTES)
    along_width = {} if launch.defines["C_ALONG_ROWS"] else {"C_VECTOR": 1}
    defines = {**launch.defines, **along_width, "LOCAL_CHUNKS": local_bytes // CHUNK_BYTES}
    return replace(launch, defines=defines, local_bytes=local_bytes)


@lru_cache(maxsize=8)
def accesses(problem: Conv) -> dict[str, int]:
    """The defines that say how the input and the output move."""
    tensors, words = tensors_of(problem), words_of(problem)
    vector = gcd(4, words)
    copy_words = words if words < 4 else vector
    is_aligned = problem.group_channels * problem.item_bytes % (4 * vector) == 0
    along_rows = output_access(tensors).across_columns
    neighbours = problem.group_filters if along_rows else problem.axes[-1].outputs
    return {
        "UNIT": 4 if vector == 4 else 1,
        "COPY_WORDS": copy_words,
        "CHANNELS_LAST": int(problem.channels_last),
        "IN_VECTORS": int(tensors.in_pitch["c"] == 1 and is_aligned and copy_words == vector),
        "C_ALONG_ROWS": int(along_rows),
        "C_VECTOR": 4 if neighbours % 4 == 0 and (along_rows or tensors.out_pitch["w"] == 1) else 1,
    }


def convolving(problem: Conv, device: Device, tiling: Tiling) -> Launch:
    tensors, (_, slices), words = tensors_of(problem), slicing(problem), words_of(problem)
    tile, ways = tile_of(problem, tiling.cols), accesses(problem)
    patch, vector = patch_under(problem, tile), gcd(4, words)
    # An odd number of vectors spreads a fragment over the banks.
    pixel_words = vector * (tiling.groups * words // vector | 1)
    patch_bytes = CHUNK_BYTES + 4 * (prod(patch) * pixel_words + slices * SLICE_WORDS // ways["UNIT"])
    lines_bytes = 4 * (tiling.groups * tiling.rows + 8) * (tiling.cols + 4)  # of results.cl
    local_bytes = round_up(max(patch_bytes, lines_bytes), CHUNK_BYTES)
    blocks = ceil_div(problem.groups, tiling.groups) * ceil_div(problem.group_filters, tiling.rows)
    return Launch(
        "convgemm/thin.cl",
        "convolve",
        stage="gemm",
        defines={
            **shared_defines(problem, device),
            **tensors.epilogue_defines,
            "TILE_GROUPS": tiling.groups,
            "WARP_ROWS": tiling.rows,
            "WARP_COLS": tiling.warp_cols,
            "TILE_COLS": tiling.cols,
            "LOCAL_CHUNKS": local_bytes // CHUNK_BYTES,
            **ways,
        },
        extents={
            **tensors.extents,
            **per_axis("TILE", tile),
            **per_axis("PATCH", patch),
            "PIXEL_WORDS": pixel_words,
            "SLICES": slices,
        },
        arguments=(
            tensors.input,
            tensors.weights,
            packing(problem, device).buffers[-1],
            *tensors.epilogue,
            tensors.output,
        ),
        groups=problem.batch * tiles_in_image(problem, tile) * blocks,
        group_size=tiling.lanes,
        local_bytes=local_bytes,
        work=work(problem, device, tiling, prod(patch)),
    )


def work(problem: Conv, device: Device, tiling: Tiling, patch_pixels: int) -> Work:
    (arithmetic, slices), ways = slicing(problem), accesses(problem)
    copies = patch_pixels * tiling.groups * words_of(problem) / ways["COPY_WORDS"] / tiling.lanes
    copying = copies * (20 + (0 if ways["IN_VECTORS"] else 3 * ways["COPY_WORDS"] * 4 // problem.item_bytes))
    window_words, weight_words = tiling.warp_cols / 4, tiling.rows / 4 * (1 + arithmetic.adds)  # in a slice
    adds = tiling.sums * arithmetic.adds / arithmetic.run
    return Work(
        multiplies=slices * tiling.sums * arithmetic.step / 4,
        slots=slices * tiling.sums * arithmetic.slots(mma.CORE.name, device) / 4,
        overhead=100 + copying + slices * (window_words * arithmetic.preparing + adds),
        waits=3 + slices / 2 + copying / 100,
        registers=min(255, tiling.sums + 48 + 24 * (arithmetic.run - 1)),
        traffic_bytes=problem.least_bytes,
        storing=tiling.sums * (2 + 16 / ways["C_VECTOR"]),
        scattered=4 * slices * (window_words + weight_words),
    )
