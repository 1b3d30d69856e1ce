// Result c of the GEMM core, stored in the output with bias and activation: a matrix is a group, a row
// is a filter and a column is a position.
//
// Extents     POSITIONS     outputs of one filter over the batch
//             QUADS_ADJOIN  whether every four positions are aligned neighbours in memory
#include "tensors.cl"

INLINE void store_c(const Extents extents, __global REAL *output, __global const REAL *bias, INDEX group,
                    INDEX row, INDEX col, INDEX first_col, REAL4 sums)
{
    const INDEX filter = group * FILTERS + row, first = first_col + col;
    REAL values[4];
    vstore4(sums, 0, values);
    UNROLL(i, 4) values[i] = finish(extents, values[i], bias, filter);

    output += filter * OUT_PITCH_C;
    if (QUADS_ADJOIN) {
        if (first < POSITIONS)
            store_aligned(output + output_offset(extents, 0, nth_position(extents, first)), values, 4);
    } else {
        UNROLL(i, 4)
            if (first + i < POSITIONS)
                output[output_offset(extents, 0, nth_position(extents, first + i))] = values[i];
    }
}
