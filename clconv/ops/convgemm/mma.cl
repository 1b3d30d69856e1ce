// Convolution as a GEMM on tensor cores, whose copies find the im2col matrix's values in the input.
//
// Defines     SPLIT   whether the sum is cut into parts, which go to a workspace for add_parts.cl
#include "convgemm/weights.cl"
#include "convgemm/windows.cl"

#define ITEM STORED
#define ITEM_SIZE ITEM_BYTES

#if SPLIT
#include "mma/packed_c.cl"
#else
#define C_ITEM STORED

INLINE void store_sums(const Extents extents, __global STORED *output, __global const STORED *bias,
                       INDEX group, INDEX row, INDEX col, const float sums[C_VECTOR])
{
    const INDEX filter = group * FILTERS + row;
    float values[C_VECTOR];
    UNROLL(i, C_VECTOR) values[i] = finish(extents, sums[i], bias, filter + i * C_ALONG_ROWS);
    store_items(output + output_offset(extents, filter, nth_position(extents, col)), values, C_VECTOR);
}
#endif

#include "mma/core.cl"
