"""Winograd tiles over three axes: which suit a problem, and how the kernels are told of them."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import prod
from typing import Literal, get_args

from clconv.device import Device
from clconv.errors import shape_text
from clconv.integers import ceil_div
from clconv.ops.limits import plain_group_size
from clconv.ops.tensors import per_axis, tensors_of
from clconv.ops.winograd.matrices import MOST_POINTS, Matrix, Transforms, transforms
from clconv.plan import Buffer, Launch, Unsupported, Work
from clconv.problem import Axis, Conv

FILTERS_SIDE_BY_SIDE = 16  # see weights.cl

Transform = Literal["input", "weights", "output"]
TRANSFORMS: tuple[Transform, ...] = get_args(Transform)


def tiles_along(axis: Axis, outputs: int) -> int:
    """Tiles come in bands of `dilation` that interleave; the last band may not need them all."""
    bands, rest = divmod(axis.outputs, outputs * axis.dilation)
    return bands * axis.dilation + min(rest, axis.dilation)


@dataclass(frozen=True)
class Tile:
    """F(outputs, taps) for depth, height and width."""

    outputs: tuple[int, ...]
    taps: tuple[int, ...]

    @cached_property
    def axes(self) -> tuple[Transforms, ...]:
        return tuple(map(transforms, self.outputs, self.taps))

    @cached_property
    def points(self) -> int:
        return prod(outputs + taps - 1 for outputs, taps in zip(self.outputs, self.taps, strict=True))

    def count(self, problem: Conv) -> int:
        """The tiles of one channel, over the batch."""
        return problem.batch * prod(map(tiles_along, problem.volume, self.outputs))

    def extents(self, problem: Conv) -> dict[str, int]:
        """The extents of tiles.cl."""
        return tensors_of(problem).extents | per_axis("TILES", map(tiles_along, problem.volume, self.outputs))

    def defines(self, problem: Conv) -> dict[str, int | str]:
        """The defines of tiles.cl."""
        return {**tensors_of(problem).types, **per_axis("TILE", self.outputs)}

    def transform_cost(self, which: Transform) -> int:
        """The multiply-adds of one transform, roughly."""
        return self.points * sum(len(getattr(axis, which)[0]) for axis in self.axes) * 2 // 3

    def __str__(self) -> str:
        first = next((i for i, taps in enumerate(self.taps) if taps > 1), 0)
        return f"F({'x'.join(map(str, self.outputs[first:]))},{'x'.join(map(str, self.taps[first:]))})"


@cache
def transform_defines(
    tile: Tile, which: Transform, balanced: bool = False, transposed: bool = False
) -> dict[str, int | str]:
    """The defines of transform.cl for one of a tile's three transforms."""
    defines: dict[str, int | str] = {}
    for letter, axis in zip("DHW", tile.axes, strict=True):
        matrix = getattr(axis.balanced if balanced else axis, which)
        matrix = tuple(zip(*matrix, strict=True)) if transposed else matrix
        defines[f"MATRIX_{letter}"] = initialiser(matrix)
        defines[f"TO_{letter}"], defines[f"FROM_{letter}"] = len(matrix), len(matrix[0])
    return defines


@cache
def initialiser(matrix: Matrix) -> str:
    # Adding zero drops the sign of a negative zero.
    rows = ("{" + ", ".join([f"NUMBER({value + 0.0})" for value in row]) + "}" for row in matrix)
    return "{" + ", ".join(rows) + "}"


def refusal(problem: Conv) -> Unsupported | None:
    """Why no Winograd solver can take this problem, if that is so."""
    kernel = shape_text(axis.taps for axis in problem.axes)
    if any(axis.stride > 1 for axis in problem.axes):
        strides = shape_text(axis.stride for axis in problem.axes)
        return Unsupported(f"needs a stride of 1; this one is {strides}")
    if all(axis.taps == 1 for axis in problem.axes):
        return Unsupported(f"saves nothing on a kernel of {kernel}")
    if any(axis.taps >= MOST_POINTS for axis in problem.axes):
        return Unsupported(f"takes up to {MOST_POINTS - 1} taps along an axis; this kernel is {kernel}")
    return None


def no_tile(problem: Conv) -> Unsupported:
    kernel = shape_text(axis.taps for axis in problem.axes)
    return Unsupported(
        f"has no tile for a kernel of {kernel} that fits in registers and keeps the error bound"
    )


@lru_cache(maxsize=8)
def transform_weights(problem: Conv, device: Device, tile: Tile, rows: int) -> tuple[Buffer, Launch]:
    """The launch of weights.cl, with a group's filters padded to `rows`, and the buffer that it fills."""
    tensors = tensors_of(problem)
    transformed = Buffer("transformed weights", tile.points * problem.channels * rows * problem.sum_bytes)
    items = ceil_div(rows, FILTERS_SIDE_BY_SIDE) * FILTERS_SIDE_BY_SIDE * problem.channels
    group_size = plain_group_size(device)
    return transformed, Launch(
        "winograd/weights.cl",
        "transform_weights",
        stage="weight transform",
        defines={**tensors.types, **transform_defines(tile, "weights"), "SIDE_BY_SIDE": FILTERS_SIDE_BY_SIDE},
        extents=tensors.extents | {"ROWS": rows},
        arguments=(tensors.weights, transformed),
        groups=ceil_div(items, group_size),
        group_size=group_size,
        once=True,
        work=Work(
            multiplies=tile.transform_cost("weights"),
            overhead=40 + 32 * prod(tile.taps) + 8 * tile.points,
            waits=1,
            registers=tile.points * problem.sum_bytes // 4 + 16,
            traffic_bytes=tensors.weights.nbytes + transformed.nbytes,
        ),
    )
