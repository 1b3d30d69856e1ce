// The gradient of the weights, or of the bias, as plain sums. It suits groups of few channels and filters.
//
// Layout      grad lies as tensors.cl says of the output.      parts: see add_parts.cl
// Work-group  owns BLOCK_TAPS taps of one channel of ACROSS neighbouring filters, over one part of the
//             positions. Lanes run along the filters first, and then along the positions.
// Work-item   adds every DOWN-th position of the part. The group then adds its work-items' sums as a tree.
// Defines     ACROSS, BLOCK_TAPS      HAS_INPUT   without one, as for a bias, the input is all ones
// Extents     PARTS, PART_TERMS      PADDED   whether any window can leave the input
#include "convgemm/terms.cl"

#define DOWN (GROUP_SIZE / ACROSS)
#define TAPS (TAPS_D * TAPS_H * TAPS_W)

KERNEL void correlate(const Extents extents, __global const STORED *restrict input,
                      __global const STORED *restrict grad, __global REAL *restrict parts)
{
    __local REAL tree[BLOCK_TAPS][GROUP_SIZE];

    const uint lane = get_local_id(0), down = lane / ACROSS;
    INDEX part = get_group_id(0);
    const INDEX first_tap = peel(&part, CEIL_DIV(TAPS, BLOCK_TAPS)) * BLOCK_TAPS;
    const INDEX channel = peel(&part, CHANNELS);
    const INDEX filter = peel(&part, CEIL_DIV(GROUPS * FILTERS, ACROSS)) * ACROSS + lane % ACROSS;
    const INDEX group = filter / FILTERS;
    const INDEX end = group < GROUPS ? min((part + 1) * PART_TERMS, BATCH * OUT_D * OUT_H * OUT_W) : 0;

    Position taps[BLOCK_TAPS];
    REAL sums[BLOCK_TAPS];
    UNROLL(i, BLOCK_TAPS) {
        const Term tap = nth_term(extents, first_tap + i);  // past the last one, they start again
        // Mesa miscompiles the copy of a whole struct into this array.
        taps[i].image = 0;
        taps[i].d = tap.d * DILATION_D;
        taps[i].h = tap.h * DILATION_H;
        taps[i].w = tap.w * DILATION_W;
        sums[i] = 0;
    }
    KEEP_LOOP for (INDEX term = part * PART_TERMS + down; term < end; term += DOWN) {
        const Position at = nth_position(extents, term), corner = window_corner(extents, at);
        const REAL factor = load_item(grad + output_offset(extents, filter, at), true);
        const INDEX offset = input_offset(extents, group * CHANNELS + channel, corner);
        UNROLL(i, BLOCK_TAPS) {
            const bool inside = !PADDED | in_input(extents, moved(corner, taps[i].d, taps[i].h, taps[i].w));
            const INDEX under = offset + input_offset(extents, 0, taps[i]);
            sums[i] = factor * (HAS_INPUT ? load_item(input + under, inside) : 1) + sums[i];
        }
    }

    UNROLL(i, BLOCK_TAPS) tree[i][lane] = sums[i];
    KEEP_LOOP for (uint distance = GROUP_SIZE / 2; distance >= ACROSS; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < distance)
            UNROLL(i, BLOCK_TAPS) tree[i][lane] += tree[i][lane + distance];
    }
    const INDEX row = (group * PARTS + part) * FILTERS + filter % FILTERS;
    UNROLL(i, BLOCK_TAPS)
        if (down == 0 && group < GROUPS && exists(first_tap + i, TAPS, BLOCK_TAPS))
            parts[(row * CHANNELS + channel) * TAPS + first_tap + i] = tree[i][lane];
}
