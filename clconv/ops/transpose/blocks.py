"""The launches of blocks.cl."""

from clconv.integers import ceil_div
from clconv.ops.transpose import tiles
from clconv.ops.transpose.array import Array, scratch
from clconv.plan import Launch, Work
from clconv.problem import Step

SERIAL_RUNS = 64


def launches(array: Array, step: Step, length: int) -> list[Launch] | None:
    """Transpose blocks of `length` along the longer axis, unless the scratch space is too small."""
    batch, rows, cols, item_bytes = step
    short, long = sorted((rows, cols))
    word = array.word(item_bytes)
    item = item_bytes // word
    blocks, gap = divmod(long, length)
    halo_bytes = gap * short * item_bytes
    most_runs = array.scratch_bytes // (batch * halo_bytes) - 1 if gap else blocks
    if most_runs < 1:
        return None
    run = ceil_div(blocks, min(most_runs, SERIAL_RUNS) if array.serial else most_runs)
    runs = ceil_div(blocks, run)

    pitch = tiles.spread_pitch(array, word, item, length * item, short)
    storage = tiles.TileStorage.of(array, word, short * length * item, short * pitch)
    defines = array.defines(word) | storage.defines | {"TO_PLANES": int(rows >= cols)}
    extents = array.extents(word) | {"LONG": long, "SHORT": short, "LENGTH": length, "ITEM": item}
    extents |= {"RUN": run, "LOCAL_PITCH": pitch}
    saved_bytes = batch * (runs + 1) * halo_bytes
    arguments = (*array.arguments(), scratch(saved_bytes))
    busy = 0.85 * min(1, batch * runs / (8 * array.device.compute_units)) if run > 1 else 1
    narrow = 1 if array.serial else {1: 0.55, 2: 0.8}.get(word, 1)  # such words leave a GPU short of loads
    kernels = [
        ("save_halos", "save", batch * (runs + 1), Work.of_moving(saved_bytes, 0.4)),
        (
            "move_blocks",
            "transpose blocks",
            batch * runs,
            Work.of_moving(batch * step.matrix_bytes, 0.88 * busy * narrow),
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
            storage.group_size,
            work,
            storage.local_words * word,
        )
        for kernel, stage, groups, work in kernels
        if work.traffic_bytes
    ]
