// Take a piece of a tile's sums from the warps' fragments to store_c.
//
// Layout      With C_STAGED they pass through local memory as [line][C_PITCH], where a line runs the way
//             that c lies in memory, so that neighbouring lanes store side by side.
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
    store_inside(extents, RESULT_ARGUMENTS, tile, TURNED ? along : line, TURNED ? line : along, 0, pair);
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
        UNROLL(i, C_VECTOR) spoilt |= !isfinite(values[i]);
        store_inside(extents, RESULT_ARGUMENTS, tile, C_ALONG_ROWS ? along : line,
                     C_ALONG_ROWS ? line : along, 0, values);
    }
    return spoilt;
}

#if ARITHMETIC == SPLIT_FLOATS
// Splitting spoils a sum with an Inf or a huge value. The owner of such sums computes them again, plainly.
INLINE void repair_lines(const Extents extents, Tile tile, __local float *lines,
                         __private const Operands *from)
{
    EACH_OWN_PLACE(along) KEEP_LOOP EACH_OWN_LINE(line) KEEP_LOOP for (int i = 0; i < C_VECTOR; ++i) {
        const INDEX row = tile.row + (C_ALONG_ROWS ? along + i : line);
        const INDEX col = tile.col + (C_ALONG_ROWS ? line : along + i);
        const Column column = locate_b(extents, tile.matrix, col, 0);
        __local float *place = lines + line * C_PITCH + along + i;
        if (isfinite(*place))
            continue;
        float sum = 0;
        KEEP_LOOP for (INDEX term = tile.first_term; term < tile.end_term && !isnan(sum); ++term) {
            const Source a = find_a(extents, tile.matrix, row, term), b = find_b(extents, column, term);
            sum = from->a[a.offset] * (b.exists ? from->b[b.offset] : 0) + sum;
        }
        *place = sum;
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
