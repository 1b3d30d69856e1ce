// Run down chains of holes, or round closed cycles, that lie side by side: `count` of them, from `hole` on.
//
// Defines     SPAN   the largest count. Around a margin chains part, so there it is 1
//             TEAM   work-items that share the chains: 1, or GROUP_SIZE, which then divides SPAN
//             DEPTH  links that are loaded before the first is stored; 0 asks for a CPU's plain loops
#include "transpose/lines.cl"

#if DEPTH == 0

INLINE void follow(const Extents extents, const Array matrix, __global const WORD *saved, INDEX hole,
                   int count, bool closed)
{
    const INDEX start = hole;
    WORD first[SPAN];
    UP_TO(i, count * closed)
        first[i] = *at(extents, matrix, start + i);
    Origin origin = origin_of(extents, hole);
    while (closed ? origin.offset != start : !origin.is_saved) {
        move(extents, matrix, hole, origin.offset, count);
        hole = origin.offset;
        origin = origin_of(extents, hole);
    }
    UP_TO(i, count)
        *at(extents, matrix, hole + i) =
            finish(closed ? first[i] : saved[saved_number(extents, origin, hole, i)]);
}

#else

#define TURNS (SPAN / TEAM)

// Run `action` for this work-item's words.
#define EACH_WORD(action) \
    UNROLL(turn, TURNS) { \
        const int word = turn * TEAM + (uint)get_local_id(0) % TEAM; \
        if (word < count) \
            action; \
    }

INLINE void follow(const Extents extents, const Array matrix, __global const WORD *saved, INDEX hole,
                   int count, bool closed)
{
    const INDEX start = hole;
    WORD first[TURNS];
    if (closed)
        EACH_WORD(first[turn] = *at(extents, matrix, start + word))

    bool moves[DEPTH];
    do {
        INDEX holes[DEPTH + 1] = {hole};
        WORD words[DEPTH][TURNS];
        UNROLL(link, DEPTH) {
            // The next address does not wait for the test, and is unused if that fails.
            const Origin origin = origin_of(extents, holes[link]);
            const bool ends = closed ? origin.offset == start : origin.is_saved;
            holes[link + 1] = origin.offset;
            moves[link] = !ends & (link == 0 ? true : moves[link - 1]);
            if (moves[link])
                EACH_WORD(words[link][turn] = *at(extents, matrix, origin.offset + word))
        }
#if TEAM > 1
        // Work-items that drift apart would each fetch the cache lines that they share.
        barrier(CLK_GLOBAL_MEM_FENCE);
#endif
        UNROLL(link, DEPTH)
            if (moves[link]) {
                EACH_WORD(*at(extents, matrix, hole + word) = finish(words[link][turn]))
                hole = holes[link + 1];
            }
    } while (moves[DEPTH - 1]);

    const Origin origin = origin_of(extents, hole);
    EACH_WORD(*at(extents, matrix, hole + word) =
                  finish(closed ? first[turn] : saved[saved_number(extents, origin, hole, word)]))
}

#endif
