// Add up the parts of a split sum, always in the same order, so that results repeat bit for bit.
//
// Layout      parts: [GROUPS][PARTS][FILTERS][COLS], with COLS the positions rounded up to 4
// Work-item   owns four positions of one filter. Neighbours cover a BAND of those, and then the next filter.
// Extents     PARTS, COLS, BAND, and those of output.cl
#include "convgemm/output.cl"

KERNEL void add_parts(const Extents extents, __global const REAL4 *restrict parts,
                      RESULT_PARAMETERS(restrict))
{
    INDEX rest = get_global_id(0);
    const INDEX quad_in_band = peel(&rest, BAND), row = peel(&rest, FILTERS);
    const INDEX quad = peel(&rest, CEIL_DIV(COLS / 4, BAND)) * BAND + quad_in_band, group = rest;
    if (group >= GROUPS || !exists(quad, COLS / 4, BAND))
        return;

    REAL4 total = 0;
    KEEP_ORDER for (INDEX part = 0; part < PARTS; ++part)
        total += parts[((group * PARTS + part) * FILTERS + row) * (COLS / 4) + quad];
    REAL sums[4];
    vstore4(total, 0, sums);
    store_c(extents, RESULT_ARGUMENTS, group, row, quad * 4, 0, sums);
}
