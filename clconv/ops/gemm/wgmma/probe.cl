// As mma/probe.cl, for the instructions of a warpgroup. `words` fill one tile of WIDTH lines.
#include "gemm/wgmma/primitives.cl"
#include "gemm/mma/timed.cl"

#define TILE_CHUNKS (8 * WIDTH)
#define PRODUCTS(product)    \
    publish_registers();     \
    EACH(slice, 16) product; \
    await_products()

KERNEL void probe(const Extents extents, __global const uint4 *restrict words, __global float *restrict answers)
{
    __local uint4 shared[LOCAL_CHUNKS] __attribute__((aligned(1024)));
    __local uint exchange[EXCHANGE_WORDS];
    const uint lane = get_local_id(0);
    for (uint i = lane; i < TILE_CHUNKS; i += GROUP_SIZE)
        shared[LOCAL_CHUNKS - TILE_CHUNKS + i] = words[i];
    publish_memory();

    const Slice twos = {shared, LOCAL_CHUNKS - TILE_CHUNKS, 1, 64, true};
    const uint4 held = words[lane];
    float sums[WIDTH / 2] = {0};
    TIMED(answers[0], PRODUCTS(wgmma_f16(sums, true, twos, twos)));
    TIMED(answers[1], PRODUCTS(wgmma_held_bf16(sums, true, held, twos, exchange)));
    TIMED(answers[2], PRODUCTS(wgmma_held_tf32(sums, true, held, twos, exchange)));
    pin_sums(sums);
    float total = 0;
    UNROLL(i, WIDTH / 2) total += sums[i];
    answers[3 + lane] = total;
}
