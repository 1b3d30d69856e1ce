"""Transposed convolution by phases, which multiplies no inserted zeros.

The outputs that lie a multiple of the stride apart are a phase. Each is an ordinary convolution of the input
with some of the taps, flipped. Phases with equally many taps are done together, as the filters of one layer.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from clconv.device import Device
from clconv.ops.compose import join
from clconv.ops.limits import no_room
from clconv.ops.phases.layers import phases_of
from clconv.plan import Accuracy, Plan, Solver, Unsupported
from clconv.problem import Conv, TransposedConv


class ByPhases(Solver[TransposedConv, Any]):
    """A solver of ordinary convolutions, put to work on a transposed one.

    A configuration is that of the layer with the most taps. Any others take their likeliest.
    """

    def __init__(self, inner: Solver[Conv, Any]) -> None:
        self.inner = inner
        self.name, self.algo, self.shortlist = inner.name, inner.algo, inner.shortlist
        self.least_gain = inner.least_gain

    def configs(self, problem: TransposedConv, device: Device) -> Iterable[Any]:
        return self.inner.configs(phases_of(problem, device).layers[0].problem, device)

    def plan(self, problem: TransposedConv, device: Device, config: Any) -> Plan | Unsupported:
        phases = phases_of(problem, device)
        room = device.memory_bytes - problem.least_bytes
        if phases.workspace_bytes > room:
            return no_room(phases.workspace_bytes, room, "the phases")
        share = (room - phases.workspace_bytes) // len(phases.layers)
        plans: list[Plan] = []
        for number, layer in enumerate(phases.layers):
            smaller = replace(device, memory_bytes=layer.problem.least_bytes + share)
            configs = self.inner.configs(layer.problem, smaller) if number else [config]
            plan = self.first_plan(layer.problem, smaller, configs)
            if isinstance(plan, Unsupported):
                return Unsupported(f"{plan.reason} (in a phase of the transposed convolution)")
            own = {"weights": layer.weights, "output": layer.output}
            in_vectors = device.type == "cpu" and all(each.group_size == 1 for each in plan.launches)
            suits_layout = plan.suits_layout and (in_vectors or layer.output.role == "result")
            plans += [Plan((phases.gathering(layer, in_vectors),)), plan.rebound(own)]
        joined = join([*plans, Plan(phases.interleaving(in_vectors))], phases.links)
        return replace(joined, suits_layout=suits_layout)

    def accuracy(self, problem: TransposedConv) -> Accuracy:
        return self.inner.accuracy(problem)

    def first_plan(self, problem: Conv, device: Device, configs: Iterable[Any]) -> Plan | Unsupported:
        answer: Plan | Unsupported = Unsupported("offers no configuration")
        for config in configs:
            if isinstance(answer := self.inner.plan(problem, device, config), Plan):
                break
        return answer
