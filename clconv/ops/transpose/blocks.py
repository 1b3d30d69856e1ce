"""The launches of blocks.cl."""

from clconv.integers import ceil_div
from clconv.ops.transpose import tiles
from clconv.ops.transpose.site import Site, scratch
from clconv.plan import Launch, Work
from clconv.problem import Step

SERIAL_RUNS = 64


def launches(site: Site, step: Step, length: int) -> list[Launch] | None:
    """Transpose blocks of `length` along the longer axis, unless the scratch space is too small."""
    batch, rows, cols, item_bytes = step
    short, long = sorted((rows, cols))
    word = site.word(item_bytes)
    item = item_bytes // word
    blocks, gap = divmod(long, length)
    halo_bytes = gap * short * item_bytes
    most_runs = site.scratch_bytes // (batch * halo_bytes) - 1 if gap else blocks
    if most_runs < 1:
        return None
    run = ceil_div(blocks, min(most_runs, SERIAL_RUNS) if site.serial else most_runs)
    runs = ceil_div(blocks, run)

    pitch = tiles.spread_pitch(site, word, item, length * item, short)
    room = tiles.Room.of(site, word, short * length * item, short * pitch)
    defines = site.defines(word) | room.defines | {"TO_PLANES": int(rows >= cols)}
    extents = site.extents(word) | {"LONG": long, "SHORT": short, "LENGTH": length, "ITEM": item}
    extents |= {"RUN": run, "LOCAL_PITCH": pitch}
    saved_bytes = batch * (runs + 1) * halo_bytes
    arguments = (*site.arguments(), scratch(saved_bytes))
    busy = 0.85 * min(1, batch * runs / (8 * site.device.compute_units)) if run > 1 else 1
    kernels = [
        ("save_halos", "save", batch * (runs + 1), Work.of_moving(saved_bytes, 0.4)),
        (
            "move_blocks",
            "transpose blocks",
            batch * runs,
            Work.of_moving(batch * step.matrix_bytes, 0.88 * busy),
        ),
        ("place_margin", "transpose blocks", batch, Work.of_moving(batch * halo_bytes, 0.1)),
    ]
    return [
        Launch(
            "transpose/blocks.cl",
            kernel,
            stage,
            defines,
            extents,
            arguments,
            groups,
            room.group_size,
            work,
            room.local_words * word,
        )
        for kernel, stage, groups, work in kernels
        if work.traffic_bytes
    ]
