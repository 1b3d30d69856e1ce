"""The weights' gradient on the two GEMM cores that are kernels: the host's side of matrices.cl."""

from collections.abc import Iterator
from functools import lru_cache
from math import gcd
from typing import Any

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.convgemm import operands
from clconv.ops.convgemm.implicit import SHORTEST_PART, Split
from clconv.ops.convgemm.matrices import adjoining, adjoining_positions, is_pointwise, matrix_extents
from clconv.ops.convgemm.mma import Schedule
from clconv.ops.convgemm.operands import Operands
from clconv.ops.convgemm.parts import FULL_UNIT
from clconv.ops.gemm import Access, Binding, Product, filled_parts, mma, tiled
from clconv.ops.gemm.mma.arithmetic import ARITHMETIC, CHUNK_BYTES, HALVES
from clconv.ops.gemm.mma.tilings import effort
from clconv.ops.gradient.parts import CHAIN_TERMS, LONGEST_PART, Parts, operands_of, part_count
from clconv.ops.limits import plan_within
from clconv.ops.tensors import per_axis, tensors_of
from clconv.plan import Buffer, Launch, Plan, Solver, Unsupported
from clconv.problem import Conv, WeightGradient

SHORTEST_MMA_PART = 256  # terms; below it, storing a part costs more than summing it
LEAST_VECTOR = 4  # a chunk of floats, or half a chunk of halves; for shorter copies, packing is quicker


