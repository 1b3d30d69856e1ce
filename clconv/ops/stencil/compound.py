"""A compound filter as one plan: the filters of each kernel in turn, and a total that takes them in."""

from collections.abc import Iterable
from dataclasses import replace
from math import prod
from typing import Generic

from clconv.device import Device
from clconv.ops.compose import join
from clconv.ops.fft.room import roomy
from clconv.ops.filters import FilterSolver
from clconv.ops.limits import plan_within
from clconv.ops.stencil import elements
from clconv.ops.stencil.solvers import stencil
from clconv.ops.stencil.tilings import tilings
from clconv.plan import Accuracy, Buffer, Config, Launch, Plan, Solver, Unsupported
from clconv.problem import Axis, Compound, Filter
from clconv.problem.compound import COPYING


class ByKernels(Solver[Compound, Config]):
    """Gives each kernel to a `plain` solver, and has that one's name."""

    def __init__(self, plain: FilterSolver[Config]) -> None:
        self.plain, self.name, self.algo = plain, plain.name, plain.algo
        self.shortlist, self.least_gain = plain.shortlist, plain.least_gain

    def configs(self, problem: Compound, device: Device) -> Iterable[Config]:
        return self.plain.configs(problem, device)

    def accuracy(self, problem: Compound) -> Accuracy:
        return self.plain.accuracy(problem)

    def plan(self, problem: Compound, device: Device, config: Config) -> Plan | Unsupported:
        if refused := self.plain.refusal(problem):
            return refused
        return Chain(problem, device, self.plain, config).plan() if problem.flops else Plan(())


class Chain(Generic[Config]):
    """Each step adds a plan, and gives the array that it fills. Taps go as `Compound.packed` has them."""

    def __init__(
        self, problem: Compound, device: Device, plain: FilterSolver[Config], config: Config
    ) -> None:
        self.problem, self.device, self.plain, self.config = problem, device, plain, config
        self.output = Buffer("output", problem.tensor_bytes["output"], "result")
        self.next_tap = len(COPYING) + 1
        count = sum(map(plain.packed_count, problem.parts)) * (1 + problem.skips_nan)
        self.taps = plain.taps(self.next_tap + count, problem)
        self.steps: list[Plan | Unsupported] = []
        self.arrays: list[Buffer] = []

    def plan(self) -> Plan | Unsupported:
        source = Buffer("input", self.problem.tensor_bytes["input"], "operand")
        if not self.plain.mixes_modes:
            source = self.padded(source)
        if self.problem.combines:
            self.combine(source)
        else:
            self.filtered(self.problem.parts[0], source, self.output)
        if refused := next((each for each in self.steps if isinstance(each, Unsupported)), None):
            return refused
        plans = [each for each in self.steps if isinstance(each, Plan)]
        return plan_within(roomy(self.device), join(plans, links=self.arrays).launches)

    def padded(self, source: Buffer) -> Buffer:
        """For a solver with one mode, a copy pads each axis that has another, and the problem follows."""
        for number in self.problem.filtered:
            problem, axis = self.problem, self.problem.axes[number]
            if (mode := problem.mode_along(number)) != problem.mode and axis.padded > axis.size:
                axes = [*map(Axis, problem.input_shape)]
                axes[number] = axis._replace(taps=len(COPYING), after=axis.after + 1)
                copy = Filter(tuple(axes), mode, problem.stored, problem.real, problem.precision, zeros=True)
                launch = stencil(copy, self.device, tilings(self.device)[-1], "pad", self.taps, 0)
                target = self.array(copy.output_shape)
                self.add(launch.rebound({"input": source, "output": target}))
                rest = problem.block({number: axis.part(axis.outputs)}, 0)
                self.problem, source = replace(rest, stored=problem.real), target
        return source

    def combine(self, source: Buffer) -> None:
        problem, shape = self.problem, self.problem.output_shape
        inner, total, mask = replace(problem, dtype=problem.real), None, None
        if problem.skips_nan:
            values, mask = self.array(problem.input_shape), self.array(problem.input_shape)
            self.add(elements.masking(problem, self.device, source, values, mask))
            source, inner = values, replace(inner, stored=problem.real)
        for number, part in enumerate(inner.parts, 1):
            sums = self.filtered(part, source, self.array(shape))
            shares = mask and self.filtered(part, mask, self.array(shape))
            if number == len(inner.parts):
                kept = mask if problem.nan == "ignore" else None
                last = elements.combining(problem, self.device, total, sums, shares, kept, self.output)
                self.add(last)
            elif total or shares:
                target = total or self.array(shape)
                self.add(elements.combining(inner, self.device, total, sums, shares, None, target))
                total = target
            else:
                total = sums

    def filtered(self, part: Filter, source: Buffer, target: Buffer) -> Buffer:
        plan = self.plain.plan_at(part, self.device, self.config, self.taps, self.next_tap)
        self.steps.append(
            plan if isinstance(plan, Unsupported) else plan.rebound({"input": source, "output": target})
        )
        self.next_tap += self.plain.packed_count(part)
        return target

    def add(self, launch: Launch) -> None:
        self.steps.append(Plan((launch,)))

    def array(self, shape: tuple[int, ...]) -> Buffer:
        self.arrays.append(Buffer(f"array {len(self.arrays)}", prod(shape) * self.problem.sum_bytes))
        return self.arrays[-1]
