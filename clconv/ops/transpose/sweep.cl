// Transpose matrices in place, between their tall layout and the parked pages of their wide one.
//
// Each band lands on itself, or on the band before it. So this is a copy, in which a tile waits to store
// until those bands have been loaded. Tiles are dealt out in the order of the bands, and loading waits for
// nothing. So with a LAG a work-group waits only for groups that are running already. Without one it also
// waits for the rest of its own band, all of which the device must have room for at once.
//
// Layout      data, from the word `start` on, and spare: see pages.cl
//             counters: the tiles that are dealt out, those that wait no more, and each band's that are
//             loaded. They start as zero, and are left so
// Work-group  takes a tile of runs.cl, which lies in one band
// Defines     TO_PAGES  1, or 0 for the way back, which starts with the last band
// Extents     BAND_TILES, MATRIX_TILES  tiles of a whole band, and of a matrix; those of the two other files
#include "transpose/pages.cl"

// A page reaches into the next band, a halo too, and a matrix's last band may be next to nothing.
#define BANDS_AWAITED 5
#define END_LANES 4
#define MATRIX_BANDS CEIL_DIV(MATRIX_TILES, BAND_TILES)
#define BANDS (MATRICES * MATRIX_BANDS)
#define TILES (MATRICES * MATRIX_TILES)

enum { DEALT, RELEASED, LOADED };

typedef struct {
    Array data;
    __global WORD *spare;
} Memory;

INLINE __global WORD *word_at(const Extents extents, const Memory memory, INDEX offset, bool is_parked)
{
    if (is_parked)
        return parked_at(extents, memory.data, memory.spare, offset);
    return at(extents, memory.data, offset);
}

#define source_at(extents, memory, offset) word_at(extents, memory, offset, !TO_PAGES)
#define target_at(extents, memory, offset) word_at(extents, memory, offset, TO_PAGES)
#include "transpose/runs.cl"

// The words of a sector that tiles share go one by one, since the other tile's source may be gone.
INLINE void store_ends(const Extents extents, const Memory memory, const Side store,
                       __local const uint4 *tile, int first_slot)
{
    const uint item = get_local_id(0) % GROUP_SIZE;
    KEEP_LOOP for (uint number = item / END_LANES; number < STORE_RUNS; number += GROUP_SIZE / END_LANES) {
        const Place run = run_of(store, number, false);
        const Share share = share_of(extents, store, run);
        const int head = store.leads ? share.first : 0;
        const int words = run.exists ? head + share.end - share.last : 0;
        KEEP_LOOP for (int word = item % END_LANES; word < words; word += END_LANES) {
            const int further = word < head ? word : share.last + word - head;
            *target_at(extents, memory, run.offset + further) =
                gathered(extents, store.order, tile, STORE_EDGE + 1, first_slot + run.slot, further, 0);
        }
    }
}

// Count a tile as loaded, and wait until it may be stored.
INLINE void await_bands(const Extents extents, volatile __global int *counters, INDEX number)
{
    const int item = get_local_id(0);
    const INDEX in_matrix = peel(&number, MATRIX_TILES);
    const INDEX band = number * MATRIX_BANDS + in_matrix / BAND_TILES;
    const INDEX awaited = TO_PAGES ? band - LAG - item : band + LAG + item;
    if (item == 0)
        atomic_inc(counters + LOADED + band);
    // Work-items that run in step must not wait before one of them has counted.
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if ((item < BANDS_AWAITED) & within(awaited, BANDS)) {
        const INDEX tiles = min(BAND_TILES, MATRIX_TILES - awaited % MATRIX_BANDS * BAND_TILES);
        while (counters[LOADED + awaited] < tiles) {
        }
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
}

KERNEL void sweep_bands(const Extents extents, ARRAY(data), __global WORD *spare,
                        volatile __global int *counters, const INDEX start)
{
    __local uint4 tile[LOCAL_VECTORS];
    __local int dealt;
    const Memory memory = {ARRAY_FROM(data, start), spare};
    const bool counts = get_local_id(0) == 0;
    if (counts)
        dealt = atomic_inc(counters + DEALT);
    barrier(CLK_LOCAL_MEM_FENCE);
    const INDEX number = TO_PAGES ? dealt : TILES - 1 - dealt;
    const Side load = side_of(ORDER(LOAD), number), store = side_of(ORDER(STORE), number);
    load_tile(extents, memory, load, tile);
    await_bands(extents, counters, number);
    const int released = counts ? atomic_inc(counters + RELEASED) : -1;

    store_sectors(extents, memory, store, tile, first_slot(load));
    if (ends_loosely(extents, store) | ((REACH > 0) & store.leads))
        store_ends(extents, memory, store, tile, first_slot(load));
    if (released == TILES - 1)
        KEEP_LOOP UP_TO(i, LOADED + BANDS)
            counters[i] = 0;
}
