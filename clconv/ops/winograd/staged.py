"""Winograd in stages: three transforms around a batch of GEMMs, a slab of tiles at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt, prod
from typing import Generic, TypeVar

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.gemm import Binding, Product, tiled
from clconv.ops.limits import plain_group_size, plan_within, slab_width
from clconv.ops.tensors import SINGLE_STORES, tensors_of
from clconv.ops.winograd import tiles
from clconv.ops.winograd.accuracy import WinogradSolver, longest_chain
from clconv.ops.winograd.choice import best_tiles
from clconv.ops.winograd.tiles import Tile
from clconv.plan import NON_FINITE, Buffer, Launch, Plan, Unsupported, Work
from clconv.problem import Conv

LIKELY_TILINGS = 2
CHANNELS_LAST_ORDER = (8, 64)  # SIDE_BY_SIDE and SWEEP of output.cl
SHORTEST_CHAIN = 32  # channels; breaking the sum more often costs more than a larger tile saves

AnyTiling = TypeVar("AnyTiling")


@dataclass(frozen=True)
class Staging(Generic[AnyTiling]):
    """A Winograd tile and the tiling of its GEMMs. There is no tile where none is accurate enough."""

    tile: Tile | None
    tiling: AnyTiling

    def __str__(self) -> str:
        return f"{self.tile}, {self.tiling}"


class StagedWinograd(WinogradSolver[Staging[tiled.Tiling]]):
    """It moves the data twice more than the others and multiplies far less, so it wins with many channels."""

    name = "winograd-staged"
    shortlist = 2 * LIKELY_TILINGS

    def configs(self, problem: Conv, device: Device) -> Iterator[Staging[tiled.Tiling]]:
        """Each tile with its likeliest tilings, then the rest. A tile is judged only when it is reached."""
        rest: list[Staging[tiled.Tiling]] = []
        for tile in (
            () if tiles.refusal(problem) else best_tiles(problem, min(SHORTEST_CHAIN, problem.group_channels))
        ):
            matrices, cols = tile.points * problem.groups, tile.count(problem)
            tilings = tiled.tilings_for(matrices, problem.group_filters, cols, device)
            yield from (Staging(tile, tiling) for tiling in tilings[:LIKELY_TILINGS])
            rest += [Staging(tile, tiling) for tiling in tilings[LIKELY_TILINGS:]]
        yield from rest or [Staging(None, tiled.TILINGS[0])]

    def plan(self, problem: Conv, device: Device, config: Staging[tiled.Tiling]) -> Plan | Unsupported:
        if refusal := tiles.refusal(problem):
            return refusal
        tile, tiling = config.tile, config.tiling
        if tile is None:
            return tiles.no_tile(problem)
        rows = round_up(problem.group_filters, 4)
        weights, weight_transform = tiles.transform_weights(problem, device, tile, rows)
        input_bytes = tile.points * problem.channels * problem.sum_bytes
        product_bytes = tile.points * problem.groups * rows * problem.sum_bytes
        count = tile.count(problem)
        cols = slab_width(
            problem, device, count, input_bytes + product_bytes, tiling.cols, weights.nbytes + 4
        )
        if isinstance(cols, Unsupported):
            return cols

        tensors = tensors_of(problem)
        inputs = Buffer("transformed input", cols * input_bytes)
        products = Buffer("products", cols * product_bytes)
        chain = max(tiling.step, longest_chain(problem, tile.outputs) // tiling.step * tiling.step)
        product = Product(tile.points * problem.groups, rows, cols, problem.group_channels)
        binding = Binding(
            "gemm/tiled/packed.cl",
            defines=tensors.types,
            extents={},
            arguments=(weights, inputs, products, 0),
            traffic_bytes=weights.nbytes + inputs.nbytes + products.nbytes,
        )
        multiply = tiled.multiply(product, binding, tiling, device, problem.sum_bytes, chain)
        starts = range(0, count, cols)
        before = transform_input(
            problem, device, tile, cols, inputs.nbytes + tensors.input.nbytes // len(starts)
        )
        after = transform_output(
            problem, device, tile, rows, cols, products.nbytes + tensors.output.nbytes // len(starts)
        )
        results = (tensors.input, tensors.weights, *tensors.epilogue, tensors.output, NON_FINITE)
        launches = [weight_transform]
        for first in starts:
            launches += [
                replace(before, arguments=(tensors.input, inputs, first)),
                multiply,
                replace(after, arguments=(products, None, None, None, *results, first)),
            ]
        return plan_within(device, launches)


@lru_cache(maxsize=8)
def transform_input(problem: Conv, device: Device, tile: Tile, cols: int, traffic_bytes: int) -> Launch:
    group_size = plain_group_size(device)
    return Launch(
        "winograd/input.cl",
        "transform_input",
        stage="input transform",
        defines=tile.defines(problem) | tiles.transform_defines(tile, "input"),
        extents=tile.extents(problem) | {"COLS": cols},
        arguments=(),
        groups=ceil_div(problem.channels * cols, group_size),
        group_size=group_size,
        work=Work(
            multiplies=tile.transform_cost("input"),
            overhead=60 + (8 + 4 * tile.outputs[-1]) * tile.points,
            waits=1,
            registers=tile.points * problem.sum_bytes // 4 + 24,
            traffic_bytes=traffic_bytes,
        ),
    )


@lru_cache(maxsize=8)
def transform_output(
    problem: Conv, device: Device, tile: Tile, rows: int, cols: int, traffic_bytes: int, blocks: int = 0
) -> Launch:
    """`blocks` counts the units of each tile, where the products are of scaled halves."""
    group_size, scaled = plain_group_size(device), blocks > 0
    run = tensors_of(problem).run_defines(tile.outputs[-1], problem.axes[-1].dilation)
    side_by_side, sweep = CHANNELS_LAST_ORDER if problem.channels_last else (1, cols)
    stores = prod(tile.outputs) // run["OUT_VECTOR"]
    return Launch(
        "winograd/output.cl",
        "transform_output",
        stage="output transform",
        defines={
            **tile.defines(problem),
            **tiles.transform_defines(tile, "output", scaled),
            **tensors_of(problem).epilogue_defines,
            **run,
            "SIDE_BY_SIDE": side_by_side,
            "SCALED": int(scaled),
        },
        extents=tile.extents(problem)
        | {
            "ROWS": rows,
            "COLS": cols,
            "BLOCKS": blocks,
            "SWEEP": sweep,
            "ROOT_CHANNELS": isqrt(problem.group_channels - 1) + 1,
        },
        arguments=(),
        groups=ceil_div(round_up(problem.filters, side_by_side) * round_up(cols, sweep), group_size),
        group_size=group_size,
        general=SINGLE_STORES,
        work=Work(
            multiplies=tile.transform_cost("output"),
            overhead=60 + 4 * tile.points + 12 * (1 if problem.channels_last else tile.outputs[-1]) * stores,
            waits=1,
            registers=tile.points * problem.sum_bytes // 4 + 24,
            traffic_bytes=traffic_bytes,
        ),
    )
