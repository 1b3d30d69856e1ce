// Winograd's weight transform, G g G'.
//
// Layout      transformed: [point][GROUPS][CHANNELS][ROWS], with zeros from FILTERS up to ROWS
// Work-item   owns one filter's kernel for one channel. Reads are close together along the channels and
//             writes along the filters, so a work-group covers SIDE_BY_SIDE filters of several channels.
// Defines     SIDE_BY_SIDE, and those of transform.cl
// Extents     ROWS
#include "tensors.cl"
#include "winograd/transform.cl"

KERNEL void transform_weights(const Extents extents, __global const STORED *restrict weights,
                              __global REAL *restrict transformed)
{
    INDEX rest = get_global_id(0);
    const INDEX row_in_band = peel(&rest, SIDE_BY_SIDE), channel = peel(&rest, CHANNELS);
    const INDEX row = peel(&rest, CEIL_DIV(ROWS, SIDE_BY_SIDE)) * SIDE_BY_SIDE + row_in_band, group = rest;
    if (group >= GROUPS || row >= ROWS)
        return;

    weights += (group * FILTERS + row) * WEIGHT_PITCH_O;
    REAL taps[FROM_D][FROM_H][FROM_W], points[TO_D][TO_H][TO_W];
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W)
        taps[d][h][w] = load_item(weights + weight_offset(extents, 0, channel, d, h, w), row < FILTERS);
    transform(points, taps);

    transformed += (group * CHANNELS + channel) * ROWS + row;
    UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W)
        transformed[((d * TO_H + h) * TO_W + w) * GROUPS * CHANNELS * ROWS] = points[d][h][w];
}
