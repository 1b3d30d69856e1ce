// The instructions by which four warps, a warpgroup, multiply together, or their portable twins.
//
// Maths       sums[64 x WIDTH] (+)= first[64 x slice] * second[slice x WIDTH]
// Fragments   Warp w of the four has lines 16 w to 16 w + 15 of the sums, as WIDTH / 8 fragments of
//             mma/ptx.cl. A first operand that is held in registers is such a fragment too.
// Timing      Products run on after their instruction. Until they are awaited, nothing else may touch their
//             registers, or change their operands in local memory.
// Defines     NATIVE      WIDTH, a multiple of 32 up to 256
#include "gemm/mma/primitives.cl"

// One slice of an operand in local memory. Offsets count chunks of 16 bytes from `base`, a multiple of 64.
// In a swizzled one, chunk i of each run of 8 lies at i ^ (the run's number % 8).
//
//                          a run of 8 chunks has     `stride` leads to      `leading` leads to
//     swizzled             a line's terms            the next 8 lines
//     swizzled, transposed a term's 64 lines         the next 8 terms       the next 64 lines
//     transposed           8 terms of 8 lines        the next 8 lines       the next 8 terms
typedef struct {
    __local const uint4 *base;
    uint start, leading, stride;
    bool swizzled, transposed;
} Slice;

// A tensor of five axes, the fastest first, that is copied in boxes. A box takes every `stride`-th item, and
// zeros outside the tensor. Its rows have 128 bytes, and land as swizzled lines.
typedef struct {
    __global const void *start;
    bool is_tf32;  // floats, which the copy rounds; otherwise items have 16 bits
    uint sizes[5], box[5], strides[5];
    ulong pitches[5];  // in items
} Boxed;

#if NATIVE
#include "gemm/wgmma/ptx.cl"
#else
#include "gemm/wgmma/twins.cl"
#endif
