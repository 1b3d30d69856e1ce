"""The transposes of the solver registry."""

from abc import abstractmethod
from dataclasses import replace

from clconv.device import Device
from clconv.errors import size_text
from clconv.ops.compose import join, then
from clconv.ops.limits import refusal
from clconv.ops.transpose import convert, copying, methods
from clconv.ops.transpose.array import MOST_PARTS, USUAL_SIZES, Array, Sizes
from clconv.ops.transpose.methods import Method
from clconv.plan import Plan, PlannedStep, Solver, Unsupported
from clconv.problem import Step, Transpose

OTHER_SIZES = (Sizes(tiles=0.5), Sizes(tiles=2), Sizes(tiles=0.25), Sizes(pieces=0.5), Sizes(pieces=2))


class TransposeSolver(Solver[Transpose, Sizes]):
    """The kernels' sizes follow from the problem and the device. Only timing can improve on them."""

    shortlist = 1

    def configs(self, problem: Transpose, device: Device) -> list[Sizes]:
        return [USUAL_SIZES, *OTHER_SIZES]

    def plan(self, problem: Transpose, device: Device, config: Sizes) -> Plan | Unsupported:
        array = Array(problem, device, config)
        if problem.conversion and self.algo == "inplace":
            return Unsupported("works in place, where the items cannot take another --dtype")
        if len(array.parts("input")) > MOST_PARTS:
            return Unsupported(
                f"spans at most {MOST_PARTS} buffers; the device allows {size_text(array.part_bytes)} in each"
            )
        plan = self.plan_for(array) if problem.nbytes else Plan(())
        return plan if isinstance(plan, Unsupported) else refusal(plan, device) or plan

    def title(self, config: Sizes, plan: Plan) -> str:
        ways = [each.method for each in plan.steps] or [each.stage for each in plan.launches]
        return ("; ".join(ways) or "nothing to move") + f" ({config})" * (config != USUAL_SIZES)

    @abstractmethod
    def plan_for(self, array: Array) -> Plan | Unsupported:
        """The plan for an array that is not empty."""


class CopyTranspose(TransposeSolver):
    """Any permutation in one pass, into a second array."""

    name = "transpose-copy"
    algo = "copy"

    def plan_for(self, array: Array) -> Plan | Unsupported:
        conversion = array.problem.conversion
        return Plan((convert.launch(array, conversion) if conversion else copying.launch(array),))


class OneStep(TransposeSolver):
    """An in-place solver for the permutations that are the transpose of a batch of matrices."""

    algo = "inplace"

    def plan_for(self, array: Array) -> Plan | Unsupported:
        steps = array.problem.steps
        if len(steps) != 1:
            return Unsupported(f"swaps one pair of axes; this order takes {len(steps)} swaps")
        method = self.method(array, steps[0])
        return method if isinstance(method, Unsupported) else plan_of(steps[0], method)

    @abstractmethod
    def method(self, array: Array, step: Step) -> Method | Unsupported:
        """How this solver does the one step."""


class SquareTranspose(OneStep):
    """Swap mirrored tiles: one pass, and no scratch space."""

    name = "transpose-square"

    def method(self, array: Array, step: Step) -> Method | Unsupported:
        if step.rows != step.cols:
            return Unsupported(f"needs a square matrix; this one is {step.rows} x {step.cols}")
        too_long = Unsupported(f"has no room in local memory for tiles of {step.item_bytes}-byte items")
        return methods.by_squares(array, step, step.rows) or too_long


class FactorTranspose(OneStep):
    """Squares whose side divides both of the matrix's, and then lines. Long items need only the lines."""

    name = "transpose-factor"

    def method(self, array: Array, step: Step) -> Method | Unsupported:
        return methods.common_factor(array, step) or Unsupported(
            f"needs sides with a common factor; {step.rows} and {step.cols} have none"
        )


class SkinnyTranspose(OneStep):
    """Blocks that span the short axis, and then lines. Where a whole matrix fits in a tile, one pass."""

    name = "transpose-skinny"

    def method(self, array: Array, step: Step) -> Method | Unsupported:
        return methods.skinny(array, step) or Unsupported(
            f"needs one side far shorter than the other; this matrix is {step.rows} x {step.cols}"
        )


class AnyShapeTranspose(OneStep):
    """Bands and pages; or the largest squares whose margin fits in the scratch space, and then lines."""

    name = "transpose-any"

    def method(self, array: Array, step: Step) -> Method | Unsupported:
        return methods.any_shape(array, step)


class StepwiseTranspose(TransposeSolver):
    """Any other permutation in place, as a sequence of steps that each take the best method."""

    name = "transpose-steps"
    algo = "inplace"

    def plan_for(self, array: Array) -> Plan | Unsupported:
        problem = array.problem
        if len(problem.steps) == 1:
            return Unsupported("is for orders that are not one swap of axes")
        # Where nothing moves, the whole array as one item still passes through the arithmetic.
        steps = problem.steps or (Step(1, 1, 1, problem.nbytes),) * problem.changes_values
        arrays = [array.plain()] * (len(steps) - 1) + [array]
        return then(*(plan_of(step, methods.best(at, step)) for step, at in zip(steps, arrays, strict=False)))


def plan_of(step: Step, method: Method) -> Plan:
    """The launches take turns with one scratch buffer, of which each has named the size that it needs."""
    plan = join([Plan(method.launches)])
    return replace(plan, steps=(PlannedStep(step, method.title, plan.workspace_bytes),))