def part_counts(problem: WeightGradient, device: Device, busy: int, shortest: int) -> list[int]:
    """As few as accuracy allows, and enough to fill the device where a part keeps so many work-items busy."""
    least = ceil_div(problem.terms, LONGEST_PART)
    most = min(FULL_UNIT * device.compute_units // busy, problem.terms // shortest)
    return sorted({part_count(problem, device, max(least, each)) for each in (most // 2, most)})


def has_plane_in_line(layer: Conv) -> bool:
    pitch = tensors_of(layer).out_pitch
    axes = zip(layer.volume[::-1], "whd", strict=True)
    return adjoining((axis.outputs, pitch[letter] // pitch["w"]) for axis, letter in axes) == layer.plane


class ImplicitGradient(Solver[WeightGradient, Split]):
    """A GEMM whose loaders gather from the tensors as they lie. Its only workspace is the parts."""

    name = "convgemm-implicit"
    algo = "convgemm"
    shortlist = 8

    def configs(self, problem: WeightGradient, device: Device) -> Iterator[Split]:
        layer = problem.layer
        matrices = layer.groups * ceil_div(problem.terms, 4 * SHORTEST_PART)
        for tiling in tiled.tilings_for(matrices, layer.group_filters, layer.terms, device):
            busy = layer.groups * tiling.count(layer.group_filters, layer.terms) * tiling.lanes
            yield from (Split(tiling, count) for count in part_counts(problem, device, busy, SHORTEST_PART))

    def plan(self, problem: WeightGradient, device: Device, config: Split) -> Plan | Unsupported:
        layer, (input, grad) = problem.layer, operands_of(problem)
        tensors, last = tensors_of(layer), layer.channels_last
        count = filled_parts(config.parts, problem.terms, config.tiling.step)
        parts = Parts(problem, count, 4, layer.group_channels if last else None)
        quads_adjoin = (
            layer.group_filters if last else adjoining_positions(layer, tensors.out_pitch)
        ) % 4 == 0
        product = Product(
            layer.groups,
            layer.group_filters,
            parts.cols,
            problem.terms,
            a=Access(cost=4 if quads_adjoin else 12),
            b=Access(cost=6) if last and layer.group_channels % 4 == 0 else Access(1, cost=20),
            parts=parts.count,
        )
        binding = Binding(
            "gradient/implicit.cl",
            defines={**tensors.types, "CHANNELS_LAST": int(last), "A_ALONG_TERMS": int(not last)},
            extents={
                **matrix_extents(layer),
                "IMAGE_TERMS": layer.plane,
                "PLANE_IN_LINE": int(has_plane_in_line(layer)),
                "QUADS_ADJOIN": int(quads_adjoin),
            },
            arguments=(grad, input, parts.buffer, 0),
            traffic_bytes=problem.least_bytes + parts.buffer.nbytes,
        )
        multiply = tiled.multiply(product, binding, config.tiling, device, layer.sum_bytes, CHAIN_TERMS)
        return plan_within(device, [multiply, *parts.adding(device)])


class MmaGradient(Solver[WeightGradient, Schedule]):
    """The GEMM on tensor cores. A tensor that does not lie in whole chunks is packed first."""

    algo = "convgemm"
    shortlist = 8

    def __init__(self, core: mma.Core[Any]) -> None:
        self.core, self.name = core, f"convgemm-{core.name}"

    def configs(self, problem: WeightGradient, device: Device) -> list[Schedule]:
        if self.core.refusal(device, problem.precision):
            return [Schedule(self.core.general_tiling(HALVES))]
        layer, arithmetic, efforts = problem.layer, ARITHMETIC[problem.precision], {}
        for tiling in self.core.tilings_for(arithmetic):
            tiles = layer.groups * tiling.count(layer.group_filters, layer.terms)
            for count in part_counts(problem, device, tiles * tiling.lanes, SHORTEST_MMA_PART):
                steps = ceil_div(problem.terms, count * arithmetic.step)
                efforts[Schedule(tiling, count)] = effort(tiling, tiles * count, steps, device)
        return sorted(efforts, key=efforts.__getitem__)

    def plan(self, problem: WeightGradient, device: Device, config: Schedule) -> Plan | Unsupported:
        layer = problem.layer
        if refusal := self.core.refusal(device, problem.precision):
            return refusal
        if not has_plane_in_line(layer):
            return Unsupported(f"needs the axes {layer.space} side by side; the layout is {layer.layout}")
        tensors, read = tensors_of(layer), operands_for(problem)
        arithmetic, terms = ARITHMETIC[problem.precision], layer.batch * read.extents["IMAGE_TERMS"]
        count = filled_parts(config.parts, terms, arithmetic.step)
        parts = Parts(problem, count, 4, read.extents["CHANNELS"])
        product = Product(
            layer.groups,
            layer.group_filters,
            parts.cols,
            terms,
            a=read.a,
            b=read.b,
            parts=parts.count,
        )
        binding = Binding(
            f"gradient/{self.core.name}.cl",
            defines={**tensors.types, "CHANNELS_LAST": 1},
            extents=read.extents | {"PLANE_IN_LINE": 1},
            arguments=(read.weights, read.input, None, parts.buffer),
            traffic_bytes=read.weights.nbytes + read.input.nbytes + parts.buffer.nbytes,
        )
        multiply = self.core.multiply(product, binding, config.tiling, device, arithmetic)
        if isinstance(multiply, Unsupported):
            return multiply
        return self.core.plan(device, [*read.packing, multiply, *parts.adding(device)])


@lru_cache(maxsize=8)
def operands_for(problem: WeightGradient) -> Operands:
    """`grad` stands where a layer has its weights. A pointwise layer's input is read as `grad` is."""
    layer, (_, grad) = problem.layer, operands_of(problem)
    tensors, chunk = tensors_of(layer), CHUNK_BYTES // layer.item_bytes
    windows = operands.packed(layer)
    packing = tuple(each for each in windows.packing if not each.once)
    b, extents = (
        Access(windows.b.vector, cost=16, straddles=windows.b.straddles),
        windows.extents | {"IMAGE_TERMS": layer.plane},
    )
    a = Access(gcd(chunk, layer.plane), cost=4, straddles=operands.straddle(layer, layer.plane))
    if tensors.out_pitch["w"] != 1 or a.vector < LEAST_VECTOR:
        packed, packed_extents, launch = in_chunks(problem)
        return Operands(
            packed, windows.input, Access(chunk, cost=4), b, extents | packed_extents, (*packing, launch)
        )
    if is_pointwise(layer) and tensors.in_pitch["w"] == 1:
        return Operands(
            grad,
            tensors.input,
            a,
            a._replace(across_columns=True),
            matrix_extents(layer) | {"IMAGE_TERMS": layer.plane},
        )
    return Operands(grad, windows.input, a, b, extents, packing)


def in_chunks(problem: WeightGradient) -> tuple[Buffer, dict[str, int], Launch]:
    """`grad` with each image's positions in whole chunks, the extents that say so, and how it gets there."""
    layer, (_, grad) = problem.layer, operands_of(problem)
    tensors, chunk = tensors_of(layer), CHUNK_BYTES // layer.item_bytes
    pitch, image_terms = tensors.out_pitch, round_up(layer.plane, chunk)
    packed = Buffer("packed grad", layer.batch * layer.filters * image_terms * layer.item_bytes)
    # To pack.cl, the positions are channels, and the filters are a row of pixels.
    as_image = {
        **{
            "BATCH": layer.batch,
            "GROUPS": 1,
            "CHANNELS": layer.plane,
            **per_axis("IN", (1, 1, layer.filters)),
        },
        **{"IN_PITCH_N": pitch["n"], "IN_PITCH_C": pitch["w"], **per_axis("IN_PITCH", (0, 0, pitch["c"]))},
    }
    extents = {
        "IMAGE_TERMS": image_terms,
        "OUT_PITCH_N": layer.filters * image_terms,
        "OUT_PITCH_C": image_terms,
        "OUT_PITCH_W": 1,
    }
    return packed, extents, operands.pack(tensors, as_image, grad, packed, chunk)
