// Read and write the items of a caller's tensors.
//
// Defines     STORED   their type: REAL; half, which any device can load as float and store; or ushort, for
//                      the bits of bfloat16
#ifndef ITEMS_CL
#define ITEMS_CL
#include "bfloats.cl"

#define BYTES_half 2
#define BYTES_ushort 2
#define BYTES_float 4
#define BYTES_double 8
#define ITEM_BYTES JOIN(BYTES_, STORED)
#define BITS_2 ushort
#define BITS_4 uint
#define ITEM_BITS JOIN(BITS_, ITEM_BYTES)  // for an item that is only moved
#define BFLOATS_ushort 1
#define STORES_BFLOATS JOIN(BFLOATS_, STORED)

// Move `count` (1, 2 or 4) neighbouring items in one access. They must be aligned to that many. Items that
// are not `wanted` are not read, and count as zero.
#if ITEM_BYTES == 2
#if STORES_BFLOATS
#define WIDENED(bits, i) FROM_BFLOATS(1, ((const ushort *)&(bits))[i])
#define NARROW(count, values, bits) ((bits) = TO_BFLOATS(count, values))
#define STORE_ONE(value, to) (*(to) = TO_BFLOATS(1, value))
#else
#define WIDENED(bits, i) vload_half(i, (const half *)&(bits))
#define NARROW(count, values, bits) vstorea_half##count(values, 0, (half *)&(bits))
#define STORE_ONE(value, to) vstore_half(value, 0, to)
#endif

// Both travel as raw bits. NVIDIA's own vectors of halves make an access for each, and a conversion under a
// condition keeps loads from overlapping.
INLINE void load_items(REAL *values, __global const STORED *from, int count, bool wanted)
{
    ushort4 bits = 0;
    if (wanted) {
        if (count == 4)
            bits = *(__global const ushort4 *)from;
        else if (count == 2)
            bits.lo = *(__global const ushort2 *)from;
        else
            bits.x = *(__global const ushort *)from;
    }
    UNROLL(i, 4) if (i < count)
        values[i] = WIDENED(bits, i);
}

INLINE void store_items(__global STORED *to, const REAL *values, int count)
{
    if (count == 4) {
        ushort4 bits;
        NARROW(4, vload4(0, values), bits);
        *(__global ushort4 *)to = bits;
    } else if (count == 2) {
        ushort2 bits;
        NARROW(2, vload2(0, values), bits);
        *(__global ushort2 *)to = bits;
    } else {
        STORE_ONE(*values, to);
    }
}
#else
INLINE void load_items(REAL *values, __global const REAL *from, int count, bool wanted)
{
    UNROLL(i, 4) if (i < count)
        values[i] = 0;
    if (wanted)
        load_aligned(values, from, count);
}

#define store_items store_aligned
#endif

INLINE REAL load_item(__global const STORED *from, bool wanted)
{
    REAL value;
    load_items(&value, from, 1, wanted);
    return value;
}

INLINE void store_item(__global STORED *to, REAL value)
{
    store_items(to, &value, 1);
}

#endif
