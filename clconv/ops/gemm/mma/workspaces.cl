// The operands of a batched GEMM on tensor cores from workspace to workspace, in the halves of halves.cl.
//
// Layout      a: as in stepwise.cl    b: [matrix][step][COLS / BAND][STEP][BAND]    c: [matrix][ROWS][COLS]
//             units: [matrix % GROUPS][step][COLS]        TERMS and COLS are multiples of BAND.
// Extents     GROUPS
#include "gemm/mma/halves.cl"
#include "gemm/mma/stepwise.cl"

#define ITEM half
#define ITEM_SIZE 2
#define LAID_ROWS ROWS

typedef INDEX Column;  // the offset of the column's first term

INLINE Source find_a(const Extents extents, INDEX matrix, INDEX row, INDEX term)
{
    INDEX step = term;
    const INDEX chunk = peel(&step, STEP) / 8, plane = matrix * CEIL_DIV(TERMS, STEP) + step;
    return (Source){8 * stepwise_chunk(plane, ROWS, exists(row, ROWS, TILE_ROWS) ? row : 0, chunk),
                    exists(term, TERMS, STEP)};
}

INLINE Column locate_b(const Extents extents, INDEX matrix, INDEX col, INDEX first_col)
{
    return (matrix * CEIL_DIV(TERMS, STEP) * COLS + (exists(col, COLS, TILE_COLS) ? col : 0)) * STEP;
}

INLINE Source find_b(const Extents extents, Column column, INDEX term)
{
    INDEX step = term;
    const INDEX in_step = peel(&step, STEP);
    return (Source){column + step * COLS * STEP + in_step * BAND, exists(term, TERMS, STEP)};
}

INLINE INDEX find_units(const Extents extents, INDEX matrix, INDEX col, INDEX term)
{
    const INDEX block = matrix % GROUPS * CEIL_DIV(TERMS, STEP) + (UNSIGNED)term / STEP;
    return block * COLS + (exists(col, COLS, TILE_COLS) ? col : 0);
}

#include "gemm/packed_c.cl"
