// A plain copy, to measure the memory's bandwidth. A work-item moves 16 bytes.
#include "common.cl"

KERNEL void copy(const Extents extents, __global const uint4 *restrict source,
                 __global uint4 *restrict target)
{
    target[get_global_id(0)] = source[get_global_id(0)];
}
