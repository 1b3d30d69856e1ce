// Move the pages of pages.cl from their parking places to their own, or the other way.
//
// Going from a page to where it is parked, and from there to where that page is parked, leads to the spare
// buffer. Such a chain starts at each page on which nothing is parked, and no two chains meet. What they miss
// are closed cycles, each of which is led by its lowest page.
//
// Layout      data, from the word `start` on, and spare: see pages.cl. Pages move in vectors of 16 bytes
// Work-group  the first SEARCH_GROUPS try pieces of pages, and then move the cycles that they found
// Work-item   in the other groups, follows a chain with one vector of each page
// Defines     TO_PARKING  1, or 0 for the way home      TRIES  the most pieces for a work-item
//             DEPTH       links that are loaded before the first is stored
// Extents     PIECE  vectors of a piece      SEARCH_GROUPS, and those of pages.cl
//             FIRST_FREE, MOST_FREE  the stretch of a matrix's pages on which nothing may be parked
#include "transpose/pages.cl"

#define WIDTH ((int)(16 / sizeof(WORD)))
#define WORDS (MATRICES * MATRIX_WORDS)
#define WHOLE_PAGES (WORDS / PAGE)
#define PAGE_VECTORS (PAGE / WIDTH)
#define PAGE_PIECES CEIL_DIV(PAGE_VECTORS, PIECE)

// The same vector of every page.
typedef struct {
    Array data;
    int word;
} Column;

INLINE __global uint4 *vector_at(const Extents extents, const Column column, UNSIGNED page)
{
    return (__global uint4 *)at(extents, column.data, page * PAGE + column.word);
}

// The page of the array whose words move to this one.
INLINE Link origin_of(const Extents extents, UNSIGNED page)
{
    return TO_PARKING ? parked_on(extents, page) : parking_of(extents, page).in_array;
}

// Find the DEPTH pages that follow the first one, and count those that come before the chain's end.
INLINE int look_ahead(const Extents extents, UNSIGNED *pages, const bool closed, const UNSIGNED leader)
{
    bool goes_on[DEPTH];
    UNROLL(link, DEPTH) {
        const Link origin = origin_of(extents, pages[link]);
        pages[link + 1] = origin.page;
        goes_on[link] = closed ? origin.page != leader : origin.exists;
    }
    int links = DEPTH;
    UNROLL(back, DEPTH)
        links = goes_on[DEPTH - 1 - back] ? links : DEPTH - 1 - back;
    return links;
}

// Fill a hole, then the hole that this leaves, and so on. The result is the last hole.
INLINE UNSIGNED follow(const Extents extents, const Column column, const UNSIGNED first, const bool closed)
{
    UNSIGNED pages[DEPTH + 1];
    uint4 vectors[DEPTH];
    pages[0] = first;
    int links = look_ahead(extents, pages, closed, first);
    // The longest chain sets the time of a small array, so this loop has no masks, and looks ahead meanwhile.
    while (links == DEPTH) {
        UNSIGNED holes[DEPTH];
        UNROLL(link, DEPTH) {
            holes[link] = pages[link];
            vectors[link] = *vector_at(extents, column, pages[link + 1]);
        }
        pages[0] = pages[DEPTH];
        links = look_ahead(extents, pages, closed, first);
        UNROLL(link, DEPTH)
            *vector_at(extents, column, holes[link]) = vectors[link];
    }

    UNSIGNED hole = pages[0];
    UNROLL(link, DEPTH - 1)
        if (link < links)
            vectors[link] = *vector_at(extents, column, pages[link + 1]);
    UNROLL(link, DEPTH - 1)
        if (link < links) {
            *vector_at(extents, column, hole) = vectors[link];
            hole = pages[link + 1];
        }
    return hole;
}

// A chain starts in the spare buffer on the way to parking, and ends there on the way home.
INLINE void follow_chain(const Extents extents, const Array data, __global WORD *spare, INDEX number)
{
    const Column column = {data, peel(&number, PAGE_VECTORS) * WIDTH};
    spare += column.word;
#if TO_PARKING
    const INDEX page = parked_in_spare(extents, number);
    if ((number < (1 + LAG) * MATRICES * STRIPS) & (page < WHOLE_PAGES)) {
        *(__global uint4 *)(spare + number * PAGE) = *vector_at(extents, column, page);
        follow(extents, column, page, false);
    }
#else
    const INDEX in_matrix = FIRST_FREE + peel(&number, MOST_FREE);
    const UNSIGNED page = first_page(extents, number) + in_matrix;
    if ((number < MATRICES) & (page < first_page(extents, number + 1)) & !parked_on(extents, page).exists) {
        const UNSIGNED last = follow(extents, column, page, false);
        const INDEX parked = parking_of(extents, last).in_spare;
        *vector_at(extents, column, last) = *(__global uint4 *)(spare + parked * PAGE);
    }
#endif
}

INLINE void follow_cycle(const Extents extents, const Column column, UNSIGNED leader)
{
    const uint4 first = *vector_at(extents, column, leader);
    *vector_at(extents, column, follow(extents, column, leader, true)) = first;
}

// Low pages lead most often, so pieces are dealt out in turn. A work-item goes on to its next one as soon as
// it is done with one, whatever its neighbours are at.
INLINE void search(const Extents extents, INDEX group, __local int *found, __local ushort *leaders)
{
    int tried = get_local_id(0);
    UNSIGNED start = (UNSIGNED)(tried * SEARCH_GROUPS + group) / (UNSIGNED)PAGE_PIECES, page = start;
    while (start < WHOLE_PAGES) {
        const Link next = parking_of(extents, page).in_array;
        page = next.page;
        if (!next.exists | (page <= start)) {
            if (next.exists & (page == start))
                leaders[atomic_inc(found)] = tried;
            tried += GROUP_SIZE;
            page = start = (UNSIGNED)(tried * SEARCH_GROUPS + group) / (UNSIGNED)PAGE_PIECES;
        }
    }
}

KERNEL void move_pages(const Extents extents, ARRAY(data), __global WORD *spare, const INDEX start)
{
    __local int found;
    __local ushort leaders[TRIES * GROUP_SIZE];
    const Array array = ARRAY_FROM(data, start);
    const INDEX item = get_local_id(0), group = get_group_id(0);
    if (item == 0)
        found = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (group < SEARCH_GROUPS)
        search(extents, group, &found, leaders);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (group >= SEARCH_GROUPS) {
        follow_chain(extents, array, spare, (group - SEARCH_GROUPS) * GROUP_SIZE + item);
        return;
    }

    for (int job = item; job < found * PIECE; job += GROUP_SIZE) {
        INDEX page = leaders[job / (uint)PIECE] * SEARCH_GROUPS + group;
        const int vector = peel(&page, PAGE_PIECES) * PIECE + job % (uint)PIECE;
        if (vector < PAGE_VECTORS)
            follow_cycle(extents, (Column){array, vector * WIDTH}, page);
    }

    // The array may end inside a page, which is a chain by itself.
    const INDEX own = group * GROUP_SIZE + item, all = SEARCH_GROUPS * GROUP_SIZE;
    KEEP_LOOP for (INDEX offset = WHOLE_PAGES * PAGE + own; offset < WORDS; offset += all) {
        __global WORD *home = at(extents, array, offset), *parked = parked_at(extents, array, spare, offset);
        *(TO_PARKING ? parked : home) = *(TO_PARKING ? home : parked);
    }
}
