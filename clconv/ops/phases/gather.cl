// Collect the taps of some phases of a transposed convolution, flipped, as an ordinary layer's weights.
//
// Layout      weights: axis I has all the channels, and axis O the filters of a group
//             gathered: [GROUPS][phase d, h, w][FILTERS][CHANNELS][PHASE_TAPS d, h, w], or with
//             CHANNELS_LAST the last two the other way round
// Work-item   moves one weight. Neighbours cover the phases of one kernel, which lie together in the source.
//             With CHANNELS_LAST it moves all the taps of a channel.
// Defines     CHANNELS_LAST
// Extents     for each of _D, _H and _W:  PHASES from FIRST_PHASE on, each of PHASE_TAPS, PERIOD apart
#include "tensors.cl"

#define KERNEL_TAPS (PHASE_TAPS_D * PHASE_TAPS_H * PHASE_TAPS_W)
#define OWN_TAPS (CHANNELS_LAST ? KERNEL_TAPS : 1)
#define PHASES (PHASES_D * PHASES_H * PHASES_W)

KERNEL void gather(const Extents extents, __global const STORED *restrict weights,
                   __global STORED *restrict gathered)
{
    INDEX group = get_global_id(0);
    const INDEX first_tap = peel(&group, KERNEL_TAPS / OWN_TAPS), phase = peel(&group, PHASES);
    const INDEX channel = peel(&group, CHANNELS), filter = peel(&group, FILTERS);
    if (group >= GROUPS)
        return;

    gathered += ((group * PHASES + phase) * FILTERS + filter) * CHANNELS * KERNEL_TAPS;
    for (INDEX tap = first_tap; tap < first_tap + OWN_TAPS; ++tap) {
        INDEX flipped = KERNEL_TAPS - 1 - tap, rest = phase;
        const INDEX w = FIRST_PHASE_W + peel(&rest, PHASES_W) + peel(&flipped, PHASE_TAPS_W) * PERIOD_W;
        const INDEX h = FIRST_PHASE_H + peel(&rest, PHASES_H) + peel(&flipped, PHASE_TAPS_H) * PERIOD_H;
        const INDEX d = FIRST_PHASE_D + rest + flipped * PERIOD_D;
        store_item(gathered + (CHANNELS_LAST ? tap * CHANNELS + channel : channel * KERNEL_TAPS + tap),
                   load_item(weights + weight_offset(extents, filter, group * CHANNELS + channel, d, h, w), true));
    }
}
