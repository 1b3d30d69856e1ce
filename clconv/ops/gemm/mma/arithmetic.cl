// Five ways to multiply on tensor cores, which take 11 bits of each value and truncate their sums.
//
//   HALVES        float16 operands as they are
//   BFLOATS       bfloat16 operands as they are
//   ROUNDED       float operands, rounded to TF32
//   SPLIT_FLOATS  float operands, each cut here into TF32 and a rest. The two products with a rest are
//                 2^-11 of the whole, so one mma in bfloat16 serves for both. It needs no scales.
//   SPLIT_HALVES  operands that halves.cl has cut beforehand; slices alternate between heads and rests.
//                 It is faster and more accurate, but has float16's range.
//
// The split forms reach float32's accuracy: they sum only RUN slices on the tensor cores, and add that
// to the totals with rounding. See Ootomo and Yokota, "Recovering single precision accuracy from Tensor Cores
// while surpassing the FP32 theoretical peak performance" (2022).
//
// Defines     ARITHMETIC, RUN
#include "gemm/mma/halves.cl"
#include "gemm/mma/primitives.cl"

#define HALVES 0
#define ROUNDED 1
#define SPLIT_FLOATS 2
#define SPLIT_HALVES 3
#define BFLOATS 4

#define PLANES (ARITHMETIC == SPLIT_FLOATS ? 2 : 1)  // of a prepared operand

// On average this factor adds half of TF32's last place, so that truncation rounds. It keeps Inf and NaN.
#define ROUNDING (1 + 0x1.7p-12f)
// Keeps the rests of values down to 1e-37 within bfloat16's reach, and costs no instruction.
#define LIFT 0x1p8f

// A fragment, ready to multiply. One of b uses only x and y.
typedef struct {
    uint4 main, crossed;
} Fragment;

INLINE Fragment prepare(uint4 words, bool is_a)
{
    const float4 values = as_float4(words);
    if (ARITHMETIC == ROUNDED)
        return (Fragment){as_uint4(values * ROUNDING)};
    if (ARITHMETIC == SPLIT_FLOATS) {
        // Veltkamp's splitting, of values * LIFT. Past 1e32 it overflows, and the sums are not finite.
        const float4 heads = fma(values, -0x1p13f * LIFT, values * ((0x1p13f + 1) * LIFT));
        const float4 rests = fma(values, LIFT, -heads);
        const float4 first = is_a ? heads : rests, second = is_a ? rests : heads;
        const uint4 crossed = (uint4)(pack_bf16(first.x, second.x), pack_bf16(first.y, second.y),
                                      pack_bf16(first.z, second.z), pack_bf16(first.w, second.w));
        return (Fragment){as_uint4(heads), crossed};
    }
    return (Fragment){words};
}

// `units` are those of the two columns, for SPLIT_HALVES.
INLINE float4 add_run(float4 totals, const Fragment a[RUN], const Fragment b[RUN], float2 units,
                      __local uint *exchange)
{
#if ARITHMETIC == HALVES
    EACH(i, RUN) totals = mma_f16(a[i].main, b[i].main.xy, totals, exchange);
    return totals;
#elif ARITHMETIC == BFLOATS
    EACH(i, RUN) totals = mma_bf16(a[i].main, b[i].main.xy, totals, exchange);
    return totals;
#elif ARITHMETIC == ROUNDED
    EACH(i, RUN) totals = mma_tf32(a[i].main, b[i].main.xy, totals, exchange);
    return totals;
#elif ARITHMETIC == SPLIT_FLOATS
    float4 sums = 0;
    EACH(i, RUN) sums = mma_bf16(a[i].crossed, b[i].crossed.xy, sums, exchange);
    EACH(i, RUN) sums = mma_tf32(a[i].main, b[i].main.xy, sums, exchange);
    return sums * (1 / (LIFT * LIFT)) + totals;
#else
    float4 crossed = 0, sums = 0;
    EACH(i, RUN) crossed = mma_f16(a[i].main, b[i ^ 1].main.xy, crossed, exchange);
    EACH(i, RUN / 2) sums = mma_f16(a[2 * i].main, b[2 * i].main.xy, sums, exchange);
    return (crossed * (1 / REST_SCALE) + sums) * units.xyxy + totals;
#endif
}
