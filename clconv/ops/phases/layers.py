"""The ordinary layers that make up a transposed one, and the launches before and after them."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, product
from math import gcd, prod
from typing import NamedTuple

from clconv.device import Device
from clconv.integers import ceil_div
from clconv.ops.gemm.vector import lanes_of
from clconv.ops.limits import plain_group_size
from clconv.ops.tensors import SINGLE_STORES, per_axis, tensors_of
from clconv.plan import Buffer, Launch, Work
from clconv.problem import Axis, Conv, TransposedConv
from clconv.problem.transposed import period_of

MOST_LAYERS = 8  # two ranges of phases on each of three axes
RUN = 4
CHUNKED = 32  # channels
PIECE, TAPS_AT_ONCE = 256, 9  # of a work-item on a CPU


class PhaseRange(NamedTuple):
    """Along one axis, the phases that have equally many taps. A phase is named by its first tap.

    Output m of phase p's convolution is output `(m + skipped) * stride + p * dilation - before`.
    """

    first: int
    phases: int
    skipped: int
    axis: Axis


def ranges_along(axis: Axis) -> list[PhaseRange]:
    """Where the period does not divide the taps, the first phases have one more than the others."""
    period = period_of(axis)
    fewer, longer = divmod(axis.taps, period)
    dilation = axis.dilation * period // axis.stride
    ranges = []
    for first, count, taps in ((0, longer, fewer + 1), (longer, period - longer, fewer)):
        if count and taps:
            # Pad only as far as the outputs that survive the crop need.
            full = (taps - 1) * dilation
            skipped = min(
                full, max(0, ceil_div(axis.before - (first + count - 1) * axis.dilation, axis.stride))
            )
            last = (axis.before + axis.outputs - 1 - first * axis.dilation) // axis.stride
            after = min(full, max(0, max(last, skipped) + 1 - axis.size))
            ranges.append(
                PhaseRange(first, count, skipped, Axis(axis.size, taps, 1, dilation, full - skipped, after))
            )
    return ranges


def is_whole(axis: Axis, along: PhaseRange) -> bool:
    """Whether the phase's outputs are the axis's own, as they mostly are without a stride."""
    return (axis.stride, axis.before, axis.outputs) == (1, along.skipped, along.axis.outputs)


class Layer(NamedTuple):
    """One range of phases on each axis. Its filters run in the order group, phase, filter."""

    ranges: tuple[PhaseRange, ...]
    problem: Conv
    weights: Buffer
    output: Buffer


@dataclass(frozen=True)
class Phases:
    """What all plans of a transposed layer share. Its own kernels have a `group_size`, or CPU `lanes`."""

    problem: TransposedConv
    layers: tuple[Layer, ...]
    group_size: int
    lanes: int

    @property
    def links(self) -> list[Buffer]:
        used = (each for layer in self.layers for each in (layer.weights, layer.output))
        return [each for each in used if each.role == "workspace"]

    @property
    def workspace_bytes(self) -> int:
        return sum(each.nbytes for each in self.links)

    @cached_property
    def types(self) -> dict[str, int | str]:
        """Offsets are as wide as the widest that any of the tensors needs."""
        each = [
            tensors_of(problem).types for problem in (self.problem, *(one.problem for one in self.layers))
        ]
        return dict(max(each, key=lambda types: types["INDEX"] == "long"))

    def gathering(self, layer: Layer, in_vectors: bool) -> Launch:
        """The launch that makes a layer's weights."""
        launch, problem = self._gatherings[layer], self.problem
        if not in_vectors:
            return launch
        sides = (ceil_div(each, self.lanes) for each in (problem.group_channels, problem.group_filters))
        squares = layer.problem.filters // problem.group_filters * prod(sides)
        return replace(
            launch,
            file="phases/gather_vector.cl",
            defines={**self.types, "LANES": self.lanes, "TAPS_AT_ONCE": TAPS_AT_ONCE},
            groups=squares,
            group_size=1,
            work=Work(
                0, 400 + 3 * prod(layer.problem.weight_shape) / squares, 0, 0, 2 * layer.weights.nbytes
            ),
            specialises=False,
        )

    @cached_property
    def _gatherings(self) -> dict[Layer, Launch]:
        return {layer: self._gathering(layer) for layer in self.layers}

    def _gathering(self, layer: Layer) -> Launch:
        tensors, group_size = tensors_of(self.problem), self.group_size
        last = layer.problem.weight_layout.endswith("i")
        items = prod(layer.problem.weight_shape)
        own_taps = layer.problem.terms // layer.problem.group_channels if last else 1
        return Launch(
            "phases/gather.cl",
            "gather",
            stage="gather weights",
            defines={**self.types, "CHANNELS_LAST": int(last)},
            extents={
                **tensors.extents,
                **per_axis("PERIOD", map(period_of, self.problem.volume)),
                **per_axis("FIRST_PHASE", (along.first for along in layer.ranges)),
                **per_axis("PHASES", (along.phases for along in layer.ranges)),
                **per_axis("PHASE_TAPS", (along.axis.taps for along in layer.ranges)),
            },
            arguments=(tensors.weights, layer.weights),
            groups=ceil_div(items // own_taps, group_size),
            group_size=group_size,
            once=True,
            work=Work(0, 50 + 30 * own_taps, 1, 24, 2 * layer.weights.nbytes),
        )

    def interleaving(self, in_vectors: bool) -> tuple[Launch, ...]:
        """None where the only layer writes the output itself."""
        if self.layers[0].output.role == "result":
            return ()
        launch, problem, width = self._interleaving, self.problem, self.problem.axes[-1].outputs
        if not in_vectors:
            return (launch,)
        rows = problem.batch * problem.groups * problem.plane // width
        tiles = rows * ceil_div(width, PIECE) * ceil_div(problem.group_filters, self.lanes)
        own = {"LANES": self.lanes, "PIECE": PIECE, "CHANNELS_LAST": int(problem.channels_last)}
        vectors = replace(
            launch,
            file="phases/interleave_vector.cl",
            defines={**self.types, **tensors_of(problem).epilogue_defines, **own, "LAYERS": len(self.layers)},
            groups=tiles,
            group_size=1,
            general=None,
            work=Work(0, 600 + 3 * prod(problem.output_shape) / tiles, 0, 0, launch.work.traffic_bytes),
            specialises=False,
        )
        return (vectors,)

    @cached_property
    def _interleaving(self) -> Launch:
        problem, tensors, group_size = self.problem, tensors_of(self.problem), self.group_size
        outputs = [layer.output for layer in self.layers]
        width = problem.axes[-1].outputs
        runs = problem.batch * problem.filters * problem.plane // width * ceil_div(width, RUN)
        return Launch(
            "phases/interleave.cl",
            "interleave",
            stage="interleave",
            defines={
                **self.types,
                **tensors.epilogue_defines,
                **tensors.run_defines(RUN),
                "LAYERS": len(outputs),
            },
            extents={
                **tensors.extents,
                **per_axis("SPREAD", map(spread_of, problem.volume)),
                "LAYER_FACTS": tuple(chain.from_iterable(map(facts_of, self.layers))),
            },
            arguments=(*outputs, *[None] * (MOST_LAYERS - len(outputs)), *tensors.epilogue, tensors.output),
            groups=ceil_div(runs, group_size),
            group_size=group_size,
            general=SINGLE_STORES,
            work=Work(
                0,
                100 + 20 * RUN * len(outputs),
                1,
                32,
                sum(each.nbytes for each in (*outputs, tensors.output)),
            ),
        )


def spread_of(axis: Axis) -> tuple[int, ...]:
    """A `Spread` of interleave.cl."""
    common, period = gcd(axis.stride, axis.dilation), period_of(axis)
    return common, period, pow(axis.dilation // common, -1, period)


def facts_of(layer: Layer) -> list[int]:
    """A `Layer` of interleave.cl."""
    pitch = tensors_of(layer.problem).out_pitch
    ranges = (
        (along.first, along.phases, along.skipped, along.axis.outputs, pitch[letter])
        for along, letter in zip(layer.ranges, "dhw", strict=True)
    )
    return [pitch["n"], pitch["c"], *chain.from_iterable(ranges)]


@lru_cache(maxsize=8)
def phases_of(problem: TransposedConv, device: Device) -> Phases:
    # Tensor cores copy chunks of channels, for which weights in the usual layout would take another launch.
    in_chunks = device.type != "cpu" and "mma" in device.features and problem.group_channels % CHUNKED == 0
    weight_layout = f"o{problem.space}i" if in_chunks else f"oi{problem.space}"
    layers = []
    for number, ranges in enumerate(product(*map(ranges_along, problem.volume))):
        ordinary = Conv(
            problem.batch,
            problem.channels,
            problem.filters * prod(along.phases for along in ranges),
            tuple(along.axis for along in ranges[-len(problem.axes) :]),
            problem.layout,
            weight_layout,
            problem.groups,
            precision=problem.precision,
        )
        weights, output = (
            Buffer(f"{name} of phases {number}", ordinary.tensor_bytes[name])
            for name in ("weights", "output")
        )
        if all(map(is_whole, problem.volume, ranges)):
            ordinary, output = replace(ordinary, epilogue=problem.epilogue), tensors_of(problem).output
        layers.append(Layer(ranges, ordinary, weights, output))
    return Phases(problem, tuple(layers), plain_group_size(device), lanes_of(problem, device))
