// How thin.cl numbers a sum's terms: in words of 32 bits, in the order tap_d, tap_h, tap_w, channel.
//
// Layout      A group's channels of one pixel take WORDS words. An odd number of halves ends with a zero.
//             fragments: [GROUPS][FILTER_BLOCKS][SLICES][32 lanes], the weights as operands b of mma/ptx.cl
// Defines     those of mma/arithmetic.cl
// Extents     SLICES, a multiple of RUN
#include "tensors.cl"
#include "gemm/mma/arithmetic.cl"

#define PER_WORD (4 / ITEM_BYTES)
#define WORDS CEIL_DIV(CHANNELS, PER_WORD)
#define FILTER_BLOCKS CEIL_DIV(FILTERS, 8)

#if ARITHMETIC == SPLIT_FLOATS
typedef uint4 Weights;  // the heads, and then what is crossed
#else
typedef uint2 Weights;
#endif

// Past the last term, `d` is TAPS_D or more.
typedef struct {
    INDEX word, d, h, w;
} Term;

INLINE Term nth_term(const Extents extents, INDEX number)
{
    Term term;
    term.word = peel(&number, WORDS);
    term.w = peel(&number, TAPS_W);
    term.h = peel(&number, TAPS_H);
    term.d = number;
    return term;
}

// A word of the channels that lie `pitch` apart from the `first` on. It always loads, so that loads overlap.
INLINE uint load_word(const Extents extents, __global const STORED *tensor, Source first, INDEX pitch,
                      INDEX word)
{
    const INDEX offset = (first.exists ? first.offset : 0) + word * PER_WORD * pitch;
#if ITEM_BYTES == 4
    const uint bits = as_uint(tensor[offset]);
#else
    __global const ushort *const low = (__global const ushort *)tensor + offset;
    const bool is_whole = exists(2 * word + 1, CHANNELS, 2);
    const uint bits = upsample(low[is_whole * pitch], *low) & (is_whole ? ~0u : 0xFFFF);
#endif
    return first.exists ? bits : 0;
}
