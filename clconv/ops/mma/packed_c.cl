// Result c of core.cl, into a workspace laid out as [matrix][ROWS][COLS]. COLS is a multiple of C_VECTOR.
#include "common.cl"

#define C_ITEM float

INLINE void store_sums(const Extents extents, __global float *c, __global const STORED *bias, INDEX matrix,
                       INDEX row, INDEX col, const float sums[C_VECTOR])
{
    store_aligned(c + (matrix * ROWS + row) * COLS + col, sums, C_VECTOR);
}
