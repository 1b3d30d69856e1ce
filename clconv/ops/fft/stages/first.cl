// The first pass on a GPU: extend the input past its ends, convert it, and transform its lines.
//
// Layout      See rows.cl. `taps` is null where zeros lie outside. Taps themselves go the same way.
#include "fft/stages/rows.cl"

BLOCK_KERNEL void first_pass(const Extents extents, __global const Gate *restrict gate,
                             __global Complex *restrict blocks, __global const REAL2 *restrict twiddles,
                             __global const SOURCE *restrict input, __global const TAP *restrict taps)
{
    __local Room room;
    if (IS_SHUT(gate))
        return;
    const Worker worker = worker_of(room.panel, twiddles + TWIDDLES_AT);
    split_lines(worker, &room, extents, input, taps ? taps[OUTSIDE_AT] : 0, gate != 0);
    if (room.starts[worker.line] >= 0)
        store_spectrum(worker, blocks + room.starts[worker.line], 1);
}
