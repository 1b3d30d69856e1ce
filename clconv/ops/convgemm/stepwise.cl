// Round or split the weights, and lay them out for bulk copies: see gemm/mma/stepwise.cl.
//
// Work-item   owns one chunk of a step. Its neighbours go on along the same filter.
// Defines     STEP      and those of weights.cl
// Extents     ROWS, TERMS, LAID_ROWS      C_RUN, the rows that are dealt out to a lane
#define TILE_ROWS 1
#include "convgemm/weights.cl"
#include "gemm/mma/arithmetic.cl"
#include "gemm/mma/stepwise.cl"

#define CHUNK (16 / ITEM_BYTES)

KERNEL void lay_out(const Extents extents, __global const STORED *restrict weights,
                    __global uint4 *restrict laid)
{
    const INDEX steps = CEIL_DIV(TERMS, STEP);
    INDEX group = get_global_id(0);
    const INDEX chunk = peel(&group, 8), step = peel(&group, steps), line = peel(&group, LAID_ROWS);
    if (group >= GROUPS)
        return;

    const INDEX row = row_dealt_to(line, C_RUN);
    uint words[4] = {0};
    UNROLL(i, CHUNK) {
        const Source source = find_a(extents, group, row, step * STEP + chunk * CHUNK + i);
        const bool wanted = source.exists & (row < ROWS);
        const uint bits = ((__global const ITEM_BITS *)weights)[wanted ? source.offset : 0];
        words[i * ITEM_BYTES / 4] |= (wanted ? bits : 0) << i * ITEM_BYTES % 4 * 8;
    }
    const Fragment ready = prepare(vload4(0, words), true);
    UNROLL(i, PLANES)
        laid[stepwise_chunk((group * steps + step) * PLANES + i, LAID_ROWS, line, chunk)] =
            i ? ready.crossed : ready.main;
}
