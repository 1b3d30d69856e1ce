// Winograd's output transform, A' m A, for a slab of tiles, and the epilogue.
//
// Layout      products: [point][GROUPS][ROWS][COLS]. Column 0 is tile `first_tile`.
//             non_finite: set to 1 if a tile had to be mended
//             filter_units: [GROUPS * FILTERS], see halves.cl
//             tile_units, masks: [GROUPS][BLOCKS][COLS], see split_input.cl
// Work-item   owns one tile of one filter. Neighbouring lanes cover SIDE_BY_SIDE filters, and SWEEP tiles
//             are finished for all filters before the next. Where filters are neighbours in the output,
//             that fills its cache lines while they are in the cache.
// Defines     SIDE_BY_SIDE      SCALED, whether the products are of scaled halves
//             and those of tiles.cl, transform.cl and runs.cl
// Extents     ROWS, COLS, BLOCKS, SWEEP
//             ROOT_CHANNELS   the square root, rounded up; a device's own would differ from its compiler's
#include "runs.cl"
#include "winograd/tiles.cl"
#include "winograd/transform.cl"

// Of a tile's blocks of channels: the largest unit, and the outputs whose windows hold a NaN.
typedef struct {
    float unit;
    uint mask;
} Blocks;

INLINE Blocks blocks_at(const Extents extents, __global const float *units, __global const uint *masks,
                        INDEX first)
{
    Blocks blocks = {0, 0};
    int signs = 0;
    for (INDEX block = 0; block < BLOCKS; ++block) {
        const float unit = units[first + block * COLS];
        blocks.unit = fmax(blocks.unit, fabs(unit));
        signs |= as_int(unit);
    }
    KEEP_LOOP for (INDEX block = 0; signs < 0 && block < BLOCKS; ++block)
        blocks.mask |= masks[first + block * COLS];
    return blocks;
}

// Products are usually near 2^22 units for each channel. Where they all fall below 1/4, the large weights
// have met only tiny inputs or the reverse, and those have lost digits as halves.
INLINE bool is_faint(const Extents extents, REAL points[FROM_D][FROM_H][FROM_W], float unit)
{
    REAL peak = 0;
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) peak = fmax(peak, fabs(points[d][h][w]));
    return peak < 0.25f * ROOT_CHANNELS * unit;
}

KERNEL void transform_output(const Extents extents, __global const REAL *restrict products,
                             __global const float *restrict filter_units,
                             __global const float *restrict tile_units, __global const uint *restrict masks,
                             __global const STORED *restrict input, __global const STORED *restrict weights,
                             EPILOGUE_PARAMETERS(restrict), __global STORED *restrict output,
                             __global int *non_finite, const INDEX first_tile)
{
    INDEX rest = get_global_id(0);
    const INDEX filter_in_band = peel(&rest, SIDE_BY_SIDE), col_in_sweep = peel(&rest, SWEEP);
    const INDEX band = peel(&rest, CEIL_DIV(GROUPS * FILTERS, SIDE_BY_SIDE));
    const INDEX filter = band * SIDE_BY_SIDE + filter_in_band, col = rest * SWEEP + col_in_sweep;
    INDEX group = filter;
    const INDEX row = peel(&group, FILTERS);
    const Position first = nth_tile(extents, first_tile + col);
    if (group >= GROUPS || col >= COLS || first.image >= BATCH)
        return;

    products += (group * ROWS + row) * COLS + col;
    REAL points[FROM_D][FROM_H][FROM_W], sums[TO_D][TO_H][TO_W];
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W)
        points[d][h][w] = products[((d * FROM_H + h) * FROM_W + w) * GROUPS * ROWS * COLS];
    transform(sums, points);

    bool finite = true, faint = false;
    Blocks blocks = {0, 0};
    if (SCALED) {
        const float unit = filter_units[filter];
        blocks = blocks_at(extents, tile_units, masks, group * BLOCKS * COLS + col);
        UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W) sums[d][h][w] *= unit;
        faint = unit != 0 && is_faint(extents, points, blocks.unit);
    }
    UNROLL(d, TO_D) UNROLL(h, TO_H) {
        UNROLL(w, TO_W) {
            finite &= isfinite(sums[d][h][w]);
            if (blocks.mask >> ((d * TO_H + h) * TO_W + w) & 1)
                sums[d][h][w] = NAN;
        }
        store_run(extents, output, EPILOGUE_ARGUMENTS, filter, in_tile(extents, first, d, h, 0), sums[d][h]);
    }
    if (!finite || blocks.mask)
        *non_finite = 1;
    if (!finite || faint)
        recompute_tile(extents, input, weights, EPILOGUE_ARGUMENTS, output, filter, first);
}
