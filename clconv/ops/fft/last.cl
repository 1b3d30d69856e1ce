// A filter's last pass: transform the lines back, and store the sums in the taps' type.
//
// Defines     IN_ONE_PASS   whether the taps lie along the lines alone. `blocks` is then their spectrum, and
//                           this is the only pass.
#include "fft/runs.cl"

typedef VECTOR_OF(uint, LANES) Sizes;
__constant int lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

BLOCK_KERNEL void last_pass(LAST_PARAMETERS, __global const SOURCE *restrict input,
                            __global const TAP *restrict taps, __global TAP *restrict sums)
{
    SHARED Room room;
    Restored restored;
    if (IS_SHUT(gate))
        return;
    clear_range(room.range);
#if IN_ONE_PASS
    const float gain
        = filter_lines(&restored, &room, extents, input, taps[OUTSIDE_AT], blocks, twiddles + TWIDDLES_AT);
    if (get_group_id(0) == 0)
        atomic_max(&gate->most_gain, size_bits(gain));
#else
    restore(&restored, &room, extents, blocks, twiddles + TWIDDLES_AT);
#endif

    Sizes least = UINT_MAX, most = 0;
    EACH_RUN(number) {
        const Run run = run_of(&restored, &room, extents, number);
        if (run.count <= 0)
            continue;
        put_cells(sums, run, OUT_PITCH_W, run.values);
        const Sizes sizes = AS(uint, LANES)(CONVERT(float, LANES)(run.values)) & 0x7FFFFFFF;
        least = load_vector(0, lane_numbers) < run.count ? min(least, sizes) : least;
        most = max(most, sizes);
    }
    uint lows[LANES], highs[LANES], low = UINT_MAX, high = 0;
    store_vector(least, 0, lows);
    store_vector(most, 0, highs);
    UNROLL(i, LANES) {
        low = min(low, lows[i]);
        high = max(high, highs[i]);
    }
    note_range(&gate->least_output, &gate->most_output, room.range, low, high);
}
