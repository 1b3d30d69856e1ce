// One output's sum, term by term. It is slow, and only mends what a faster way has spoilt.
#include "tensors.cl"

INLINE REAL plain_sum(const Extents extents, __global const STORED *input, __global const STORED *weights,
                      INDEX filter, Position corner)
{
    REAL sum = 0;
    // Nothing undoes a NaN, so a region full of them costs one term an output.
    KEEP_LOOP for (INDEX term = 0; term < CHANNELS * TAPS_D * TAPS_H * TAPS_W && !isnan(sum); ++term) {
        INDEX channel = term;
        const INDEX tap_w = peel(&channel, TAPS_W), tap_h = peel(&channel, TAPS_H);
        const INDEX tap_d = peel(&channel, TAPS_D);
        const Position at = moved(corner, tap_d * DILATION_D, tap_h * DILATION_H, tap_w * DILATION_W);
        const INDEX offset = input_offset(extents, filter / FILTERS * CHANNELS + channel, at);
        const REAL value = load_item(input + offset, in_input(extents, at));
        const INDEX tap = weight_offset(extents, filter, channel, tap_d, tap_h, tap_w);
        sum = load_item(weights + tap, true) * value + sum;
    }
    return sum;
}
