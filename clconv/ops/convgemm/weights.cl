// Operand a of the GEMM core, read from the weights where they lie: a matrix is a group, a row is a
// filter, and terms are numbered in the order channel, tap_d, tap_h, tap_w.
//
// Extents     TERMS_ADJOIN   whether a filter's terms are neighbours in memory, as in OIHW
#include "tensors.cl"

#define A_ALONG_TERMS 1

INLINE INDEX term_offset(const Extents extents, INDEX term)
{
    if (TERMS_ADJOIN)
        return term;
    const INDEX tap_w = peel(&term, TAPS_W), tap_h = peel(&term, TAPS_H), tap_d = peel(&term, TAPS_D);
    return weight_offset(extents, 0, term, tap_d, tap_h, tap_w);
}

INLINE void load_a(REAL values[4], const Extents extents, __global const REAL *weights, INDEX group,
                   INDEX row, INDEX term)
{
    weights += (group * FILTERS + (exists(row, ROWS, TILE_ROWS) ? row : 0)) * WEIGHT_PITCH_O;
    UNROLL(i, 4) values[i] = 0;
    if (TERMS_ADJOIN & (TERMS % 4 == 0)) {
        if (exists(term, TERMS, STEP))
            load_aligned(values, weights + term, 4);
    } else {
        UNROLL(i, 4)
            if (exists(term + i, TERMS, STEP))
                values[i] = weights[term_offset(extents, term + i)];
    }
}
