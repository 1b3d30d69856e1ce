"""Network layers by FFT."""

from collections.abc import Iterator
from dataclasses import replace
from math import log2

from clconv.device import Device
from clconv.integers import ceil_div, even_share
from clconv.ops.c_types import index_type
from clconv.ops.fft.blocks import Blocks, Side
from clconv.ops.fft.form import Form
from clconv.ops.fft.panels import MOVING
from clconv.ops.fft.passes import Passes, Source
from clconv.ops.fft.room import forms_for, room_of, roomy, ways_within
from clconv.ops.fft.solvers import PLAIN_BOUNDS
from clconv.ops.limits import SLAB_BYTES, plan_within
from clconv.ops.tensors import tensors_of
from clconv.plan import Accuracy, Buffer, Launch, Plan, Solver, Unsupported, Work
from clconv.problem import Axis, Conv

BAND, PIECE = 4, 16  # filters of a work-item, and its complex vectors
MIXING = 6  # what a product of two spectra costs for each item, in stages of radix 2
SLAB_SHARE = (
    16  # a slab of spectra takes a part of what a slab of a matrix may, so that it may stay in a cache
)


class FftConv(Solver[Conv, Form]):
    """Transform each channel, sum over the channels at each frequency, and transform each filter's sum back.

    Rounding errors spread over a block, so `auto` never takes it. The workspace has a complex block for each
    pair of a filter and a channel.
    """

    name = "fft"
    algo = "fft"
    shortlist = 1

    def accuracy(self, problem: Conv) -> Accuracy:
        plain = PLAIN_BOUNDS["fp64" if problem.precision == "fp64" else "fp32"]
        return Accuracy(max(problem.error_bound, plain), mixes_windows=True)

    def configs(self, problem: Conv, device: Device) -> list[Form]:
        return forms_for(device, f"float{8 * problem.sum_bytes}", max(axis.taps for axis in problem.axes))

    def plan(self, problem: Conv, device: Device, config: Form) -> Plan | Unsupported:
        if (step := max(max(axis.stride, axis.dilation) for axis in problem.axes)) > 1:
            return Unsupported(f"needs a stride and a dilation of 1; this layer has {step}")
        if all(axis.taps == 1 for axis in problem.axes):
            return Unsupported("needs a kernel of several taps; this one has 1")
        tensors = tensors_of(problem)
        sides = tuple(
            Side(
                axis,
                "constant",
                tensors.in_pitch[letter],
                tensors.out_pitch[letter],
                tensors.weight_pitch.get(letter, 0),
            )
            for letter, axis in zip(f"n{problem.space}", (Axis(problem.batch), *problem.axes), strict=True)
        )
        spectra, ends = problem.filters * problem.group_channels, problem.channels + problem.filters
        free = min(device.memory_bytes - problem.least_bytes, device.max_buffer_bytes)
        if isinstance(ways := ways_within(sides, config, device, free, spectra + ends), Unsupported):
            return ways

        def cost(blocks: Blocks) -> float:
            transform = log2(blocks.volume) + MOVING * sum(cut.length > 1 for cut in blocks.cuts)
            return blocks.volume * (
                (blocks.pairs * ends + spectra) * transform + blocks.pairs * spectra * MIXING
            )

        blocks = min(ways, key=cost)
        room = room_of(device, free, 1) // blocks.pair_bytes - spectra
        pairs = even_share(blocks.pairs, min(room, SLAB_BYTES // SLAB_SHARE // blocks.pair_bytes) // ends)
        return plan_within(roomy(device), launches(problem, blocks, pairs))


def launches(problem: Conv, blocks: Blocks, pairs: int) -> Iterator[Launch]:
    """For slabs of so many pairs of each channel."""
    tensors, real = tensors_of(problem), blocks.form.real
    most = max(pairs * problem.channels, max(pairs, problem.group_channels) * problem.filters)
    index = "long" if tensors.types["INDEX"] == "long" else index_type(most * blocks.pair_bytes // 4)

    def passes(name: str, *members: Side) -> Passes:
        own = replace(blocks, members=members)
        return Passes(
            own, Buffer(name, pairs * own.member_count * own.pair_bytes), "the weights", real, index
        )

    inputs = passes("channels", Side(Axis(problem.channels), in_pitch=tensors.in_pitch["c"]))
    outputs = passes("filters", Side(Axis(problem.filters), out_pitch=tensors.out_pitch["c"]))
    weights = passes(
        "weights",
        Side(Axis(problem.group_channels), in_pitch=tensors.weight_pitch["i"]),
        Side(Axis(problem.filters), in_pitch=tensors.weight_pitch["o"]),
    )
    source = Source(tensors.input, problem.dtype)
    defines = source.defines | tensors.epilogue_defines | {"STORED": tensors.types["STORED"]}
    extents = {name: value for name, value in tensors.extents.items() if name not in blocks.extents}
    arguments = tensors.input, tensors.weights, *tensors.epilogue, tensors.output

    yield from weights.preparing(Source(tensors.weights, problem.dtype))
    for slab in inputs.slabs:
        yield from inputs.transforming(slab, source)
        yield mixing(
            problem, blocks, len(slab), index, (inputs.workspace, weights.spectrum, outputs.workspace)
        )
        yield from outputs.restoring(slab)
        yield outputs.last(slab, "fft/layer.cl", "finish_layer", defines, extents, arguments)


def mixing(problem: Conv, blocks: Blocks, pairs: int, index: str, buffers: tuple[Buffer, ...]) -> Launch:
    form, channels = blocks.form, problem.group_channels
    size, piece = blocks.pair_bytes // (form.item_bytes * form.lanes), max(PIECE, form.group_size)
    products = piece / form.group_size * min(BAND, problem.group_filters) * channels
    return Launch(
        "fft/mix.cl",
        "mix_channels",
        stage="multiply",
        defines=form.defines | {"INDEX": index, "BAND": BAND, "PIECE": piece},
        extents={
            "PAIRS": pairs,
            "GROUPS": problem.groups,
            "CHANNELS": channels,
            "FILTERS": problem.group_filters,
            "SIZE": size,
            "VOLUME": blocks.volume,
        },
        arguments=buffers,
        groups=pairs * ceil_div(problem.group_filters, BAND) * problem.groups * ceil_div(size, piece),
        group_size=form.group_size,
        work=Work(
            4 * form.lanes * products, 0, 0, 64, sum(each.nbytes for each in buffers), slots=20 * products
        ),
        specialises=False,
    )
