// Winograd's input transform, B' d B, for a slab of tiles.
//
// Layout      transformed: [point][GROUPS * CHANNELS][COLS]. Column 0 is tile `first_tile`, and columns
//             past the last tile are zero.
// Work-item   owns one tile of one channel
// Defines     those of window.cl
// Extents     COLS
#include "winograd/window.cl"

KERNEL void transform_input(const Extents extents, __global const STORED *restrict input,
                            __global REAL *restrict transformed, const INDEX first_tile)
{
    INDEX channel = get_global_id(0);
    const INDEX col = peel(&channel, COLS);
    if (channel >= GROUPS * CHANNELS)
        return;

    REAL window[FROM_D][FROM_H][FROM_W], points[TO_D][TO_H][TO_W];
    load_window(window, extents, input, channel, first_tile + col, true);
    transform(points, window);

    transformed += channel * COLS + col;
    UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W)
        transformed[((d * TO_H + h) * TO_W + w) * GROUPS * CHANNELS * COLS] = points[d][h][w];
}
