// Copy one box through a tensor map: rows -1 and 1 of two planes that have 3 rows of 32 floats.
#include "gemm/wgmma/primitives.cl"

KERNEL void probe(const Extents extents, __global const float *restrict planes,
                  __global const uint4 *restrict map, __global float *restrict answers)
{
    __local uint4 shared[4 * 8 + 1] __attribute__((aligned(1024)));
    __local ulong *const signal = (__local ulong *)(shared + 4 * 8);
    const Boxed tensor = {planes, true, {32, 3, 1, 1, 2}, {32, 2, 1, 1, 2}, {1, 2, 1, 1, 1},
                          {1, 32, 96, 96, 96}};
    const int corner[5] = {0, -1, 0, 0, 0};
    const uint lane = get_local_id(0);
    if (lane == 0)
        expect_arrivals(signal, 1);
    make_map(map, shared, tensor);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0)
        copy_box(shared, map, tensor, corner, signal);
    arrive(signal);
    await_phase(signal, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL(line, 4)
        answers[32 * line + lane] = ((__local const float *)shared)[32 * line + (lane ^ 4 * line)];
}
