"""Convgemm that never writes the im2col matrix."""

from dataclasses import dataclass

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops import gemm
from clconv.ops.convgemm.matrices import matrix_extents, output_cost, quads_adjoin, weight_cost
from clconv.ops.limits import plain_group_size, plan_within
from clconv.ops.tensors import tensors_of
from clconv.plan import Buffer, Launch, Plan, Unsupported, Work
from clconv.problem import Conv

SHORTEST_PART = 64  # terms; below it, storing a part costs more than summing it
FULL_UNIT = 512  # work-items that keep one compute unit busy


@dataclass(frozen=True)
class Split:
    """A tiling, and the number of parts into which the sum is cut to fill the device."""

    tiling: gemm.Tiling
    parts: int = 1

    def __str__(self) -> str:
        return f"{self.tiling}, {self.parts} parts" if self.parts > 1 else str(self.tiling)


class ImplicitConvgemm:
    """A GEMM whose loader gathers windows from the input. It needs workspace only to split the sum."""

    name = "convgemm-implicit"
    algo = "convgemm"
    shortlist = 10

    def configs(self, problem: Conv, device: Device) -> list[Split]:
        rows, cols = problem.group_filters, problem.batch * problem.plane
        configs = []
        for tiling in gemm.tilings_for(problem.groups, rows, cols, device):
            tiles = ceil_div(rows, tiling.rows) * ceil_div(cols, tiling.cols)
            filling = FULL_UNIT * device.compute_units // (problem.groups * tiles * tiling.lanes)
            most = max(1, min(filling, problem.terms // SHORTEST_PART))
            configs += [Split(tiling, parts) for parts in sorted({1, ceil_div(most, 2), most})]
        return configs

    def plan(self, problem: Conv, device: Device, config: Split) -> Plan | Unsupported:
        tensors, extents = tensors_of(problem), matrix_extents(problem)
        cols = round_up(problem.batch * problem.plane, 4)
        split = config.parts > 1
        parts = Buffer("parts", config.parts * problem.filters * cols * problem.item_bytes)
        result = parts if split else tensors.output
        pointwise = all(axis.taps == axis.stride == 1 and axis.padded == axis.size for axis in problem.axes)
        vector = pointwise and quads_adjoin(problem, tensors.in_pitch)
        multiply = gemm.multiply(
            gemm.Product(
                problem.groups, problem.group_filters, cols, problem.terms, problem.item_bytes, config.parts
            ),
            config.tiling,
            device,
            file="convgemm/implicit.cl",
            defines={**tensors.types, "SPLIT": int(split), "B_VECTOR": 4 if vector else 1},
            extents=extents,
            arguments=(tensors.weights, tensors.input, tensors.bias, result, 0),
            traffic_bytes=tensors.input.nbytes + tensors.weights.nbytes + result.nbytes,
            costs=(
                weight_cost(extents),
                1 if vector else 6 if pointwise else 18,
                1 if split else output_cost(extents),
            ),
        )
        if not split:
            return plan_within(problem, device, [multiply])

        group_size = plain_group_size(device)
        add_parts = Launch(
            "convgemm/add_parts.cl",
            "add_parts",
            stage="add parts",
            defines=tensors.types,
            extents=extents | {"PARTS": config.parts, "COLS": cols},
            arguments=(parts, tensors.bias, tensors.output),
            groups=ceil_div(problem.filters * cols // 4, group_size),
            group_size=group_size,
            work=Work(
                multiplies=4 * config.parts,
                overhead=60 + 4 * config.parts,
                waits=ceil_div(config.parts, 4),
                registers=32,
                traffic_bytes=parts.nbytes + tensors.output.nbytes,
            ),
        )
        return plan_within(problem, device, [multiply, add_parts])
