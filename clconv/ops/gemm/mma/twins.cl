// ptx.cl for any device, so that the kernels built on it can be tested without tensor cores. It is slow.
// Lanes trade their values through `exchange`, so the whole work-group must make each call together.
#include "common.cl"

// Unrolled barriers would take a CPU's compiler minutes.
#define EACH(i, count) KEEP_LOOP for (int i = 0; i < (count); ++i)
#define LANE_WORDS 6
#define EXCHANGE_WORDS (LANE_WORDS * GROUP_SIZE)

INLINE void copy_async(__local void *to, __global const void *from, bool wanted, int bytes)
{
    for (int i = 0; i < bytes / 4; ++i)
        ((__local uint *)to)[i] = wanted ? ((__global const uint *)from)[i] : 0;
}

INLINE void commit_copies(void) {}
#define AWAIT_COPIES(pending)

// Show this lane's words to its warp, and return where the warp's lie.
INLINE __local const uint *publish(uint4 first, uint2 last, __local uint *exchange)
{
    const uint lane = get_local_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(first, 0, exchange + lane * LANE_WORDS);
    vstore2(last, 2, exchange + lane * LANE_WORDS);
    barrier(CLK_LOCAL_MEM_FENCE);
    return exchange + lane / 32 * 32 * LANE_WORDS;
}

INLINE uint4 load_matrices(__local const uint4 *own_line, bool transposed, __local uint *exchange)
{
    __local const uint *lines = publish(*own_line, 0, exchange);
    const uint line = get_local_id(0) % 32 / 4, word = get_local_id(0) % 4;
    uint words[4];
    for (int i = 0; i < 4; ++i, lines += 8 * LANE_WORDS) {
        __local const uint *column = lines + 2 * word * LANE_WORDS + line / 2;
        const uint shift = line % 2 * 16;
        words[i] = transposed ? (column[0] >> shift & 0xFFFF) | column[LANE_WORDS] >> shift << 16
                              : lines[line * LANE_WORDS + word];
    }
    return vload4(0, words);
}

typedef enum { F16, BF16, TF32 } Format;

INLINE float2 values_in(uint word, Format format)
{
    if (format == F16)
        return vload_half2(0, (const half *)&word);
    return as_float2(format == BF16 ? (uint2)(word << 16, word & 0xFFFF0000) : (uint2)(word & ~0x1FFF, 0));
}

INLINE float4 mma(Format format, uint4 a, uint2 b, float4 c, __local uint *exchange)
{
    __local const uint *warp = publish(a, b, exchange);
    const uint line = get_local_id(0) % 32 / 4, first_col = get_local_id(0) % 4 * 2;
    float4 sums = 0;
    for (int word = 0; word < 8; ++word) {
        __local const uint *row = warp + (line * 4 + word % 4) * LANE_WORDS + word / 4 * 2;
        __local const uint *col = warp + (first_col * 4 + word % 4) * LANE_WORDS + 4 + word / 4;
        const float4 rows = (float4)(values_in(row[0], format), values_in(row[1], format));
        const float4 cols = (float4)(values_in(col[0], format), values_in(col[4 * LANE_WORDS], format));
        sums += rows.xxzz * cols.xzxz + rows.yyww * cols.ywyw;
    }
    return c + sums;
}

#define mma_f16(a, b, c, exchange) mma(F16, a, b, c, exchange)
#define mma_bf16(a, b, c, exchange) mma(BF16, a, b, c, exchange)
#define mma_tf32(a, b, c, exchange) mma(TF32, a, b, c, exchange)

INLINE uint read_clock(void) { return 0; }

INLINE uint bf16_of(float value)
{
    const uint bits = as_uint(value);
    return isnan(value) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

INLINE uint pack_bf16(float first, float second) { return bf16_of(first) | bf16_of(second) << 16; }
