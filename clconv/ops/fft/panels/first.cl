// The first pass on a CPU: extend the input past its ends, convert it, and transform its lines.
//
// Layout      See rows.cl. `taps` is null where zeros lie outside. Taps themselves go the same way.
#include "fft/panels/rows.cl"

BLOCK_KERNEL void first_pass(const Extents extents, __global const Gate *restrict gate,
                             __global VECTOR *restrict blocks, __global const REAL2 *restrict twiddles,
                             __global const SOURCE *restrict input, __global const TAP *restrict taps)
{
    Room room;
    if (IS_SHUT(gate))
        return;
    const REAL outside = taps ? taps[OUTSIDE_AT] : 0;
    const Place place = transform_lines(&room, extents, input, outside, twiddles + TWIDDLES_AT, gate != 0);
    KEEP_LOOP for (int w = 0; w < LENGTH_W; w += LANES)
        KEEP_LOOP for (int part = 0; part < 2; ++part) {
            VECTOR square[LANES];
            take_square(square, &room, part, w);
            UNROLL(i, LANES) blocks[in_blocks(extents, place, part, w) + 2 * i] = square[i];
        }
}
