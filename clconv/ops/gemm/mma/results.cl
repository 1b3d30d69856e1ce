// Take a piece of a tile's sums from the warps' fragments to store_c.
//
// Layout      With C_STAGED they pass through local memory as [line][C_PITCH], where a line runs the way
//             that c lies in memory, so that neighbouring lanes store side by side.
// Needs       Tile, store_inside, and for SPLIT_FLOATS, Operands, holds_nan and plain_product
// Defines     PIECE_ROWS, PIECE_COLS      TURNED   whether the fragments' lines are columns
//             STORE_LANES, the work-items that share a piece

#define C_LINES (C_ALONG_ROWS ? PIECE_COLS : PIECE_ROWS)
#define C_LENGTH (C_ALONG_ROWS ? PIECE_ROWS : PIECE_COLS)
#define C_CROSSES (C_ALONG_ROWS != TURNED)
#define C_PITCH (C_LENGTH + (C_CROSSES ? 4 : 8))  // spreads a fragment over the banks
// The work-items along a line: the largest power of two that divides both its vectors and the group.
#define C_LANES ((C_LENGTH / C_VECTOR | STORE_LANES) & -(C_LENGTH / C_VECTOR | STORE_LANES))

// Two neighbours in a fragment's line.
INLINE void unload_pair(const Extents extents, RESULT_PARAMETERS(), Tile tile, uint line, uint along,
                        const float pair[2], __local float *lines)
{
#if !C_STAGED
    store_inside(extents, RESULT_ARGUMENTS, tile, line, along, 0, pair);
#elif C_CROSSES
    UNROLL(x, 2) lines[(along + x) * C_PITCH + line] = pair[x];
#else
    *(__local float2 *)(lines + line * C_PITCH + along) = (float2)(pair[0], pair[1]);
#endif
}

#define EACH_OWN_PLACE(along) \
    for (uint along = get_local_id(0) % C_LANES * C_VECTOR; along < C_LENGTH; along += C_LANES * C_VECTOR)
#define EACH_OWN_LINE(line) \
    for (uint turn = 0, line = (uint)get_local_id(0) % STORE_LANES / C_LANES; \
         turn < C_LINES * C_LANES / STORE_LANES; ++turn, line += STORE_LANES / C_LANES)

// Returns whether any of this work-item's sums is not finite.
INLINE bool store_lines(const Extents extents, RESULT_PARAMETERS(), Tile tile, __local const float *lines)
{
    bool spoilt = false;
    EACH_OWN_PLACE(along) _Pragma("unroll 4") EACH_OWN_LINE(line) {
        __local const float *sums = lines + line * C_PITCH + along;
        float values[4] = {*sums};
        if (C_VECTOR == 4)
            vstore4(*(__local const float4 *)sums, 0, values);
        if (store_inside(extents, RESULT_ARGUMENTS, tile, C_ALONG_ROWS ? along : line,
                         C_ALONG_ROWS ? line : along, 0, values))
            UNROLL(i, C_VECTOR) spoilt |= !isfinite(values[i]);
    }
    return spoilt;
}

#if ARITHMETIC == SPLIT_FLOATS
// Splitting spoils a sum with an Inf or a huge value. The owner of such sums computes them again, plainly.
INLINE void repair_lines(const Extents extents, Tile tile, __local float *lines,
                         __private const Operands *from)
{
    int settled = -1;  // the last column that was found to hold a NaN, which needs no sums
#if C_ALONG_ROWS
    KEEP_LOOP EACH_OWN_LINE(line) EACH_OWN_PLACE(along) KEEP_LOOP for (int i = 0; i < C_VECTOR; ++i) {
#else
    EACH_OWN_PLACE(along) KEEP_LOOP for (int i = 0; i < C_VECTOR; ++i) KEEP_LOOP EACH_OWN_LINE(line) {
#endif
        const int row = C_ALONG_ROWS ? along + i : line, col = C_ALONG_ROWS ? line : along + i;
        __local float *place = lines + line * C_PITCH + along + i;
        if (isfinite(*place) || col == settled)
            continue;
        if (holds_nan(extents, tile, col, from))
            settled = col;
        else
            *place = plain_product(extents, tile, row, col, from);
    }
}
#endif

INLINE void store_piece(const Extents extents, RESULT_PARAMETERS(), Tile tile, __local float *lines,
                        __private const Operands *from)
{
    const bool spoilt = store_lines(extents, RESULT_ARGUMENTS, tile, lines);
#if ARITHMETIC == SPLIT_FLOATS
    if (spoilt) {
        repair_lines(extents, tile, lines, from);
        store_lines(extents, RESULT_ARGUMENTS, tile, lines);
    }
#endif
}
