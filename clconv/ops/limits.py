"""Hold plans to what a device offers."""

from collections.abc import Iterable
from dataclasses import replace

from clconv.device import Device
from clconv.errors import size_text
from clconv.integers import ceil_div, round_up
from clconv.ops.c_types import INT_REACH
from clconv.plan import Launch, Plan, Unsupported
from clconv.problem import Conv

# A slab this large fills any device, and its offsets fit 32 bits.
SLAB_BYTES = 2**30
MOST_SLABS = 2**16


def plan_within(device: Device, launches: Iterable[Launch], suits_layout: bool = False) -> Plan | Unsupported:
    """The plan of these launches, or the first limit of the device that it passes."""
    plan = Plan(tuple(general_within(device, each) for each in launches), suits_layout=suits_layout)
    if any(each.nbytes >= 2 * INT_REACH for each in plan.buffers if each.role == "workspace"):
        # Workspace, whose items may be as small as 2 bytes, can outgrow tensors whose offsets fit 32 bits.
        wide = (replace(each, defines={**each.defines, "INDEX": "long"}) for each in plan.launches)
        plan = replace(plan, launches=tuple(wide))
    return refusal(plan, device) or plan


def general_within(device: Device, launch: Launch) -> Launch:
    """A launch does without a general form for which the device has no room."""
    _, group_size, local_bytes = (launch.general and launch.general.grid) or (0, 0, 0)
    fits = group_size <= device.max_group_size and local_bytes <= device.local_bytes
    return launch if fits else replace(launch, general=None)


def refusal(plan: Plan, device: Device) -> Unsupported | None:
    """The first limit of the device that a plan passes."""
    for launch in plan.launches:
        if (size := launch.group_size) > device.max_group_size:
            return Unsupported(f"needs work-groups of {size}; the device allows {device.max_group_size}")
        if (local := launch.local_bytes) > device.local_bytes:
            return Unsupported(f"needs {local} bytes of local memory; the device has {device.local_bytes}")
    # An alarm is small and of one size, so blocks are cut without thought of it.
    sizes = [buffer.nbytes for buffer in plan.buffers if buffer.role != "alarm"]
    if (largest := max(sizes, default=0)) > device.max_buffer_bytes:
        return Unsupported(
            f"needs a buffer of {size_text(largest)}; the device allows {size_text(device.max_buffer_bytes)}"
        )
    if sum(sizes) > device.memory_bytes:
        return Unsupported(
            f"needs {size_text(sum(sizes))} of memory; {size_text(device.memory_bytes)} are allowed"
        )
    return None


def slab_width(
    problem: Conv,
    device: Device,
    columns: int,
    column_bytes: int,
    multiple: int,
    reserved: int = 0,
    vector: int = 4,
) -> int | Unsupported:
    """How many of a workspace matrix's columns to hold at once: even slabs, as few as fit.

    `reserved` is the workspace that does not shrink with the slab. The width is a multiple of `vector`.
    """
    room = min(SLAB_BYTES, device.max_buffer_bytes, device.memory_bytes - problem.least_bytes - reserved)
    fitting = room // column_bytes
    if fitting >= round_up(columns, vector):
        return round_up(columns, vector)
    # Whole tiles waste no work, but any multiple of the vector width is right.
    multiple = multiple if fitting >= multiple else vector
    least = round_up(ceil_div(columns, MOST_SLABS), multiple)
    if fitting < least:
        return no_room(reserved + least * column_bytes, reserved + room, at_least=True)
    slabs = ceil_div(columns, fitting // multiple * multiple)
    return round_up(ceil_div(columns, slabs), multiple)


def no_room(nbytes: int, room: int, purpose: str = "", *, at_least: bool = False) -> Unsupported:
    need = f"{'at least ' * at_least}{size_text(nbytes)} of workspace{purpose and ' for '}{purpose}"
    return Unsupported(f"needs {need}; there is room for {size_text(max(0, room))}")


def plain_group_size(device: Device) -> int:
    """The work-group size of a kernel whose work-items do not cooperate."""
    return min(128, device.max_group_size)
