"""How convgemm on tensor cores reaches its tensors: as they lie, or packed with the channels last."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from math import gcd, prod

from clconv.device import Device
from clconv.integers import ceil_div, ceil_power_of_two, round_up
from clconv.ops.convgemm.matrices import adjoining_positions, is_pointwise, matrix_extents
from clconv.ops.gemm import Access, mma
from clconv.ops.gemm.mma.arithmetic import ARITHMETIC, CHUNK_BYTES, STEP_BYTES
from clconv.ops.tensors import Tensors, per_axis, tensors_of
from clconv.plan import Buffer, Launch, Work
from clconv.problem import Conv

PACK_GROUP = 256
MOST_SIDE_BY_SIDE = 4  # see pack.cl


@dataclass(frozen=True)
class Operands:
    """What the GEMM reads, how it finds its way in them, and the launches that make them."""

    weights: Buffer
    input: Buffer
    a: Access
    b: Access
    extents: dict[str, int]
    packing: tuple[Launch, ...] = ()


@lru_cache(maxsize=8)
def gathering(problem: Conv) -> Operands | None:
    """The tensors as they lie. None where copies would be under 4 bytes."""
    tensors, extents = tensors_of(problem), matrix_extents(problem)
    chunk = CHUNK_BYTES // problem.item_bytes
    a = Access(gcd(chunk, problem.terms), cost=2) if extents["TERMS_ADJOIN"] else Access(1, cost=9)
    vector = gcd(chunk, adjoining_positions(problem, tensors.in_pitch)) if is_pointwise(problem) else 1
    cost, straddles = 2 if vector == chunk else 9, straddle(problem, problem.plane) or vector == 1
    b = Access(vector, cost=cost, general_vector=4 // problem.item_bytes, straddles=straddles)
    if min(a.vector, b.vector) * problem.item_bytes < 4:
        return None
    return Operands(tensors.weights, tensors.input, a, b, extents)


@lru_cache(maxsize=8)
def packed(problem: Conv) -> Operands:
    tensors, space = tensors_of(problem), problem.space
    chunk = chunk_of(problem)
    channels = round_up(problem.group_channels, chunk)
    ideal = replace(
        problem, channels=problem.groups * channels, layout=f"n{space}c", weight_layout=f"o{space}i"
    )
    laid = tensors_of(ideal)
    extents = matrix_extents(ideal, channels_last=True) | tensors.pitch_extents("OUT")
    extents["OUTPUT_IN_LINE"] = matrix_extents(problem)["OUTPUT_IN_LINE"]
    weights, input, packing = tensors.weights, tensors.input, []
    whole = channels == problem.group_channels
    if not (whole and matrix_extents(problem, channels_last=True)["TERMS_ADJOIN"]):
        weights = Buffer("packed weights", laid.weights.nbytes)
        pitches = dict(zip("NCDHW", tensors.weight_pitch.values(), strict=True))
        as_images = {
            "BATCH": problem.filters,
            "GROUPS": 1,
            "CHANNELS": problem.group_channels,
            **per_axis("IN", (axis.taps for axis in problem.volume)),
            **{f"IN_PITCH_{letter}": pitch for letter, pitch in pitches.items()},
        }
        packing.append(replace(pack(tensors, as_images, tensors.weights, weights, chunk), once=True))
    if whole and problem.channels_last:
        extents |= tensors.pitch_extents("IN")
    else:
        input = Buffer("packed input", laid.input.nbytes)
        packing.append(pack(tensors, tensors.extents, tensors.input, input, chunk))
    b = Access(
        chunk, across_columns=True, cost=8 if extents["PADDED"] else 4, straddles=straddle(problem, channels)
    )
    return Operands(weights, input, Access(chunk, cost=2), b, extents, tuple(packing))


def in_bulk(
    problem: Conv, device: Device, operands: Operands, order: Mapping[str, int], run: int
) -> Operands:
    """With the weights laid out by stepwise.cl, in the `order` of terms.cl, for a lane's `run` of filters."""
    tensors, arithmetic = tensors_of(problem), ARITHMETIC[problem.precision]
    rows = round_up(problem.group_filters, 4 * run)
    steps = ceil_div(operands.extents["TERMS"], arithmetic.step)
    chunks = problem.groups * rows * steps * STEP_BYTES // CHUNK_BYTES
    laid = Buffer("packed weights", chunks * CHUNK_BYTES * arithmetic.planes)
    extents = operands.extents | tensors.pitch_extents("WEIGHT")
    extents |= {"TERMS_ADJOIN": 0, "WEIGHT_CHANNELS": problem.group_channels, "LAID_ROWS": rows}
    laying = Launch(
        "convgemm/stepwise.cl",
        "lay_out",
        stage="pack weights",
        defines={
            **tensors.types,
            **mma.primitives(device),
            "ARITHMETIC": arithmetic.name,
            "RUN": 1,
            "STEP": arithmetic.step,
        },
        extents={**extents, **order, "ROWS": problem.group_filters, "C_RUN": run},
        arguments=(tensors.weights, laid),
        groups=ceil_div(chunks, PACK_GROUP),
        group_size=PACK_GROUP,
        once=True,
        work=Work(0, 50 + 12 * arithmetic.step // 8, 1, 24, tensors.weights.nbytes + laid.nbytes),
    )
    return replace(
        operands,
        weights=laid,
        a=Access(CHUNK_BYTES // problem.item_bytes, in_bulk=True),
        extents=extents,
        packing=(laying, *(each for each in operands.packing if not each.once)),
    )


def stepped_terms(problem: Conv) -> int:
    """Those of a sum in which each tap's channels fill whole steps."""
    channels = round_up(problem.group_channels, ARITHMETIC[problem.precision].step)
    return channels * prod(axis.taps for axis in problem.axes)


def straddle(problem: Conv, items: int) -> bool:
    """Whether runs of so many items start within cache lines."""
    return items * problem.item_bytes % STEP_BYTES > 0


def chunk_of(problem: Conv) -> int:
    """The channels in one copy: 16 bytes, or 8 or 4 where there are few channels or that spares packing."""
    most, least = CHUNK_BYTES // problem.item_bytes, 4 // problem.item_bytes
    dividing = gcd(most, problem.group_channels)
    if problem.channels_last and 2 * dividing >= most:
        return dividing
    return max(least, min(most, ceil_power_of_two(problem.group_channels)))


def pack(tensors: Tensors, extents: dict[str, int], source: Buffer, target: Buffer, chunk: int) -> Launch:
    pixels = prod(extents[name] for name in ("BATCH", "IN_D", "IN_H", "IN_W"))
    chunks = target.nbytes // (chunk * tensors.problem.item_bytes * pixels)
    side_by_side = min(MOST_SIDE_BY_SIDE if pixels > 1 else PACK_GROUP, ceil_power_of_two(chunks))
    return Launch(
        "convgemm/pack.cl",
        "pack",
        stage=f"pack {source.name}",
        defines={**tensors.types, "CHUNK": chunk, "SIDE_BY_SIDE": side_by_side},
        extents=extents,
        arguments=(source, target),
        groups=ceil_div(chunks, side_by_side) * ceil_div(pixels, PACK_GROUP // side_by_side),
        group_size=PACK_GROUP,
        work=Work(0, 50 + 8 * chunk, 1, 24, source.nbytes + target.nbytes),
    )


def output_access(tensors: Tensors) -> Access:
    problem = tensors.problem
    if tensors.out_pitch["c"] == 1 and problem.filters > 1:
        return Access(1 if problem.group_filters % 4 else 4, across_columns=True, cost=24)
    return Access(1 if adjoining_positions(problem, tensors.out_pitch) % 4 else 4, cost=14, general_vector=1)
