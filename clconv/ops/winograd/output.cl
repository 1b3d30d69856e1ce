// Winograd's output transform, A' m A, for a slab of tiles, with bias and activation.
//
// Layout      products: [point][GROUPS][ROWS][COLS]. Column 0 is tile `first_tile`.
//             non_finite: set to 1 if a tile had to be recomputed
// Work-item   owns one tile of one filter
// Defines     those of tiles.cl, transform.cl and runs.cl
// Extents     ROWS, COLS
#include "runs.cl"
#include "winograd/tiles.cl"
#include "winograd/transform.cl"

KERNEL void transform_output(const Extents extents, __global const REAL *restrict products,
                             __global const REAL *restrict input, __global const REAL *restrict weights,
                             __global const REAL *restrict bias, __global REAL *restrict output,
                             __global int *non_finite, const INDEX first_tile)
{
    INDEX rest = get_global_id(0);
    const INDEX col = peel(&rest, COLS), filter = rest, row = peel(&rest, FILTERS), group = rest;
    const Position first = nth_tile(extents, first_tile + col);
    if (group >= GROUPS || first.image >= BATCH)
        return;

    products += (group * ROWS + row) * COLS + col;
    REAL points[FROM_D][FROM_H][FROM_W], sums[TO_D][TO_H][TO_W];
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W)
        points[d][h][w] = products[((d * FROM_H + h) * FROM_W + w) * GROUPS * ROWS * COLS];
    transform(sums, points);

    bool finite = true;
    UNROLL(d, TO_D) UNROLL(h, TO_H) {
        UNROLL(w, TO_W) finite &= isfinite(sums[d][h][w]);
        store_run(extents, output, bias, filter, in_tile(extents, first, d, h, 0), sums[d][h]);
    }
    if (!finite) {
        *non_finite = 1;
        recompute_tile(extents, input, weights, bias, output, filter, first);
    }
}
