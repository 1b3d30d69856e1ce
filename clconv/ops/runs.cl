// Store a work-item's run of outputs along the width.
//
// Defines     RUN         outputs in a run                RUN_GAP  columns from one to the next
//             OUT_VECTOR  outputs in one aligned store; it divides RUN and OUT_W
#include "tensors.cl"

INLINE void store_run(const Extents extents, __global STORED *output, __global const STORED *bias,
                      INDEX filter, Position first, const REAL sums[RUN])
{
    if (first.d >= OUT_D || first.h >= OUT_H)
        return;
    REAL values[RUN];
    UNROLL(x, RUN) values[x] = finish(extents, sums[x], bias, filter);

    output += output_offset(extents, filter, first);
    UNROLL(vector, RUN / OUT_VECTOR) {
        const int x = vector * OUT_VECTOR;
        if (first.w + x * RUN_GAP < OUT_W)
            store_items(output + x * RUN_GAP * OUT_PITCH_W, values + x, OUT_VECTOR);
    }
}
