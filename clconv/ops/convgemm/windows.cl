// The input seen as the im2col matrix: a column is an output position's window, and terms.cl numbers
// the terms.
//
// Defines     B_VECTOR   columns in one load; 4 only where windows are single, neighbouring values
// Extents     TERMS      POSITIONS  outputs of one filter over the batch
//             PADDED     whether any window can leave the input
#include "convgemm/terms.cl"

#define B_ITEM STORED

typedef struct {
    Position corner;
    INDEX offset;  // of the corner, in the group's first channel
    uint outside;  // where MASKED: the tap_bits of the rows and columns that lie in the padding
} Column;

// A kernel of ordinary size has a bit for each of its layers, rows and columns, so that one test tells
// whether a tap lies in the padding.
#define MASKED (TAPS_D + TAPS_H + TAPS_W <= 32)

INLINE uint tap_bits(const Extents extents, uint layers, uint rows, uint cols)
{
    return (layers << TAPS_H | rows) << TAPS_W | cols;
}

INLINE uint taps_outside(INDEX first, INDEX taps, INDEX dilation, INDEX size)
{
    uint bits = 0;
    for (int tap = 0; tap < taps; ++tap)
        bits |= (uint)!within(first + tap * dilation, size) << tap;
    return bits;
}

// A column past the end stands in for the first: it is safe to read, and its results are never stored.
INLINE Column locate_b(const Extents extents, INDEX group, INDEX col, INDEX first_col)
{
    const INDEX number = first_col + col < POSITIONS ? first_col + col : 0;
    const Position corner = window_corner(extents, nth_position(extents, number));
    Column column = {corner, input_offset(extents, group * CHANNELS, corner)};
    if (PADDED & MASKED)
        column.outside = tap_bits(extents, taps_outside(corner.d, TAPS_D, DILATION_D, IN_D),
                                  taps_outside(corner.h, TAPS_H, DILATION_H, IN_H),
                                  taps_outside(corner.w, TAPS_W, DILATION_W, IN_W));
    return column;
}

INLINE Source find_b(const Extents extents, Column column, INDEX number)
{
    const Term term = nth_term(extents, number);
    const Position tap = {0, term.d * DILATION_D, term.h * DILATION_H, term.w * DILATION_W};
    const uint bits = tap_bits(extents, 1u << term.d, 1u << term.h, 1u << term.w);
    const bool inside = MASKED ? !(column.outside & bits)
                               : !PADDED | in_input(extents, moved(column.corner, tap.d, tap.h, tap.w));
    const INDEX offset = column.offset + input_offset(extents, term.channel, tap);
    return (Source){offset, exists(number, TERMS, STEP) & has_channel(extents, term.channel) & inside};
}

INLINE void load_b(REAL values[B_VECTOR], const Extents extents, __global const STORED *input, Column column,
                   INDEX term)
{
    const Source source = find_b(extents, column, term);
    load_items(values, input + source.offset, B_VECTOR, source.exists);
}
