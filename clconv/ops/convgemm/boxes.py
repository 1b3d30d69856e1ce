"""Convgemm by warpgroups whose operands the copy engine fetches: the host's side of boxes.cl."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod

from clconv.device import Device
from clconv.integers import ceil_div, even_share
from clconv.ops.convgemm.matrices import is_pointwise
from clconv.ops.convgemm.operands import output_access, packed, stepped_terms
from clconv.ops.gemm import Access, Binding, Product, wgmma
from clconv.ops.gemm.mma.arithmetic import ARITHMETIC, CHUNK_BYTES, Arithmetic
from clconv.ops.gemm.mma.tilings import effort
from clconv.ops.gemm.wgmma.tilings import FOR_BOXES, SMALLEST, Tiling
from clconv.ops.tensors import tensors_of
from clconv.plan import Buffer, Launch, Plan, Solver, Unsupported
from clconv.problem import Axis, Conv

MOST_SPAN, MOST_STRIDE, MOST_SIZE = 256, 8, 2**31  # of the copy engine
# Those that are tried for a box, each evened out over its axis.
SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 48, 64, 128)


class BoxConvgemm(Solver[Conv, Tiling]):
    """It needs no copy of either tensor, and no work-item finds an address."""

    name = "convgemm-boxes"
    algo = "convgemm"
    shortlist = 6

    def configs(self, problem: Conv, device: Device) -> Sequence[Tiling]:
        if refusal(problem, device):
            return [SMALLEST]
        layer = flattened(problem)
        steps = stepped_terms(layer) // ARITHMETIC[layer.precision].step

        def effort_of(tiling: Tiling) -> float:
            tiles = ceil_div(layer.group_filters, tiling.rows) * box_of(layer, tiling.cols)[0]
            return effort(tiling, layer.groups * tiles, steps, device)

        return sorted(FOR_BOXES, key=effort_of)

    def plan(self, problem: Conv, device: Device, config: Tiling) -> Plan | Unsupported:
        if refused := refusal(problem, device):
            return refused
        layer = flattened(problem)
        launch = multiply(layer, device, config).with_general(general_launch(layer, device))
        return wgmma.CORE.plan(device, [*packed(layer).packing, launch], suits_layout=True)


def refusal(problem: Conv, device: Device) -> Unsupported | None:
    if wgmma.TENSOR_MAPS not in device.features:
        return Unsupported("needs the copy engine of NVIDIA's compute capability 9.0, and a recent driver")
    if problem.precision not in ("tf32", "fp16", "bf16"):
        return Unsupported("takes only tf32, fp16 and bf16")
    if not problem.channels_last or problem.layout[0] != "n":
        return Unsupported(f"needs the layout n{problem.space}c; this one is {problem.layout}")
    # Past its own channels, a group would read the next one's.
    multiple = ARITHMETIC[problem.precision].step if problem.groups > 1 else CHUNK_BYTES // problem.item_bytes
    if problem.group_channels % multiple or problem.group_filters % 8:
        return Unsupported(f"needs a multiple of {multiple} channels and of 8 filters in a group")
    if any(axis.stride > MOST_STRIDE for axis in problem.axes):
        return Unsupported(f"takes strides of up to {MOST_STRIDE}")
    if max(problem.terms, problem.batch * prod(axis.padded for axis in problem.axes)) >= MOST_SIZE:
        return Unsupported(f"takes fewer than {MOST_SIZE:,} pixels")
    return None


def flattened(problem: Conv) -> Conv:
    """A pointwise layer's pixels are one row, which boxes of any size divide evenly."""
    if not is_pointwise(problem):
        return problem
    weight_layout = "".join(each for each in problem.weight_layout if each in "oi") + "w"
    row = Axis(problem.batch * problem.plane)
    return replace(problem, batch=1, axes=(row,), layout="nwc", weight_layout=weight_layout)


@lru_cache(maxsize=32)
def box_of(problem: Conv, cols: int) -> tuple[int, tuple[int, ...]]:
    """How few boxes of at most so many outputs cover all, and their extents, with the images first."""
    # The best over the last axes, for each number of outputs.
    partial: dict[int, tuple[int, tuple[int, ...]]] = {1: (1, ())}
    for axis in reversed(problem.volume):
        most = min(cols, MOST_SPAN // axis.stride)
        sides = {even_share(axis.outputs, side) for side in (*SIDES, most) if side <= most}
        grown: dict[int, tuple[int, tuple[int, ...]]] = {}
        for outputs, (count, box) in partial.items():
            for side in (each for each in sorted(sides) if each * outputs <= cols):
                option = count * ceil_div(axis.outputs, side), (side, *box)
                grown[outputs * side] = min(option, grown.get(outputs * side, option))
        partial = grown
    images = {outputs: even_share(problem.batch, cols // outputs) for outputs in partial}
    return min(
        (count * ceil_div(problem.batch, images[outputs]), (images[outputs], *box))
        for outputs, (count, box) in partial.items()
    )


@lru_cache(maxsize=8)
def general_launch(problem: Conv, device: Device) -> Launch:
    return multiply(problem, device, SMALLEST)


def multiply(problem: Conv, device: Device, tiling: Tiling) -> Launch:
    tensors, operands, arithmetic = tensors_of(problem), packed(problem), ready(ARITHMETIC[problem.precision])
    chunk, rows = CHUNK_BYTES // problem.item_bytes, problem.group_filters
    (count, box), storing = box_of(problem, tiling.cols), output_access(tensors)
    if rows % (4 * chunk) == 0:  # a map deals out only whole spans of filters
        storing = wgmma.CORE.storing(storing, tiling, arithmetic, rows)
    boxed = Access(chunk, across_columns=True, in_bulk=True, straddles=operands.b.straddles)
    product = Product(
        problem.groups, rows, count * tiling.cols, stepped_terms(problem), boxed, boxed, storing
    )
    maps = Buffer("tensor maps", 4 * wgmma.MAP_BYTES * device.compute_units)
    binding = Binding(
        "convgemm/boxes.cl",
        defines={
            **tensors.types,
            **tensors.epilogue_defines,
            "CHANNELS_LAST": 1,
            "PATCH_TAPS": 1,
            "IN_BOXES": 1,
        },
        extents=operands.extents | {f"BOX_{letter}": side for letter, side in zip("NDHW", box, strict=True)},
        arguments=(operands.weights, operands.input, maps, *tensors.epilogue, tensors.output),
        traffic_bytes=problem.least_bytes,
    )
    return wgmma.CORE.launch(product, binding, tiling, device, arithmetic)


def ready(arithmetic: Arithmetic) -> Arithmetic:
    """The copies round."""
    return arithmetic._replace(preparing=0)
