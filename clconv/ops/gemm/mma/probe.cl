// Shows that a device takes every primitive and gives a kernel LOCAL_CHUNKS of local memory, and times its
// products. The group copies twos to the end of that memory, and multiplies them in each of three formats.
#include "gemm/mma/primitives.cl"
#include "gemm/mma/timed.cl"

#define CHAINS 8  // enough to hide a product's latency
#define PRODUCTS(mma, b) EACH(i, 2 * CHAINS) sums[i % CHAINS] = mma(a, b, sums[i % CHAINS], exchange)

KERNEL void probe(const Extents extents, __global const uint4 *restrict words, __global float *restrict answers)
{
    __local uint4 shared[LOCAL_CHUNKS];
    __local uint exchange[EXCHANGE_WORDS];
    const uint lane = get_local_id(0);
    __local uint4 *const line = shared + LOCAL_CHUNKS - 1 - lane;
    copy_async(line, words + lane, true, 16);
    commit_copies();
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint4 a = load_matrices(line, false, exchange);
    const uint2 b = pack_bf16(2, 2);
    float4 sums[CHAINS] = {0};
    TIMED(answers[0], PRODUCTS(mma_f16, b));
    TIMED(answers[1], PRODUCTS(mma_bf16, b));
    TIMED(answers[2], PRODUCTS(mma_tf32, b));
    float total = 0;
    UNROLL(chain, CHAINS) total += dot(sums[chain], (float4)1);
    answers[3 + lane] = total;
}
