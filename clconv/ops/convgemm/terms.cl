// Which channel and tap each term of a sum stands for.
//
// Defines     CHANNELS_LAST   whether terms run in the order tap_d, tap_h, tap_w, channel, rather than
//                             with the channel first
//             PATCH_TAPS      only where each step's channels go through so many taps in turn, as in patches.cl
#ifndef TERMS_CL
#define TERMS_CL
#include "tensors.cl"

typedef struct {
    INDEX channel, d, h, w;
} Term;

INLINE Term nth_term(const Extents extents, INDEX number)
{
    Term term;
#ifdef PATCH_TAPS
    const INDEX in_step = peel(&number, STEP), tap = peel(&number, PATCH_TAPS);
    term.channel = peel(&number, CEIL_DIV(CHANNELS, STEP)) * STEP + in_step;
    number = number * PATCH_TAPS + tap;
#else
    if (CHANNELS_LAST)
        term.channel = peel(&number, CHANNELS);
#endif
    term.w = peel(&number, TAPS_W);
    term.h = peel(&number, TAPS_H);
    term.d = peel(&number, TAPS_D);
    if (!CHANNELS_LAST)
        term.channel = number;
    return term;
}

// With PATCH_TAPS, a tap's last step is filled up with channels that are not there.
INLINE bool has_channel(const Extents extents, INDEX channel)
{
#ifdef PATCH_TAPS
    return exists(channel, CHANNELS, STEP);
#else
    return true;
#endif
}

#endif
