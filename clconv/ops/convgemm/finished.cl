// Finish and store C_VECTOR aligned neighbours of result.cl: filters if C_ALONG_ROWS, or else positions.
#include "convgemm/result.cl"

INLINE void store_neighbours(const Extents extents, RESULT_PARAMETERS(), INDEX filter, Position at,
                             const float sums[C_VECTOR])
{
    const INDEX offset = output_offset(extents, filter, at);
    float values[C_VECTOR];
    UNROLL(i, CEIL_DIV(C_VECTOR, 4))
        load_addends(values + 4 * i, extents, EPILOGUE_ARGUMENTS, offset, 4 * i, C_VECTOR < 4 ? C_VECTOR : 4);
    UNROLL(i, C_VECTOR) {
        const Items own = one_item(filter + i * C_ALONG_ROWS);
        values[i] = finish(extents, finisher_of(extents, EPILOGUE_ARGUMENTS, own), sums[i], values[i]);
    }
#if C_VECTOR == 8
    ushort4 low, high;
    NARROW(4, vload4(0, values), low);
    NARROW(4, vload4(1, values), high);
    *(__global uint4 *)(output + offset) = (uint4)(as_uint2(low), as_uint2(high));
#else
    store_items(output + offset, values, C_VECTOR);
#endif
}
