// One level of the tree that adds up a gradient's parts. Its order is fixed, so results repeat bit for bit.
//
// Layout      parts: [GROUPS][PARTS][FILTERS][COLS], where terms.cl numbers the columns
//             sums: the same, with one part for every FAN_IN. With REORDERS, the weights in their own layout.
// Work-item   owns one of the sums
// Extents     PARTS, FAN_IN, COLS      WEIGHT_CHANNELS   those of CHANNELS that are no padding
#include "convgemm/terms.cl"

#define TAPS (TAPS_D * TAPS_H * TAPS_W)
#define BATCH_PARTS 8  // are added among themselves first: their loads overlap, and the chain stays short

KERNEL void add_parts(const Extents extents, __global const REAL *restrict parts,
                      __global STORED *restrict sums)
{
    const INDEX items = FILTERS * COLS;
    INDEX group = get_global_id(0);
    INDEX item = peel(&group, items);
    const INDEX first = peel(&group, CEIL_DIV(PARTS, FAN_IN)) * FAN_IN;
    if (group >= GROUPS)
        return;
    if (CHANNELS_LAST && WEIGHT_PITCH_I > 1 && item % COLS < CHANNELS * TAPS) {
        // Neighbours take the taps of one channel, since scattered reads cost less than scattered writes.
        INDEX channel = item % COLS;
        const INDEX tap = peel(&channel, TAPS);
        item += tap * CHANNELS + channel - item % COLS;
    }

    const INDEX end = min(first + FAN_IN, PARTS);
    parts += group * PARTS * items + item;
    REAL total = 0;
    KEEP_LOOP for (INDEX part = first; part < end; part += BATCH_PARTS) {
        REAL sum = 0;
        UNROLL(i, BATCH_PARTS) sum += part + i < end ? parts[(part + i) * items] : 0;
        total += sum;
    }

#if REORDERS
    INDEX filter = group * items + item;
    const INDEX col = peel(&filter, COLS);
    const Term term = nth_term(extents, col);
    if (col < CHANNELS * TAPS && term.channel < WEIGHT_CHANNELS)
        store_item(sums + weight_offset(extents, filter, term.channel, term.d, term.h, term.w), total);
#else
    store_item(sums + get_global_id(0), total);
#endif
}
