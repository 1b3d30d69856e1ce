// Finish and store C_VECTOR aligned neighbours of result.cl: filters if C_ALONG_ROWS, and otherwise positions.
#include "convgemm/result.cl"

INLINE void store_neighbours(const Extents extents, RESULT_PARAMETERS(), INDEX filter, Position at,
                             const float sums[C_VECTOR])
{
    const INDEX offset = output_offset(extents, filter, at);
    float values[C_VECTOR];
    load_addends(values, extents, EPILOGUE_ARGUMENTS, offset, 0, C_VECTOR);
    UNROLL(i, C_VECTOR) {
        const Items own = one_item(filter + i * C_ALONG_ROWS);
        values[i] = finish(extents, finisher_of(extents, EPILOGUE_ARGUMENTS, own), sums[i], values[i]);
    }
    store_items(output + offset, values, C_VECTOR);
}
