"""The solvers of filters by the plain sum."""

from collections.abc import Iterator
from dataclasses import replace

from clconv.device import Device
from clconv.ops.compose import then
from clconv.ops.filters import FilterSolver, refusal_of_axes
from clconv.ops.limits import plan_within
from clconv.ops.outputs import CLIPPED
from clconv.ops.stencil.fused import Fusion, fusions
from clconv.ops.stencil.tilings import TiledKernel, Tiling, tilings
from clconv.ops.stencil.view import View, view_of
from clconv.plan import Buffer, Launch, Plan, Unsupported
from clconv.problem import Axis, Filter


def launch_of(kernel: TiledKernel, view: View, stage: str, taps: Buffer, first_tap: int) -> Launch:
    nbytes = view.problem.tensor_bytes
    return Launch(
        kernel.file,
        "filter",
        stage=stage,
        defines=view.defines | kernel.defines,
        extents=view.extents | kernel.extents | {"FIRST_TAP": first_tap},
        arguments=(
            Buffer("input", nbytes["input"], "operand"),
            taps,
            Buffer("output", nbytes["output"], "result"),
            CLIPPED if view.problem.clips else None,
        ),
        groups=kernel.groups_for(view),
        group_size=kernel.group_size,
        work=kernel.work,
        local_bytes=kernel.local_bytes,
    )


def stencil(
    problem: Filter, device: Device, tiling: Tiling, stage: str, taps: Buffer, first_tap: int
) -> Launch:
    view = view_of(problem)
    kernel = tiling.kernel(view)
    # The extents settle the order of the sums, so the general form takes the same.
    general = tiling.general_kernel(view, device)._replace(extents=kernel.extents)
    return launch_of(kernel, view, stage, taps, first_tap).with_general(
        launch_of(general, view, stage, taps, first_tap)
    )


class DirectStencil(FilterSolver[Tiling]):
    """The whole kernel in one pass. No workspace. A small kernel is fastest so, even if it is separable."""

    name = "stencil-direct"
    algo = "direct"
    shortlist = 4

    def configs(self, problem: Filter, device: Device) -> tuple[Tiling, ...]:
        return tilings(device)

    def plan_at(
        self, problem: Filter, device: Device, config: Tiling, taps: Buffer, first_tap: int
    ) -> Plan | Unsupported:
        return plan_within(device, [stencil(problem, device, config, "stencil", taps, first_tap)])


class SeparableStencil(FilterSolver[Tiling]):
    """A 1-D pass along each axis. What lies between the passes is not rounded to the output's type."""

    name = "stencil-separable"
    algo = "separable"
    shortlist = 4
    mixes_modes = True

    def configs(self, problem: Filter, device: Device) -> tuple[Tiling, ...]:
        return tilings(device)

    def plan_at(
        self, problem: Filter, device: Device, config: Tiling, taps: Buffer, first_tap: int
    ) -> Plan | Unsupported:
        plans = []
        for axis, each in zip(problem.filtered, passes_of(problem), strict=True):
            plans.append(Plan((stencil(each, device, config, f"axis {axis}", taps, first_tap),)))
            first_tap += each.terms + 1
        return plan_within(device, then(*plans).launches)


class FusedStencil(FilterSolver[Fusion]):
    """The 1-D filters of two or three axes in one pass over memory. No workspace."""

    name = "stencil-fused"
    algo = "separable"
    shortlist = 4

    def configs(self, problem: Filter, device: Device) -> tuple[Fusion, ...]:
        return fusions(problem, device)

    def refusal(self, problem: Filter) -> Unsupported | None:
        return super().refusal(problem) or refusal_of_axes(problem)

    def plan_at(
        self, problem: Filter, device: Device, config: Fusion, taps: Buffer, first_tap: int
    ) -> Plan | Unsupported:
        view = view_of(problem)
        if isinstance(kernel := config.kernel(view, device), Unsupported):
            return kernel
        launch, general = (
            launch_of(kernel, view, "stencil", taps, first_tap),
            config.general_kernel(view, device),
        )
        if not general:
            return plan_within(device, [replace(launch, specialises=False)])
        return plan_within(
            device, [launch.with_general(launch_of(general, view, "stencil", taps, first_tap))]
        )


def passes_of(problem: Filter) -> Iterator[Filter]:
    shape, stored = [*problem.input_shape], problem.stored
    for number in problem.filtered:
        axes = tuple(problem.axes[number] if at == number else Axis(size) for at, size in enumerate(shape))
        dtype = problem.dtype if number == problem.filtered[-1] else problem.real
        types = stored, dtype, problem.precision
        yield Filter(axes, problem.mode_along(number), *types, zeros=problem.zeros, in_range=problem.in_range)
        shape[number], stored = problem.axes[number].outputs, dtype
