"""The weights' gradient by Winograd: three transforms around the gradient of a pointwise layer.

Forward, a tile is `A' [(G g) * (B' d)]`. So the gradient of g is `G' [(A grad) * (B' d)]`, summed over the
tiles: F(taps, outputs), from the same matrices. For each point, that sum is the weights' gradient of a
1 x 1 layer whose positions are the tiles, which any other solver can do.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice, product
from math import prod, sqrt
from typing import Any

import numpy as np

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.c_types import c_type
from clconv.ops.compose import join
from clconv.ops.gradient.parts import CHAIN_TERMS, operands_of, output_of
from clconv.ops.limits import no_room, plain_group_size, refusal
from clconv.ops.tensors import tensors_of
from clconv.ops.winograd import staged, tiles
from clconv.ops.winograd.matrices import MOST_POINTS, transforms
from clconv.ops.winograd.staged import Staging
from clconv.ops.winograd.tiles import Tile
from clconv.plan import NON_FINITE, Accuracy, Buffer, Launch, Plan, Solver, Unsupported, Work
from clconv.problem import Axis, Conv, WeightGradient
from clconv.problem.base import ERROR_BOUNDS

MOST_TILE_POINTS = 64  # a transform holds a whole tile in registers
MARGIN = 1.5  # of the error bound, over the error that is expected
TILES_OFFERED, LIKELY_CONFIGS = 2, 4


class WinogradGradient(Solver[WeightGradient, Staging[Any]]):
    """`error` is that of the inner solver in float32, which the last transform magnifies."""

    algo = "winograd"
    shortlist = TILES_OFFERED * LIKELY_CONFIGS

    def __init__(self, inner: Solver[WeightGradient, Any], error: float) -> None:
        self.inner, self.error = inner, error
        self.name = inner.name.replace("convgemm", "winograd").replace("implicit", "staged")

    def accuracy(self, problem: WeightGradient) -> Accuracy:
        return Accuracy(problem.error_bound, mixes_windows=True)

    def configs(self, problem: WeightGradient, device: Device) -> Iterator[Staging[Any]]:
        most_gain = ERROR_BOUNDS["fp32"] / (MARGIN * self.error)
        offered = [] if tiles.refusal(problem.layer) else best_tiles(problem.layer, most_gain)
        for tile in offered:
            configs = self.inner.configs(pointwise(problem, tile), device)
            yield from (Staging(tile, each) for each in islice(configs, LIKELY_CONFIGS))
        if not offered:
            yield Staging(None, None)

    def plan(self, problem: WeightGradient, device: Device, config: Staging[Any]) -> Plan | Unsupported:
        layer, tile = problem.layer, config.tile
        if tile is None:
            return tiles.refusal(layer) or tiles.no_tile(layer)
        inner = pointwise(problem, tile)
        room = device.memory_bytes - problem.least_bytes
        if inner.least_bytes > room:
            return no_room(inner.least_bytes, room)
        products = self.inner.plan(inner, replace(device, memory_bytes=room), config.tiling)
        if isinstance(products, Unsupported):
            return products
        links = {name: Buffer(f"transformed {name}", nbytes) for name, nbytes in inner.tensor_bytes.items()}
        before = Plan(tuple(transform_operands(problem, inner.layer, tile, links, device)))
        after = Plan((transform_sums(problem, tile, links["output"], device),))
        return refusal(before, device) or join([before, products.rebound(links), after], links.values())


@lru_cache(maxsize=256)
def gain(outputs: int, taps: int) -> float:
    """By how much G' magnifies the relative errors of the points, for independent values."""
    if outputs == 1:
        return 1
    made = transforms(outputs, taps)
    b, g, a = (np.square(each) for each in (made.input, made.weights, made.output))
    return sqrt(np.mean(b.sum(1) * a.sum(0) @ g) / outputs)


@lru_cache(maxsize=8)
def best_tiles(layer: Conv, most_gain: float) -> list[Tile]:
    """Those that take the fewest multiplications, among those that are accurate enough."""
    taps = tuple(axis.taps for axis in layer.volume)
    sides = (range(1, MOST_POINTS + 2 - each) if each > 1 else (1,) for each in taps)
    every = (Tile(outputs, taps) for outputs in product(*sides))
    suited = (
        tile
        for tile in islice(every, 1, None)  # the first is the plain sum
        if tile.points <= MOST_TILE_POINTS and prod(map(gain, tile.outputs, taps)) <= most_gain
    )
    return sorted(suited, key=lambda tile: tile.points * tile.count(layer))[:TILES_OFFERED]


@lru_cache(maxsize=8)
def pointwise(problem: WeightGradient, tile: Tile) -> WeightGradient:
    """Each point of each group is a group. Rounded operands would not bear the transforms."""
    layer = problem.layer
    return WeightGradient(
        Conv(
            1,
            tile.points * layer.channels,
            tile.points * layer.filters,
            (Axis(round_up(tile.count(layer), 4)),),
            "ncw",
            "oiw",
            tile.points * layer.groups,
            precision="fp64" if layer.precision == "fp64" else "fp32",
        )
    )


def transform_operands(
    problem: WeightGradient, inner: Conv, tile: Tile, links: dict[str, Buffer], device: Device
) -> Iterator[Launch]:
    """To input.cl, `grad` is the input of a layer with one tap, so that its windows are the tiles."""
    layer, (input, grad) = problem.layer, operands_of(problem)
    assert input is not None
    axes = tuple(Axis(axis.outputs, dilation=axis.dilation) for axis in layer.axes)
    outputs = replace(layer, channels=layer.filters, axes=axes, layout=layer.output_layout)
    forms = (
        (layer, input, tiles.transform_defines(tile, "input")),
        (outputs, grad, tiles.transform_defines(tile, "output", transposed=True)),
    )
    for view, source, matrices in forms:
        target = links[source.name]
        launch = staged.transform_input(view, device, tile, inner.plane, source.nbytes + target.nbytes)
        index = "long" if "long" in (launch.defines["INDEX"], tensors_of(inner).types["INDEX"]) else "int"
        yield replace(
            launch,
            stage=f"{source.name} transform",
            defines={**launch.defines, **matrices, "INDEX": index},
            arguments=(source, target, 0),
        )


def transform_sums(problem: WeightGradient, tile: Tile, sums: Buffer, device: Device) -> Launch:
    layer, group_size, output = problem.layer, plain_group_size(device), output_of(problem)
    tensors = tensors_of(layer)
    return Launch(
        "gradient/winograd.cl",
        "transform_sums",
        stage="output transform",
        defines={
            **tensors.types,
            **tiles.transform_defines(tile, "weights", transposed=True),
            "RESULT": c_type(problem.dtype),
            "IS_PARTIAL": int(problem.is_partial),
            "CHAIN": CHAIN_TERMS,
        },
        extents=tensors.extents,
        arguments=(sums, *operands_of(problem), output, NON_FINITE),
        groups=ceil_div(layer.filters * layer.group_channels, group_size),
        group_size=group_size,
        work=Work(
            multiplies=tile.transform_cost("weights"),
            overhead=40 + 4 * tile.points + 32 * prod(tile.taps),
            waits=1,
            registers=tile.points * layer.sum_bytes // 4 + 24,
            traffic_bytes=sums.nbytes + output.nbytes,
            efficiency=0.6,
        ),
    )
