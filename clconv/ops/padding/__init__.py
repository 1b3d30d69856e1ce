"""Padding other than zeros: a launch makes a padded copy of the input, and a solver convolves that."""

from collections.abc import Iterable
from dataclasses import replace
from math import prod
from typing import Any

from clconv.device import Device
from clconv.integers import ceil_div
from clconv.ops.c_types import carrier
from clconv.ops.compose import then
from clconv.ops.limits import no_room, plain_group_size
from clconv.ops.tensors import tensors_of
from clconv.plan import Accuracy, Buffer, Launch, Plan, Solver, Unsupported, Work
from clconv.problem import Axis, Conv

MODES = ("reflect", "replicate", "circular")  # as pad.cl numbers them
OUTER_AXES = 4
RUN, CPU_RUN = 4, 2048  # items of a work-item


class AnyPadding(Solver[Conv, Any]):
    """A solver that pads with zeros, put to work on layers with any padding."""

    def __init__(self, inner: Solver[Conv, Any]) -> None:
        self.inner = inner
        self.name, self.algo, self.shortlist = inner.name, inner.algo, inner.shortlist
        self.least_gain = inner.least_gain

    def configs(self, problem: Conv, device: Device) -> Iterable[Any]:
        return self.inner.configs(problem.after_padding, device)

    def plan(self, problem: Conv, device: Device, config: Any) -> Plan | Unsupported:
        if problem.after_padding is problem:
            return self.inner.plan(problem, device, config)
        nbytes = problem.after_padding.tensor_bytes["input"]
        if nbytes > (room := min(device.max_buffer_bytes, device.memory_bytes - problem.least_bytes)):
            return no_room(nbytes, room, "the padded input")
        rest = replace(device, memory_bytes=device.memory_bytes - problem.tensor_bytes["input"])
        if isinstance(plan := self.inner.plan(problem.after_padding, rest, config), Unsupported):
            return plan
        return replace(then(Plan((padding(problem, device),)), plan), suits_layout=plan.suits_layout)

    def accuracy(self, problem: Conv) -> Accuracy:
        return self.inner.accuracy(problem.after_padding)

    def title(self, config: Any, plan: Plan) -> str:
        return self.inner.title(config, plan)


def padding(problem: Conv, device: Device) -> Launch:
    """From the `input` to its padded copy, which is the `output`."""
    spatial = dict(zip(problem.space, problem.axes, strict=True))
    axes = [*map(spatial.get, problem.layout, map(Axis, problem.input_shape))]
    last = max(number for number, axis in enumerate(axes) if axis.padded > axis.size)
    line, pixel = axes[last], prod(problem.input_shape[last + 1 :])
    outer = axes[:last][::-1] + [Axis()] * (OUTER_AXES - last)

    is_cpu, group_size = device.type == "cpu", plain_group_size(device)
    run = CPU_RUN if is_cpu else RUN
    runs = ceil_div(line.padded * pixel, run)
    tensors, padded = tensors_of(problem), tensors_of(problem.after_padding)
    return Launch(
        "padding/pad.cl",
        "pad",
        stage="pad",
        defines={**padded.types, "ITEM": carrier(problem.dtype), "RUN": run, "NEIGHBOURS": int(is_cpu)},
        extents={
            "MODE": MODES.index(problem.padding_mode),
            "PIXEL": pixel,
            "LINE_SIZE": line.size,
            "LINE_BEFORE": line.before,
            "LINE_PADDED": line.padded,
            "SIZES": tuple(axis.size for axis in outer),
            "BEFORES": tuple(axis.before for axis in outer),
            "PADDED_SIZES": tuple(axis.padded for axis in outer),
        },
        arguments=(tensors.input, Buffer("output", padded.input.nbytes, "result")),
        groups=ceil_div(runs * prod(axis.padded for axis in outer), group_size),
        group_size=group_size,
        work=Work.of_moving(padded.input.nbytes, efficiency=0.7),
    )
