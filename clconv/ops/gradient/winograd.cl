// The last transform of the weights' gradient by Winograd, G' m G.
//
// Layout      sums: [point][GROUPS * FILTERS][CHANNELS]      grad lies as tensors.cl says of the output
//             non_finite: set to 1 if a weight had to be recomputed
// Work-item   owns one filter's kernel for one channel
// Defines     RESULT, the output's type: REAL if it IS_PARTIAL, and otherwise STORED
//             CHAIN, the terms that are added in a row      and those of transform.cl
#include "tensors.cl"
#include "winograd/transform.cl"

// The transforms mix the taps, so a NaN or Inf reaches weights whose sums never hold it. Those get the plain
// sum, in three levels of chains.
INLINE REAL plain_sum(const Extents extents, __global const STORED *input, __global const STORED *grad,
                      INDEX filter, INDEX channel, Position tap)
{
    const INDEX positions = BATCH * OUT_D * OUT_H * OUT_W;
    REAL total = 0, middle = 0, sum = 0;
    // Nothing undoes a NaN, so data that is full of them costs a few terms a weight.
    KEEP_LOOP for (INDEX number = 0; number < positions && !isnan(total + middle + sum); ++number) {
        const Position at = nth_position(extents, number);
        const Position under = moved(window_corner(extents, at), tap.d, tap.h, tap.w);
        const INDEX offset = input_offset(extents, filter / FILTERS * CHANNELS + channel, under);
        const REAL value = load_item(input + offset, in_input(extents, under));
        sum = load_item(grad + output_offset(extents, filter, at), true) * value + sum;
        if (number % CHAIN == 0)
            middle += sum, sum = 0;
        if (number % (CHAIN * CHAIN) == 0)
            total += middle, middle = 0;
    }
    return total + (middle + sum);
}

INLINE void store_weight(__global RESULT *to, REAL sum)
{
#if IS_PARTIAL
    *to = sum;
#else
    store_item(to, sum);
#endif
}

KERNEL void transform_sums(const Extents extents, __global const REAL *restrict sums,
                           __global const STORED *restrict input, __global const STORED *restrict grad,
                           __global RESULT *restrict output, __global int *non_finite)
{
    INDEX filter = get_global_id(0);
    const INDEX channel = peel(&filter, CHANNELS);
    if (filter >= GROUPS * FILTERS)
        return;

    REAL points[FROM_D][FROM_H][FROM_W], taps[TO_D][TO_H][TO_W];
    sums += filter * CHANNELS + channel;
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W)
        points[d][h][w] = sums[(size_t)((d * FROM_H + h) * FROM_W + w) * GROUPS * FILTERS * CHANNELS];
    transform(taps, points);

    bool finite = true;
    UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W) {
        finite &= isfinite(taps[d][h][w]);
        store_weight(output + weight_offset(extents, filter, channel, d, h, w), taps[d][h][w]);
    }
    if (finite)
        return;
    *non_finite = 1;
    KEEP_LOOP for (int i = 0; i < TO_D * TO_H * TO_W; ++i) {
        const INDEX d = i / (TO_H * TO_W), h = i / TO_W % TO_H, w = i % TO_W;
        const Position tap = {0, d * DILATION_D, h * DILATION_H, w * DILATION_W};
        store_weight(output + weight_offset(extents, filter, channel, d, h, w),
                     plain_sum(extents, input, grad, filter, channel, tap));
    }
}
