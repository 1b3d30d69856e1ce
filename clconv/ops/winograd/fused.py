"""Winograd F(2x2,3x3) with the input transform, the GEMMs and the output transform in one kernel."""

from dataclasses import dataclass

from clconv.device import Device
from clconv.errors import shape_text
from clconv.ops.limits import plan_within
from clconv.ops.tensors import ceil_div, round_up, tensors_of
from clconv.ops.winograd import tiles
from clconv.ops.winograd.tiles import NON_FINITE, Tile
from clconv.plan import Launch, Plan, Unsupported, Work
from clconv.problem import Conv

TILE = Tile(outputs=(1, 2, 2), taps=(1, 3, 3))


@dataclass(frozen=True)
class Fusion:
    """A work-group's filters and tiles, a work-item's share of them at one point, and a step's channels."""

    filters: int
    tiles: int
    item_filters: int
    item_tiles: int
    step: int

    @property
    def group_size(self) -> int:
        return TILE.points * (self.filters // self.item_filters) * (self.tiles // self.item_tiles)

    def __str__(self) -> str:
        return f"{TILE}, tile {self.filters}x{self.tiles}x{self.step}, block {self.item_filters}x{self.item_tiles}"


FUSIONS = (Fusion(64, 32, 16, 8, 8), Fusion(32, 32, 8, 8, 8), Fusion(16, 16, 8, 4, 8))


class FusedWinograd:
    """Only the weights pass through workspace, so it wins where there are too few channels for staging."""

    name = "winograd-fused"
    algo = "winograd"

    def configs(self, problem: Conv, device: Device) -> list[Fusion]:
        return list(FUSIONS)

    def plan(self, problem: Conv, device: Device, config: Fusion) -> Plan | Unsupported:
        if tuple(axis.taps for axis in problem.volume) != TILE.taps:
            kernel = shape_text(axis.taps for axis in problem.axes)
            return Unsupported(f"needs a 3 x 3 kernel; this one is {kernel}")
        if refusal := tiles.refusal(problem):
            return refusal

        tensors = tensors_of(problem)
        rows = round_up(problem.group_filters, config.filters)
        weights, weight_transform = tiles.transform_weights(problem, device, TILE, rows)
        staged_items = TILE.points * config.step * (config.filters + config.tiles)
        exchanged_items = TILE.points * 4 * (config.filters // config.item_filters) * config.tiles
        local_items = max(staged_items, exchanged_items)
        steps = ceil_div(problem.group_channels, config.step)
        block = config.item_filters * config.item_tiles
        in_flight = staged_items // config.group_size
        local_reads = config.step * (config.item_filters + config.item_tiles) // 4
        convolve = Launch(
            "winograd/fused.cl",
            "convolve",
            stage="fused winograd",
            defines={
                **TILE.defines(problem),
                **tensors.run_defines(2, problem.axes[-1].dilation),
                "GROUP_ROWS": config.filters,
                "GROUP_COLS": config.tiles,
                "ITEM_ROWS": config.item_filters,
                "ITEM_COLS": config.item_tiles,
                "STEP": config.step,
                "LOCAL_QUADS": local_items // 4,
            },
            extents=TILE.extents(problem) | {"ROWS": rows},
            arguments=(weights, tensors.input, tensors.weights, tensors.bias, tensors.output, NON_FINITE),
            groups=problem.groups * rows // config.filters * ceil_div(TILE.count(problem), config.tiles),
            group_size=config.group_size,
            local_bytes=local_items * problem.item_bytes,
            work=Work(
                multiplies=steps * config.step * block,
                overhead=steps * (3 * local_reads + 6 * in_flight) + 12 * block,
                waits=steps + 2,
                registers=(block + in_flight + 24) * problem.item_bytes // 4 + 16,
                traffic_bytes=problem.least_bytes + weights.nbytes,
            ),
        )
        return plan_within(problem, device, [weight_transform, convolve])
