// Operand a of the GEMM core, read from the weights where they lie: a matrix is a group, a row is a
// filter, and terms.cl numbers the terms.
//
// Extents     TERMS_ADJOIN   whether a filter's terms are neighbours in memory, in that order
//             WEIGHT_CHANNELS   only where the terms have more channels than the weights
#include "convgemm/terms.cl"

#define A_ITEM STORED
#define A_ALONG_TERMS 1

INLINE Source find_a(const Extents extents, INDEX group, INDEX row, INDEX number)
{
    const Term term = nth_term(extents, number);
    const INDEX filter = group * FILTERS + (exists(row, ROWS, TILE_ROWS) ? row : 0);
    const INDEX offset =
        TERMS_ADJOIN ? number : weight_offset(extents, 0, term.channel, term.d, term.h, term.w);
    Source source = {filter * WEIGHT_PITCH_O + offset, exists(number, TERMS, STEP)};
#ifdef WEIGHT_CHANNELS
    source.exists &= term.channel < WEIGHT_CHANNELS;
#endif
    return source;
}

INLINE void load_a(REAL values[4], const Extents extents, __global const STORED *weights, INDEX group,
                   INDEX row, INDEX term)
{
    if (TERMS_ADJOIN & (TERMS % 4 == 0)) {
        const Source quad = find_a(extents, group, row, term);
        load_items(values, weights + quad.offset, 4, quad.exists);
    } else {
        UNROLL(i, 4) {
            const Source one = find_a(extents, group, row, term + i);
            values[i] = load_item(weights + one.offset, one.exists);
        }
    }
}
