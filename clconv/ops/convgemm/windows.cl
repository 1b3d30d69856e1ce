// The input seen as the im2col matrix: a column is an output position's window, and terms are numbered
// in the order channel, tap_d, tap_h, tap_w.
//
// Defines     B_VECTOR   columns in one load; 4 only where windows are single, neighbouring values
// Extents     TERMS      POSITIONS  outputs of one filter over the batch
//             PADDED     whether any window can leave the input
#include "tensors.cl"

typedef struct {
    Position corner;
    INDEX offset;  // of the corner, in the group's first channel
} Column;

// A column past the end stands in for the first: it is safe to read, and its results are never stored.
INLINE Column locate_b(const Extents extents, INDEX group, INDEX col, INDEX first_col)
{
    const INDEX number = first_col + col < POSITIONS ? first_col + col : 0;
    const Position corner = window_corner(extents, nth_position(extents, number));
    return (Column){corner, input_offset(extents, group * CHANNELS, corner)};
}

INLINE void load_b(REAL values[B_VECTOR], const Extents extents, __global const REAL *input, Column column,
                   INDEX term)
{
    INDEX channel = term;
    Position tap = {0};
    tap.w = peel(&channel, TAPS_W) * DILATION_W;
    tap.h = peel(&channel, TAPS_H) * DILATION_H;
    tap.d = peel(&channel, TAPS_D) * DILATION_D;
    const Position at = moved(column.corner, tap.d, tap.h, tap.w);

    UNROLL(i, B_VECTOR) values[i] = 0;
    if (exists(term, TERMS, STEP) && (!PADDED || in_input(extents, at)))
        load_aligned(values, input + (column.offset + input_offset(extents, channel, tap)), B_VECTOR);
}
