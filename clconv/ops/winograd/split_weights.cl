// Winograd's weight transform for the tensor cores: as weights.cl, but scaled and cut into halves.
//
// Layout      transformed: a matrix of stepwise.cl for each point and group, with 2 * PADDED halves in a row.
//             They are zero from CHANNELS on.
//             units: [GROUPS * FILTERS]
// Work-group  owns one filter, which it reads twice: for its scale, and to transform it
// Work-item   owns its kernel for every GROUP_SIZE-th channel
// Defines     those of transform.cl
// Extents     PADDED
#include "tensors.cl"
#include "gemm/mma/halves.cl"
#include "gemm/mma/stepwise.cl"
#include "winograd/transform.cl"

INLINE void load_taps(float taps[FROM_D][FROM_H][FROM_W], const Extents extents,
                      __global const STORED *weights, INDEX channel)
{
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W)
        taps[d][h][w] = load_item(weights + weight_offset(extents, 0, channel, d, h, w), channel < CHANNELS);
}

KERNEL void transform_weights(const Extents extents, __global const STORED *restrict weights,
                              __global half *restrict transformed, __global float *restrict units)
{
    __local int largest;
    const INDEX filter = get_group_id(0);
    if (get_local_id(0) == 0)
        largest = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    weights += filter * WEIGHT_PITCH_O;
    float taps[FROM_D][FROM_H][FROM_W], points[TO_D][TO_H][TO_W], peak = 0;
    for (INDEX channel = get_local_id(0); channel < CHANNELS; channel += GROUP_SIZE) {
        load_taps(taps, extents, weights, channel);
        UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) peak = fmax(peak, fabs(taps[d][h][w]));
    }
    const float unit = shared_unit(&largest, peak), scale = scale_of(unit);
    if (get_local_id(0) == 0)
        units[filter] = unit;

    KEEP_LOOP for (INDEX channel = get_local_id(0); channel < PADDED; channel += GROUP_SIZE) {
        load_taps(taps, extents, weights, channel);
        UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) taps[d][h][w] *= scale;
        transform(points, taps);

        INDEX group = filter, step = channel;
        const INDEX row = peel(&group, FILTERS), term = head_of(peel(&step, BLOCK_CHANNELS));
        const INDEX steps = CEIL_DIV(PADDED, BLOCK_CHANNELS), plane = group * steps + step;
        const INDEX head = stepwise_chunk(plane, FILTERS, row, term / 8);
        const INDEX rest = stepwise_chunk(plane, FILTERS, row, (term + SLICE_HALVES) / 8);
        UNROLL(d, TO_D) UNROLL(h, TO_H) UNROLL(w, TO_W) {
            const INDEX point = (d * TO_H + h) * TO_W + w;
            __global half *const to =
                transformed + 8 * (point * GROUPS * steps * FILTERS * 8 + head) + term % 8;
            store_split(to, 8 * (rest - head), points[d][h][w]);
        }
    }
}
