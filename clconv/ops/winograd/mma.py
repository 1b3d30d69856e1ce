"""Staged Winograd on tensor cores: the transforms scale their results, and cut them into halves."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

from clconv.device import Device
from clconv.integers import ceil_div, ceil_power_of_two, round_up
from clconv.ops.gemm import Access, Binding, Product, mma
from clconv.ops.gemm.mma.arithmetic import SPLIT_HALVES
from clconv.ops.gemm.mma.tilings import Tiling, effort
from clconv.ops.limits import slab_width
from clconv.ops.tensors import tensors_of
from clconv.ops.winograd import staged, tiles
from clconv.ops.winograd.accuracy import WinogradSolver
from clconv.ops.winograd.choice import TILES_OFFERED, best_tiles
from clconv.ops.winograd.staged import Staging
from clconv.ops.winograd.tiles import Tile
from clconv.plan import NON_FINITE, Buffer, General, Launch, Plan, Unsupported, Work
from clconv.problem import Conv

# See halves.cl: the tiles in a band, and the channels in a slice and in a block.
BAND, SLICE, BLOCK = 8, 16, 32
SPLITTING_ROUNDINGS = 16  # cutting the operands and truncating a block's sum err like this many more terms
MOST_WEIGHT_LANES = 256


class MmaWinograd(WinogradSolver[Staging[Tiling]]):
    """It moves as many bytes as `winograd-staged`, but its GEMMs are far faster."""

    shortlist = TILES_OFFERED

    def __init__(self, core: mma.Core[Any]) -> None:
        self.core, self.name = core, f"winograd-{core.name}"

    def configs(self, problem: Conv, device: Device) -> Iterator[Staging[Tiling]]:
        rest: list[Staging[Tiling]] = []
        refused = self.core.refusal(device, problem.precision) or tiles.refusal(problem)
        chain = SPLITTING_ROUNDINGS + blocks_of(problem)
        for tile in () if refused else best_tiles(problem, chain):
            best, *others = tilings_for(problem, device, tile, self.core)
            yield Staging(tile, best)
            rest += [Staging(tile, tiling) for tiling in others]
        yield from rest or [Staging(None, self.core.general_tiling(SPLIT_HALVES))]

    def padded_channels(self, problem: Conv) -> int:
        """A bulk copy cannot fill the rest of a step with zeros."""
        return round_up(problem.group_channels, BLOCK if self.core.copies_in_bulk else SLICE)

    def plan(self, problem: Conv, device: Device, config: Staging[Tiling]) -> Plan | Unsupported:
        if refusal := self.core.refusal(device, problem.precision) or tiles.refusal(problem):
            return refusal
        tile, tiling = config.tile, config.tiling
        if tile is None:
            return tiles.no_tile(problem)
        tensors, rows, padded = tensors_of(problem), problem.group_filters, self.padded_channels(problem)
        weights, filter_units, weight_transform = transform_weights(problem, tile, padded)
        input_bytes = 4 * tile.points * problem.groups * round_up(padded, BLOCK)
        product_bytes = 4 * tile.points * problem.filters
        count = tile.count(problem)
        unit_bytes = 4 * problem.groups * blocks_of(problem)
        column_bytes = input_bytes + product_bytes + 2 * unit_bytes
        reserved = weights.nbytes + filter_units.nbytes + NON_FINITE.nbytes
        cols = slab_width(problem, device, count, column_bytes, tiling.cols, reserved, vector=BAND)
        if isinstance(cols, Unsupported):
            return cols

        inputs = Buffer("transformed input", cols * input_bytes)
        written_bytes = inputs.nbytes * padded // round_up(padded, BLOCK)
        products = Buffer("products", cols * product_bytes)
        tile_units = Buffer("units of the tiles", cols * unit_bytes)
        masks = Buffer("masks of the tiles", cols * unit_bytes)
        matrices, chunks = tile.points * problem.groups, Access(BAND, in_bulk=self.core.copies_in_bulk)
        product = Product(matrices, rows, cols, 2 * padded, chunks, chunks, self.core.into_workspace)
        binding = Binding(
            f"gemm/{self.core.name}/packed.cl",
            defines=tensors.types,
            extents={"GROUPS": problem.groups},
            arguments=(weights, inputs, tile_units, products),
            traffic_bytes=weights.nbytes + written_bytes + products.nbytes,
        )
        multiply = self.core.multiply(product, binding, tiling, device, SPLIT_HALVES)
        if isinstance(multiply, Unsupported):
            return multiply
        starts = range(0, count, cols)
        input_share, output_share = tensors.input.nbytes // len(starts), tensors.output.nbytes // len(starts)
        before = transform_input(problem, device, tile, padded, cols, written_bytes + input_share)
        after = staged.transform_output(
            problem, device, tile, rows, cols, products.nbytes + output_share, blocks_of(problem)
        )
        results = (tensors.input, tensors.weights, *tensors.epilogue, tensors.output, NON_FINITE)
        launches = [weight_transform]
        for first in starts:
            launches += [
                replace(before, arguments=(tensors.input, tile_units, masks, inputs, first)),
                multiply,
                replace(after, arguments=(products, filter_units, tile_units, masks, *results, first)),
            ]
        return self.core.plan(device, launches, problem.channels_last)


def tilings_for(problem: Conv, device: Device, tile: Tile, core: mma.Core[Any]) -> list[Tiling]:
    matrices, rows, cols = tile.points * problem.groups, problem.group_filters, tile.count(problem)
    return sorted(
        core.tilings_for(SPLIT_HALVES),
        key=lambda each: effort(each, matrices * each.count(rows, cols), blocks_of(problem), device),
    )


def blocks_of(problem: Conv) -> int:
    return ceil_div(problem.group_channels, BLOCK)


@lru_cache(maxsize=8)
def transform_weights(problem: Conv, tile: Tile, padded: int) -> tuple[Buffer, Buffer, Launch]:
    """The transformed weights, their units, and the launch that fills both."""
    tensors = tensors_of(problem)
    transformed = Buffer("transformed weights", 4 * tile.points * problem.filters * round_up(padded, BLOCK))
    units = Buffer("units of the filters", 4 * problem.filters)
    group_size = min(MOST_WEIGHT_LANES, ceil_power_of_two(padded))
    rounds = ceil_div(padded, group_size)
    launch = Launch(
        "winograd/split_weights.cl",
        "transform_weights",
        stage="weight transform",
        defines={**tensors.types, **tiles.transform_defines(tile, "weights", balanced=True)},
        extents=tensors.extents | {"PADDED": padded},
        arguments=(tensors.weights, transformed, units),
        groups=problem.filters,
        group_size=group_size,
        once=True,
        general=General(grid=(problem.filters, MOST_WEIGHT_LANES, 0)),
        work=Work(
            multiplies=rounds * tile.transform_cost("weights"),
            overhead=100 + rounds * (32 * prod(tile.taps) + 16 * tile.points),
            waits=2 * rounds + 2,
            registers=tile.points + 16,
            traffic_bytes=tensors.weights.nbytes + transformed.nbytes,
        ),
    )
    return transformed, units, launch


@lru_cache(maxsize=8)
def transform_input(
    problem: Conv, device: Device, tile: Tile, padded: int, cols: int, traffic_bytes: int
) -> Launch:
    plain = staged.transform_input(problem, device, tile, cols, traffic_bytes)
    return replace(
        plain,
        file="winograd/split_input.cl",
        defines={**plain.defines, **tiles.transform_defines(tile, "input", balanced=True)},
        extents={**plain.extents, "PADDED": padded},
        groups=problem.groups * blocks_of(problem) * cols // BAND,
        group_size=BLOCK * BAND,
        work=plain.work._replace(overhead=plain.work.overhead + 8 * tile.points, waits=2),
    )
