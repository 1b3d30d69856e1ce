// Result c of the GEMM core, stored in the output with bias and activation: a matrix is a group, a row
// is a filter and a column is a position.
//
// Extents     POSITIONS     outputs of one filter over the batch
//             QUADS_ADJOIN  whether every four positions are aligned neighbours in memory
#include "tensors.cl"

#define C_ITEM STORED

INLINE void store_c(const Extents extents, __global STORED *output, __global const STORED *bias, INDEX group,
                    INDEX row, INDEX col, INDEX first_col, REAL4 sums)
{
    const INDEX filter = group * FILTERS + row, first = first_col + col;
    REAL values[4];
    vstore4(sums, 0, values);
    UNROLL(i, 4) values[i] = finish(extents, values[i], bias, filter);

    output += filter * OUT_PITCH_C;
    if (QUADS_ADJOIN) {
        if (first < POSITIONS)
            store_items(output + output_offset(extents, 0, nth_position(extents, first)), values, 4);
    } else {
        UNROLL(i, 4)
            if (first + i < POSITIONS)
                store_item(output + output_offset(extents, 0, nth_position(extents, first + i)), values[i]);
    }
}
