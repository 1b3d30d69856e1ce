// How a filter's guard and its transforms talk, since the host does not wait for either.
//
// The passes of a filter run only if their gate is open. They then put zeros in place of wild values, and
// note what the guard needs to bound their errors. With a null gate, they always run and do neither.
#ifndef GATE_CL
#define GATE_CL
#include "fft/group.cl"

// NaN, Inf and the usual fill values are *wild*.
#define LEAST_WILD 1e30f
#define IS_TAME(value) (fabs(value) < LEAST_WILD)

// Sizes are the bits of floats without their signs, which sort as those do, with NaN last.
typedef struct {
    uint is_open;
    uint most_gain;  // the square of the largest item of the taps' spectrum
    uint least_output, most_output;
} Gate;

#define IS_SHUT(gate) ((gate) && !(gate)->is_open)

INLINE uint size_bits(float value)
{
    return as_uint(value) & 0x7FFFFFFF;
}

// Widen a noted range to hold each work-item's. All must call this, with a barrier since `clear_range`.
INLINE void note_range(__global uint *least, __global uint *most, SHARED uint *range, uint low, uint high)
{
#if GROUP_SIZE > 1
    if (least)
        atomic_min(range, low);
    atomic_max(range + 1, high);
    SYNC();
    if (get_local_id(0) > 0)
        return;
    low = range[0];
    high = range[1];
#endif
    if (least)
        atomic_min(least, low);
    atomic_max(most, high);
}

INLINE void clear_range(SHARED uint *range)
{
    if (get_local_id(0) == 0) {
        range[0] = UINT_MAX;
        range[1] = 0;
    }
}

#endif
