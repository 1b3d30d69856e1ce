// Permute axes into a second array, by the tiles of runs.cl.
//
// Extents     SOURCE_PITCHES  in the target's order of axes; and those of runs.cl
#include "transpose/array.cl"

typedef struct {
    Array source, target;
} Memory;

INLINE __global const WORD *source_at(const Extents extents, const Memory memory, INDEX offset)
{
    return at(extents, memory.source, offset);
}

INLINE __global WORD *target_at(const Extents extents, const Memory memory, INDEX offset)
{
    return at(extents, memory.target, offset);
}

#include "transpose/runs.cl"

// The target's word at `offset + i`.
INLINE WORD from_source(const Extents extents, const Memory memory, const Order store, INDEX offset, uint i)
{
    const INDEX pitches[] = {SOURCE_PITCHES};
    return finish(*source_at(extents, memory, distance_by(store, pitches, RANK, offset, i)));
}

// A sector that a tile holds only a part of, as at the end of a row, is gathered from the source itself.
INLINE void store_seams(const Extents extents, const Memory memory, const Side store)
{
    const uint item = get_local_id(0) % GROUP_SIZE;
    KEEP_LOOP for (uint number = item; number < 2 * STORE_RUNS; number += GROUP_SIZE) {
        const Place run = run_of(store, number / 2, false);
        const Share share = share_of(extents, store, run);
        const INDEX first = run.offset + share.last + number % 2 * WIDTH;
        if (!run.exists | (share.last == share.end))
            continue;
        if (first + WIDTH <= WORDS) {
            Vector vector;
            UNROLL(i, WIDTH)
                vector.words[i] = from_source(extents, memory, store.order, first, i);
            *(__global uint4 *)target_at(extents, memory, first) = vector.whole;
        } else {
            KEEP_LOOP for (INDEX word = first; word < WORDS; ++word)
                *target_at(extents, memory, word) = from_source(extents, memory, store.order, word, 0);
        }
    }
}

KERNEL void copy_runs(const Extents extents, ARRAY(from), ARRAY(to))
{
    __local uint4 tile[LOCAL_VECTORS];
    const Memory memory = {ARRAY_FROM(from, 0), ARRAY_FROM(to, 0)};
    const Side load = side_of(ORDER(LOAD), get_group_id(0)), store = side_of(ORDER(STORE), get_group_id(0));
    load_tile(extents, memory, load, tile);
    store_sectors(extents, memory, store, tile, first_slot(load));
    if (ends_loosely(extents, store))
        store_seams(extents, memory, store);
}
