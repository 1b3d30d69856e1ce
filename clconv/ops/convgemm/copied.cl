// Convolution as a GEMM for the tensor cores, whose copies find the im2col matrix's values in the input.
//
// Defines     SPLIT   whether the sum is cut into parts, which go to a workspace for add_parts.cl
// Extents     OUTPUT_IN_LINE   whether all positions of the output are OUT_PITCH_W apart
#include "convgemm/weights.cl"
#include "convgemm/windows.cl"

#define ITEM STORED
#define ITEM_SIZE ITEM_BYTES

#if SPLIT
#include "gemm/packed_c.cl"
#else
#include "convgemm/finished.cl"

INLINE void store_c(const Extents extents, RESULT_PARAMETERS(), INDEX group, INDEX row, INDEX col,
                    INDEX first_col, const float sums[C_VECTOR])
{
    const Position at = OUTPUT_IN_LINE ? (Position){0, 0, 0, col} : nth_position(extents, col);
    store_neighbours(extents, RESULT_ARGUMENTS, group * FILTERS + row, at, sums);
}
#endif
