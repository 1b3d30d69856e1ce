// Transpose squares where they lie, in a batch of matrices.
//
// Maths       square[row, col] <-> square[col, row], for DOWN x ACROSS squares from each matrix's corner
// Layout      offsets count words; upper, lower (local): [TILE][LOCAL_PITCH], padded to spread a column
//             over the banks
// Work-group  owns a tile and its mirror image, and loads both before it stores either
// Work-item   takes every LANES-th word of every (GROUP_SIZE / LANES)-th row of both tiles
// Defines     TILE   rows, and columns, of a tile      ITEM  words of an item
//             LANES  divides GROUP_SIZE and TILE       LOCAL_PITCH
// Extents     SIDE   rows, and columns, of a square    PITCH  words of a matrix's row
//             TILES  along a square's side             MATRIX_WORDS, DOWN, ACROSS
//             GRAIN  tiles start at multiples of this many items in the array, which divides PITCH
#include "transpose/array.cl"

#define STRIP 4
#define PAIRS (TILES * (TILES + 1) / 2)

typedef struct {
    INDEX top, left;  // in the square, counting items
} Corner;

// Neighbouring tiles share cache lines, so they should be in work at the same time. Rows of the triangle of
// pairs (top <= left), folded onto each other, make a rectangle, which is walked in strips.
INLINE Corner tile_of(const Extents extents, INDEX pair)
{
    const INDEX strip_pairs = STRIP * (TILES + 1), height = pair < PAIRS - PAIRS % strip_pairs ? STRIP : 1;
    const INDEX in_strip = peel(&pair, height), along = peel(&pair, TILES + 1);
    const INDEX row = pair * height + in_strip;
    return along > row ? (Corner){row * TILE, (along - 1) * TILE}
                       : (Corner){(TILES - 1 - row) * TILE, (TILES - 1 - along) * TILE};
}

// Run `action` for each of this work-item's words that lie in the square.
#if GROUP_SIZE == 1
#define EACH_WORD(corner, action) \
    { \
        if (whole) \
            KEEP_LOOP UP_TO(row, TILE) UNROLL(word, TILE * ITEM) action; \
        else \
            UP_TO(row, min((INDEX)TILE, SIDE - corner.top)) \
                UP_TO(word, min((INDEX)TILE, SIDE - corner.left) * ITEM) action; \
    }
#else
#define ROWS_AT_ONCE (GROUP_SIZE / LANES)
#define ROW_TURNS (TILE / ROWS_AT_ONCE)
#define WORD_TURNS (TILE * ITEM / LANES)
#define EACH_WORD(corner, action) \
    UNROLL(row_turn, ROW_TURNS) UNROLL(word_turn, WORD_TURNS) { \
        const uint item = get_local_id(0) % GROUP_SIZE; \
        const int row = row_turn * ROWS_AT_ONCE + item / LANES, word = word_turn * LANES + item % LANES; \
        if (whole | (within(corner.top + row, SIDE) & within(corner.left + word / ITEM, SIDE))) \
            action; \
    }
#endif
#define GLOBAL(corner) (*at(extents, square, (corner.top + row) * PITCH + corner.left * ITEM + word))
#define STRAIGHT (row * LOCAL_PITCH + word)
#define MIRRORED (word / ITEM * LOCAL_PITCH + row * ITEM + word % ITEM)

INLINE void load_pair(const Extents extents, const Array square, const Corner own, const bool whole,
                      __local WORD *upper, __local WORD *lower)
{
    const Corner mirror = {own.left, own.top};
    EACH_WORD(own, upper[STRAIGHT] = GLOBAL(own))
    EACH_WORD(mirror, lower[STRAIGHT] = GLOBAL(mirror))
}

INLINE void store_pair(const Extents extents, const Array square, const Corner own, const bool whole,
                       __local const WORD *upper, __local const WORD *lower)
{
    const Corner mirror = {own.left, own.top};
    EACH_WORD(own, GLOBAL(own) = finish(lower[MIRRORED]))
    if (own.top != own.left)
        EACH_WORD(mirror, GLOBAL(mirror) = finish(upper[MIRRORED]))
}

KERNEL void swap_tiles(const Extents extents, ARRAY(data))
{
    __local WORD upper[TILE * LOCAL_PITCH], lower[TILE * LOCAL_PITCH];
    INDEX matrix = get_group_id(0);
    const INDEX pair = peel(&matrix, PAIRS), across = peel(&matrix, ACROSS), down = peel(&matrix, DOWN);
    const Array square = ARRAY_FROM(data, matrix * MATRIX_WORDS + down * SIDE * PITCH + across * SIDE * ITEM);
    const Corner tile = tile_of(extents, pair);
    const INDEX overhang = (UNSIGNED)(across * SIDE) % (UNSIGNED)GRAIN;
    const Corner own = {tile.top - overhang, tile.left - overhang};

    // Most tiles are whole, and get code with no masks.
    const bool whole = (TILES * TILE == SIDE) | ((own.top >= 0) & (own.left + TILE <= SIDE));
    if (whole)
        load_pair(extents, square, own, true, upper, lower);
    else
        load_pair(extents, square, own, false, upper, lower);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (whole)
        store_pair(extents, square, own, true, upper, lower);
    else
        store_pair(extents, square, own, false, upper, lower);
}
