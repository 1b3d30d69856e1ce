"""A long sum cut into parts, so that a small output fills the device."""

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops.convgemm.matrices import matrix_extents
from clconv.ops.limits import plain_group_size
from clconv.ops.tensors import tensors_of
from clconv.plan import Buffer, Launch, Work
from clconv.problem import Conv

FULL_UNIT = 512  # work-items that keep one compute unit busy
LAST_BAND = 2  # where the filters are last, so that both the reads and the writes fill their sectors


def adding(problem: Conv, device: Device, count: int) -> tuple[Buffer, Launch]:
    """The workspace for this many parts, and the launch that adds them up into the output."""
    tensors, group_size = tensors_of(problem), plain_group_size(device)
    cols = round_up(problem.batch * problem.plane, 4)
    parts = Buffer("parts", count * problem.filters * cols * problem.sum_bytes)
    band = LAST_BAND if problem.channels_last else cols // 4
    return parts, Launch(
        "convgemm/add_parts.cl",
        "add_parts",
        stage="add parts",
        defines={**tensors.types, **tensors.epilogue_defines},
        extents=matrix_extents(problem) | {"PARTS": count, "COLS": cols, "BAND": band},
        arguments=(parts, *tensors.epilogue, tensors.output),
        groups=ceil_div(problem.filters * round_up(cols // 4, band), group_size),
        group_size=group_size,
        work=Work(
            multiplies=4 * count,
            overhead=60 + 4 * count,
            waits=ceil_div(count, 4),
            registers=32,
            traffic_bytes=parts.nbytes + tensors.output.nbytes,
        ),
    )
