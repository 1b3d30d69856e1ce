// A layer's last pass: transform the lines back, and finish and store the outputs.
//
// Maths       A NaN or an Inf spreads over its pair of blocks, so such outputs are recomputed by the plain sum.
// Layout      See lines.cl. The members of a pair are the filters.
// Extents     Those of tensors.cl, where lines.cl has not the same name
//             TAPS and TAP_PITCH, each with _D, _H and _W; ALL_TAPS_W, which is more where they are folded
#include "fft/runs.cl"
#include "epilogue.cl"

INLINE VECTOR plain_sums(const Extents extents, __global const STORED *input, __global const STORED *weights,
                         INDEX filter, Corner corner, INDEX d, INDEX h, int w)
{
    VECTOR sums = 0;
    // Nothing undoes a NaN, so a region full of them costs little.
    KEEP_LOOP for (INDEX row = 0; row < CHANNELS * TAPS_D * TAPS_H && !all(isnan(sums)); ++row) {
        INDEX channel = row;
        const INDEX tap_h = peel(&channel, TAPS_H), tap_d = peel(&channel, TAPS_D);
        Line line = line_of(extents, corner, d + tap_d, h + tap_h);
        line.input += (filter / FILTERS * CHANNELS + channel) * IN_PITCH_C;
        const INDEX first = filter * WEIGHT_PITCH_O + channel * WEIGHT_PITCH_I + tap_d * TAP_PITCH_D
                          + tap_h * (TAP_PITCH_H + FOLD * TAP_PITCH_W);
        VECTOR part = 0;
        KEEP_LOOP for (int k = 0; k < min(TAPS_W, ALL_TAPS_W - tap_h * FOLD); ++k)
            part += load_item(weights + first + k * TAP_PITCH_W, true)
                  * read_lanes(extents, (__global const SOURCE *)input, line, w + k, SPACING, 0);
        sums += part;
    }
    return sums;
}

BLOCK_KERNEL void finish_layer(LAST_PARAMETERS, __global const STORED *restrict input,
                               __global const STORED *restrict weights, EPILOGUE_PARAMETERS(restrict),
                               __global STORED *restrict output)
{
    SHARED Room room;
    Restored restored;
    restore(&restored, &room, extents, blocks, twiddles + TWIDDLES_AT);
    EACH_RUN(number) {
        Run run = run_of(&restored, &room, extents, number);
        if (run.count <= 0)
            continue;
        const INDEX filter = run.place.pair % (GROUPS * FILTERS);
        if (!all(isfinite(run.values)))
            run.values = plain_sums(extents, input, weights, filter, corner_of(extents, run.place, run.part),
                                    run.place.d, run.place.h, run.w);
        const Finisher finisher = finisher_of(extents, EPILOGUE_ARGUMENTS, one_item(filter));
        const Items items = {run.output, SPACING * OUT_PITCH_W, run.count};
        store_lanes(output + items.offset, items.step, finish_lanes(extents, finisher, run.values, items),
                    items.count);
    }
}
