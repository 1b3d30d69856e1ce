// Round or split the weights for thin.cl, and lay them out as its lanes hold them.
//
// Work-item   owns one lane's part of a fragment: two words of one filter
#include "convgemm/thin_words.cl"

KERNEL void pack_weights(const Extents extents, __global const STORED *restrict weights,
                         __global Weights *restrict fragments)
{
    INDEX group = get_global_id(0);
    const INDEX lane = peel(&group, 32), slice = peel(&group, SLICES);
    const INDEX filter = peel(&group, FILTER_BLOCKS) * 8 + lane / 4;
    if (group >= GROUPS)
        return;

    uint words[2];
    UNROLL(i, 2) {
        const Term term = nth_term(extents, 8 * slice + 4 * i + lane % 4);
        const Source first = {weight_offset(extents, group * FILTERS + filter, 0, term.d, term.h, term.w),
                              filter < FILTERS && term.d < TAPS_D};
        words[i] = load_word(extents, weights, first, WEIGHT_PITCH_I, term.word);
    }
    const Fragment ready = prepare((uint4)(words[0], words[1], 0, 0), false);
#if ARITHMETIC == SPLIT_FLOATS
    fragments[get_global_id(0)] = (uint4)(ready.main.xy, ready.crossed.xy);
#else
    fragments[get_global_id(0)] = ready.main.xy;
#endif
}
