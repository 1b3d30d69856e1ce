"""Fit blocks, and slabs of them, into the memory that is free."""

from dataclasses import replace

from clconv.device import Device
from clconv.errors import shape_text
from clconv.integers import ceil_div, even_share
from clconv.ops.fft.blocks import Blocks, Side, ways_to_cut
from clconv.ops.fft.form import Form
from clconv.ops.fft.panels import panels, takes_panels
from clconv.ops.fft.stages import stagings
from clconv.ops.gemm import mma
from clconv.ops.limits import no_room
from clconv.plan import Unsupported

# On a CPU a slab should stay in the last cache, and on a GPU it should fill the device.
CPU_SLAB_BYTES, GPU_SLAB_BYTES = 2**23, 2**30
CPU_PAIR_BYTES, GPU_PAIR_BYTES = 2**28, 2**30  # only taps that need more get more
MARGIN = 1.25  # for the twiddles, and other small buffers


def roomy(device: Device) -> Device:
    """One with tensor cores has shown that it has more local memory than it reports."""
    return replace(device, local_bytes=mma.CORE.local_bytes) if "mma" in device.features else device


def forms_for(device: Device, real: str, taps: int) -> list[Form]:
    """For kernels with up to so many taps along an axis. Each type has the same number of them."""
    return panels(device, real, taps) if takes_panels(device) else stagings(roomy(device), real)


def room_of(device: Device, free: int, buffers: int) -> int:
    """For each of so many buffers of blocks."""
    return min(int(free / MARGIN) // buffers, device.max_buffer_bytes)


def ways_within(
    sides: tuple[Side, ...], form: Form, device: Device, free: int, buffers: int, one_pass: bool = False
) -> list[Blocks] | Unsupported:
    """The quickest first."""
    room = room_of(device, free, buffers)
    for most in (min(room, CPU_PAIR_BYTES if form.in_panels else GPU_PAIR_BYTES), room):
        if ways := ways_to_cut(sides, form, most, one_pass):
            return ways
    if ways := ways_to_cut(sides, form, 2**62, one_pass):
        least = int(MARGIN * buffers * min(each.pair_bytes for each in ways))
        return no_room(least, free)
    shape = shape_text([each.axis.taps for each in sides if each.axis.taps > 1])
    return Unsupported(f"transforms up to {form.lengths(1)[-1]:,} items along an axis; the kernel is {shape}")


def workspace_for(blocks: Blocks, device: Device, free: int, buffers: int, most_slabs: int) -> int:
    """The bytes of even slabs of whole pairs."""
    wanted = (CPU_SLAB_BYTES if device.type == "cpu" else GPU_SLAB_BYTES) // blocks.pair_bytes
    pairs = min(
        max(wanted, ceil_div(blocks.pairs, most_slabs)), room_of(device, free, buffers) // blocks.pair_bytes
    )
    return even_share(blocks.pairs, pairs) * blocks.pair_bytes
