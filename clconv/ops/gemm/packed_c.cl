// Result c of tiled.cl, into a workspace laid out as [matrix][ROWS][COLS]. COLS is a multiple of 4.
#include "common.cl"

#define C_ITEM REAL

INLINE void store_c(const Extents extents, __global REAL *c, __global const STORED *bias, INDEX matrix,
                    INDEX row, INDEX col, INDEX first_col, REAL4 sums)
{
    *(__global REAL4 *)(c + (matrix * ROWS + row) * COLS + col) = sums;
}
