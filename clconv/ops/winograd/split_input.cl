// Winograd's input transform for the tensor cores: as input.cl, but scaled and cut into halves.
//
// Layout      transformed: [point][GROUPS][BLOCKS][COLS / BAND][2 * BLOCK_CHANNELS][BAND] halves, zero from
//             CHANNELS to PADDED
//             units: [GROUPS][BLOCKS][COLS], one for each tile in each block of channels
//             masks: likewise, with a bit for each of the tile's outputs whose window holds a NaN.
//             Where there is any, the unit is negative, so that clean data needs no look at the masks.
// Work-group  owns a band of tiles in one block, so it finds their scales in what it has read anyway
// Work-item   owns one tile of one channel
// Defines     those of window.cl; GROUP_SIZE is BAND * BLOCK_CHANNELS
// Extents     COLS, PADDED
#include "gemm/mma/halves.cl"
#include "winograd/window.cl"

#define BLOCKS CEIL_DIV(PADDED, BLOCK_CHANNELS)

// Along one axis of a tile, the outputs whose windows hold this input, as bits that lie `pitch` apart.
INLINE uint reach(int input, int inputs, int outputs, int pitch)
{
    const int first = max(input - (inputs - outputs), 0), end = min(input + 1, outputs);
    return ((1ul << end * pitch) - (1ul << first * pitch)) / ((1ul << pitch) - 1);
}

INLINE uint outputs_over(int d, int h, int w)
{
    return reach(d, FROM_D, TILE_D, TILE_H * TILE_W) * reach(h, FROM_H, TILE_H, TILE_W)
         * reach(w, FROM_W, TILE_W, 1);
}

// Put zeros in place of NaN, and return the mask. A tile too large for one leaves its NaN to the plain sum.
INLINE uint take_out_nan(float window[FROM_D][FROM_H][FROM_W])
{
    bool has_nan = false;
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) has_nan |= isnan(window[d][h][w]);
    uint mask = 0;
    if (has_nan && TILE_D * TILE_H * TILE_W <= 32)
        UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) if (isnan(window[d][h][w])) {
            window[d][h][w] = 0;
            mask |= outputs_over(d, h, w);
        }
    return mask;
}

KERNEL void transform_input(const Extents extents, __global const STORED *restrict input,
                            __global float *restrict units, __global uint *restrict masks,
                            __global half *restrict transformed, const INDEX first_tile)
{
    __local int peaks[BAND];
    __local uint own_masks[BAND];
    const uint lane = get_local_id(0), own = lane % BAND;
    if (lane < BAND)
        peaks[lane] = own_masks[lane] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    INDEX rest = get_group_id(0);
    const INDEX col = peel(&rest, COLS / BAND) * BAND + own, block = rest;
    const INDEX channel = peel(&rest, BLOCKS) * BLOCK_CHANNELS + lane / BAND;
    const INDEX group = rest;
    float window[FROM_D][FROM_H][FROM_W], points[TO_D][TO_H][TO_W], peak = 0;
    load_window(window, extents, input, group * CHANNELS + channel, first_tile + col,
                exists(channel, CHANNELS, BLOCK_CHANNELS));
    const uint mask = take_out_nan(window);
    if (mask)
        atomic_or(own_masks + own, mask);
    transform(points, window);
    UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W) peak = fmax(peak, fabs(points[d][h][w]));
    const float unit = shared_unit(peaks + own, peak), sign = own_masks[own] ? -1 : 1;
    const float scale = sign * scale_of(unit);
    if (!exists(channel, PADDED, BLOCK_CHANNELS))
        return;

    if (lane < BAND) {
        units[block * COLS + col] = sign * unit;
        masks[block * COLS + col] = own_masks[own];
    }
    transformed += (block * COLS + col - own) * 2 * BLOCK_CHANNELS + head_of(lane / BAND) * BAND + own;
    UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W) {
        const INDEX point = (d * TO_H + h) * TO_W + w;
        store_split(transformed + point * GROUPS * BLOCKS * 2 * BLOCK_CHANNELS * COLS, SLICE_HALVES * BAND,
                    points[d][h][w] * scale);
    }
}
