// Floats cut into two halves for SPLIT_HALVES: value = (head + rest / REST_SCALE) * unit.
//
// A unit is the power of two that brings the largest of some values just under 2^15. Others keep float32's
// accuracy down to 2^-28 of that one, because the rests are stored as large as the heads. A row of a has
// one unit, which comes out of the sum. A column of b has one for each block of terms, which is one step.
//
// Layout      Along the terms, 16 heads alternate with their 16 rests. Columns lie in bands of 16 bytes,
//             so that the few which share a work-group while they are cut make one run in memory.
#ifndef HALVES_CL
#define HALVES_CL
#include "common.cl"

#define REST_SCALE 0x1p11f
#define SLICE_HALVES 16
#define BLOCK_CHANNELS 32
#define BAND 8

// The unit of the work-items that share `largest`, which starts as zero. It is 0 where all values are.
INLINE float shared_unit(__local int *largest, float peak)
{
    atomic_max(largest, as_int(peak));
    barrier(CLK_LOCAL_MEM_FENCE);
    return *largest == 0 ? 0 : as_float((clamp(*largest >> 23, 15, 254) - 14) << 23);
}

INLINE float scale_of(float unit) { return unit == 0 ? 1 : as_float((254 << 23) - as_int(unit)); }

// Where the head of a term lies among the halves.
INLINE INDEX head_of(INDEX term) { return term + (term & -SLICE_HALVES); }

// `gap` leads from the head to the rest.
INLINE void store_split(__global half *to, INDEX gap, float scaled)
{
    ushort head;
    vstore_half(scaled, 0, (half *)&head);
    *(__global ushort *)to = head;
    vstore_half((scaled - vload_half(0, (half *)&head)) * REST_SCALE, 0, to + gap);
}

#endif
