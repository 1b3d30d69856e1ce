// Winograd's input transform, B' d B, for a slab of tiles.
//
// Layout      transformed: [point][GROUPS * CHANNELS][COLS]. Column 0 is tile `first_tile`, and columns
//             past the last tile are zero.
// Work-item   owns one tile of one channel
// Defines     those of tiles.cl and transform.cl
// Extents     COLS
#include "winograd/tiles.cl"
#include "winograd/transform.cl"

KERNEL void transform_input(const Extents extents, __global const REAL *restrict input,
                            __global REAL *restrict transformed, const INDEX first_tile)
{
    INDEX channel = get_global_id(0);
    const INDEX col = peel(&channel, COLS);
    if (channel >= GROUPS * CHANNELS)
        return;

    const Position corner = window_corner(extents, nth_tile(extents, first_tile + col));
    input += input_offset(extents, channel, corner);
    REAL window[FROM_D][FROM_H][FROM_W], points[TO_D][TO_H][TO_W];
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) {
        const bool inside = (corner.image < BATCH) & in_input(extents, in_tile(extents, corner, d, h, w));
        const INDEX offset = input_offset(extents, 0, in_tile(extents, (Position){0}, d, h, w));
        window[d][h][w] = inside ? input[offset] : 0;
    }
    transform(points, window);

    transformed += channel * COLS + col;
    UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W)
        transformed[((d * TO_H + h) * TO_W + w) * GROUPS * CHANNELS * COLS] = points[d][h][w];
}
