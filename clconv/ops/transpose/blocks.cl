// Transpose the blocks of a skinny matrix almost where they lie.
//
// Maths       A matrix of LONG records of SHORT fields is cut into BLOCKS blocks of LENGTH records; the
//             other GAP records are its margin. As planes, each block is SHORT lines of LENGTH items, and
//             after every BLOCKS lines comes a gap, which holds one field of the margin. That is the grid
//             of the transposed matrix, so its lines only have to change places.
// Layout      offsets count words; tile (local): [SHORT][LOCAL_PITCH]
//             saved: [matrix][RUNS + 1][HALO], the words after each run's end, and then the margin
// Work-group  takes a run of RUN blocks. The gaps shift a block by less than HALO words, so it goes through
//             them in the order in which they make room for each other. Where two runs overlap, the
//             words were saved.
// Defines     TO_PLANES  1, or 0 for the way back     LOCAL_WORDS, TURNS  room for a block
// Extents     LONG, SHORT, LENGTH, RUN, LOCAL_PITCH, ITEM (words of an item)
#include "transpose/array.cl"

#define BLOCKS (LONG / LENGTH)
#define GAP (LONG % LENGTH)
#define RUNS CEIL_DIV(BLOCKS, RUN)
#define LINE (LENGTH * ITEM)
#define BLOCK_WORDS (SHORT * LINE)
#define HALO (GAP * SHORT * ITEM)
#define MATRIX_WORDS (LONG * SHORT * ITEM)

INLINE INDEX run_start(const Extents extents, INDEX run)
{
    return min(run * RUN, BLOCKS) * BLOCK_WORDS;
}

INLINE INDEX margin_offset(const Extents extents, INDEX number, bool as_planes)
{
    if (!as_planes)
        return BLOCKS * BLOCK_WORDS + number;
    const INDEX word = peel(&number, ITEM), field = peel(&number, SHORT);
    return (field * LONG + BLOCKS * LENGTH + number) * ITEM + word;
}

// A work-group for each HALO words of `saved`.
KERNEL void save_halos(const Extents extents, ARRAY(data), __global WORD *saved)
{
    INDEX number = get_group_id(0);
    saved += number * HALO;
    const INDEX run = peel(&number, RUNS + 1);
    const Array matrix = ARRAY_FROM(data, number * MATRIX_WORDS);
    const INDEX head = run_start(extents, run + 1);
    for (int i = get_local_id(0); i < HALO; i += GROUP_SIZE)
        saved[i] = *at(extents, matrix, run < RUNS ? head + i : margin_offset(extents, i, !TO_PLANES));
}

// A work-group for each matrix.
KERNEL void place_margin(const Extents extents, ARRAY(data), __global const WORD *saved)
{
    const INDEX number = get_group_id(0);
    const Array matrix = ARRAY_FROM(data, number * MATRIX_WORDS);
    saved += (number * (RUNS + 1) + RUNS) * HALO;
    for (int i = get_local_id(0); i < HALO; i += GROUP_SIZE)
        *at(extents, matrix, margin_offset(extents, i, TO_PLANES)) = finish(saved[i]);
}

// A word of a block: its offset in the matrix, and its slot in the tile.
typedef struct {
    INDEX offset;
    int slot;
} Place;

INLINE Place in_records(const Extents extents, INDEX block, int record, int field, int word)
{
    const INDEX offset = block * BLOCK_WORDS + (record * SHORT + field) * ITEM + word;
    return (Place){offset, field * LOCAL_PITCH + record * ITEM + word};
}

INLINE Place in_planes(const Extents extents, INDEX block, int field, int word)
{
    const UNSIGNED line = block * SHORT + field;
    return (Place){line * LINE + line / (UNSIGNED)BLOCKS * GAP * ITEM + word, field * LOCAL_PITCH + word};
}

INLINE Place nth_word(const Extents extents, INDEX block, uint nth, bool as_planes)
{
    const uint line = LINE, item = ITEM, fields = SHORT;
    return as_planes ? in_planes(extents, block, nth / line, nth % line)
                     : in_records(extents, block, nth / item / fields, nth / item % fields, nth % item);
}

// Run `action` with the `place` of each of this work-item's words. NEAR_HALO rules out most at compile time.
#if GROUP_SIZE == 1
#define NEAR_HALO true
#define EACH_WORD(as_planes, action) \
    if (as_planes) \
        UP_TO(field, SHORT) UP_TO(word, LINE) { \
            const Place place = in_planes(extents, block, field, word); \
            action; \
        } \
    else \
        UP_TO(record, LENGTH) UP_TO(field, SHORT) UP_TO(word, ITEM) { \
            const Place place = in_records(extents, block, record, field, word); \
            action; \
        }
#else
#define NEAR_HALO (TO_PLANES ? turn * GROUP_SIZE < HALO : (turn + 1) * GROUP_SIZE > BLOCK_WORDS - HALO)
#define EACH_WORD(as_planes, action) \
    UNROLL(turn, TURNS) \
        if (turn * GROUP_SIZE + item < BLOCK_WORDS) { \
            const Place place = nth_word(extents, block, turn * GROUP_SIZE + item, as_planes); \
            action; \
        }
#endif

KERNEL void move_blocks(const Extents extents, ARRAY(data), __global const WORD *saved)
{
    __local WORD tile[LOCAL_WORDS];
    INDEX number = get_group_id(0);
    const INDEX run = peel(&number, RUNS), blocks = RUN == 1 ? 1 : min(RUN, BLOCKS - run * RUN);
    const Array matrix = ARRAY_FROM(data, number * MATRIX_WORDS);

    // Planes lie later than records: the run before overwrites our head, or we read into the next one's.
    const INDEX shared_run = run + !TO_PLANES, halo_start = run_start(extents, shared_run);
    const INDEX halo_in_saved = (number * (RUNS + 1) + shared_run - 1) * HALO - halo_start;

    for (INDEX done = 0; done < blocks; ++done) {
        const INDEX block = run * RUN + (TO_PLANES ? blocks - 1 - done : done);
        const bool meets_halo = (HALO > 0) & (shared_run > 0) & (done == blocks - 1);
        // Taking turns keeps the compiler from holding every word's index in a register across the loop.
        const uint item = (uint)(get_local_id(0) + 32 * done) % GROUP_SIZE;
        if ((GROUP_SIZE == 1) & !meets_halo) {
            EACH_WORD(!TO_PLANES, tile[place.slot] = *at(extents, matrix, place.offset))
        } else {
            EACH_WORD(!TO_PLANES,
                const bool is_saved = NEAR_HALO & meets_halo & within(place.offset - halo_start, HALO);
                __global const WORD *source = at(extents, matrix, place.offset);
                tile[place.slot] = *(is_saved ? saved + (halo_in_saved + place.offset) : source))
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        EACH_WORD(TO_PLANES, *at(extents, matrix, place.offset) = finish(tile[place.slot]))
        if (RUN > 1)
            barrier(CLK_LOCAL_MEM_FENCE);
    }
}
