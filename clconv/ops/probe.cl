// Shows that a device can build and run a kernel: out[i] = 3 * i + 1, by way of local memory.
#include "common.cl"

KERNEL void probe(const Extents extents, __global REAL *out)
{
    __local REAL tripled[GROUP_SIZE];
    tripled[get_local_id(0)] = 3 * get_global_id(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    out[get_global_id(0)] = tripled[get_local_id(0)] + 1;
}
