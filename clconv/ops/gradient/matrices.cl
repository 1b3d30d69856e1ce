// The weights' gradient as a GEMM: a matrix is a group, a row is a filter, and terms.cl numbers the columns.
//
// Maths       c[filter, (channel, tap)] = sum over position of grad[filter, position] * input[channel, where
//             the tap falls in that position's window]
// Layout      grad lies as tensors.cl says of the output. c goes to the parts of add_parts.cl.
// Extents     IMAGE_TERMS    an image's positions, and the zeros that grad has after them if it was packed
//             PADDED         whether any window can leave the input
//             PLANE_IN_LINE  whether an image's positions in grad are all OUT_PITCH_W apart
#include "convgemm/terms.cl"
#include "gemm/packed_c.cl"

#define ITEM STORED
#define ITEM_SIZE ITEM_BYTES

typedef struct {
    Position tap;
    INDEX offset;  // of the tap, from the corner of a window in the first channel
} Column;

// One of the zeros after an image's positions has a `d` past the end.
INLINE Position position_of(const Extents extents, INDEX term)
{
    Position at;
    at.image = term;
    at.d = peel(&at.image, IMAGE_TERMS);
    at.w = peel(&at.d, OUT_W);
    at.h = peel(&at.d, OUT_H);
    return at;
}

INLINE Source find_a(const Extents extents, INDEX group, INDEX row, INDEX term)
{
    const INDEX filter = group * FILTERS + (exists(row, ROWS, TILE_ROWS) ? row : 0);
    Position at = position_of(extents, term);
    if (PLANE_IN_LINE)
        at = (Position){at.image, 0, 0, term - at.image * IMAGE_TERMS};
    return (Source){output_offset(extents, filter, at), exists(term, TERMS, STEP)};
}

// A column past the end stands in for the first: it is safe to read, and its results are never used.
INLINE Column locate_b(const Extents extents, INDEX group, INDEX col, INDEX first_col)
{
    const Term term = nth_term(extents, col < CHANNELS * TAPS_D * TAPS_H * TAPS_W ? col : 0);
    const Position tap = {0, term.d * DILATION_D, term.h * DILATION_H, term.w * DILATION_W};
    return (Column){tap, input_offset(extents, group * CHANNELS + term.channel, tap)};
}

INLINE Source find_b(const Extents extents, Column column, INDEX term)
{
    const Position at = position_of(extents, term), corner = window_corner(extents, at);
    const bool is_position = (IMAGE_TERMS == OUT_D * OUT_H * OUT_W) | (at.d < OUT_D);
    const bool inside = !PADDED | in_input(extents, moved(corner, column.tap.d, column.tap.h, column.tap.w));
    const INDEX offset = column.offset + input_offset(extents, 0, corner);
    return (Source){offset, exists(term, TERMS, STEP) & is_position & inside};
}
