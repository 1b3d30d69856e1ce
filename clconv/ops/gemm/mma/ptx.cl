// The instructions of NVIDIA's tensor cores (compute capability 8.0 and later). twins.cl has the same
// functions in plain OpenCL C, and only those use `exchange`.
//
// Terms       A warp is 32 neighbouring work-items. Lane l of it has line = l / 4 and word = l % 4.
//             A slice is 8 words of 32 bits along the terms: 8 values of TF32, or 16 of 16 bits.
// Fragments   a, 16 rows of a slice      [line][word], [line + 8][word], and the same at word + 4
//             b, 8 columns of a slice    [line][word], [line][word + 4]
//             c, 16 x 8 sums             [line][2 word], [line][2 word + 1], and the same at line + 8
// TF32        PTX leaves its bits to the chip. They are taken to be a float's, whose last 13 are ignored.
//             probe.cl tries the former; only ROUNDED of arithmetic.cl relies on the latter.
#include "common.cl"

#define EACH UNROLL
#define EXCHANGE_WORDS 1

INLINE uint shared_address(__local const void *pointer) { return (uint)(size_t)pointer; }

#define CP_ASYNC(cache, bytes)                                                                           \
    __asm__ volatile("{ .reg .pred zero; setp.eq.u32 zero, %2, 0;"                                       \
                     "cp.async." cache ".shared.global [%0], [%1], " bytes ", zero; }"                   \
                     ::"r"(shared_address(to)), "l"(from), "r"((uint)wanted))

// Start to copy 4, 8 or 16 aligned bytes, or where they are not `wanted`, to store zeros.
INLINE void copy_async(__local void *to, __global const void *from, bool wanted, int bytes)
{
    if (bytes == 16)
        CP_ASYNC("cg", "16");
    else if (bytes == 8)
        CP_ASYNC("ca", "8");
    else
        CP_ASYNC("ca", "4");
}

// Close a batch of this work-item's copies, and wait until at most `pending` batches are unfinished.
INLINE void commit_copies(void) { __asm__ volatile("cp.async.commit_group;"); }
#define AWAIT_COPIES(pending) __asm__ volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory")

// Lanes 8 i to 8 i + 7 point at the lines of matrix i, which has 8 x 8 values of 16 bits. Component i
// of the result is [line][word] of that matrix, or of its transpose.
INLINE uint4 load_matrices(__local const uint4 *line, bool transposed, __local uint *exchange)
{
    uint x, y, z, w;
    if (transposed)
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(shared_address(line)));
    else
        __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(shared_address(line)));
    return (uint4)(x, y, z, w);
}

// a b + c over one slice. The sum is truncated, not rounded, and TF32 ignores a float's last 13 bits.
#define DEFINE_MMA(name, shape, type)                                                                    \
    INLINE float4 name(uint4 a, uint2 b, float4 c, __local uint *exchange)                               \
    {                                                                                                    \
        float x = c.x, y = c.y, z = c.z, w = c.w;                                                        \
        __asm__ volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                 \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w)                                                \
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));                      \
        return (float4)(x, y, z, w);                                                                     \
    }
DEFINE_MMA(mma_f16, "m16n8k16", "f16")
DEFINE_MMA(mma_bf16, "m16n8k16", "bf16")
DEFINE_MMA(mma_tf32, "m16n8k8", "tf32")

INLINE uint read_clock(void)
{
    uint clocks;
    __asm__ volatile("mov.u32 %0, %%clock;" : "=r"(clocks)::"memory");
    return clocks;
}

// Two floats, rounded to bfloat16, in one word.
INLINE uint pack_bf16(float first, float second)
{
    uint word;
    __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
    return word;
}
