// Convgemm on tensor cores for groups of few channels. The input under a tile is copied once, with all its
// channels, and the warps gather their windows from that patch. Pixels are the fragments' rows.
//
// Layout      `shared` (local) has a chunk of zeros, the patch as [PATCH_D][PATCH_H][PATCH_W][PIXEL_WORDS],
//             and at its end each UNIT's place in a window. Afterwards it serves mma/results.cl.
// Work-group  owns TILE_D x TILE_H x TILE_W outputs, numbered as TILE_COLS columns, of WARP_ROWS filters in
//             each of TILE_GROUPS groups
// Warp        owns WARP_COLS of those columns in one group
// Defines     TILE_GROUPS, WARP_ROWS, WARP_COLS, TILE_COLS, LOCAL_CHUNKS
//             UNIT         4 where a group's words fill chunks, and otherwise 1
//             COPY_WORDS   those that a work-item copies together; it divides WORDS
//             CHANNELS_LAST      IN_VECTORS, whether those words are one aligned vector in the input
// Extents     TILE_x, PATCH_x, PIXEL_WORDS
#include "convgemm/finished.cl"
#include "convgemm/thin_words.cl"
#include "plain_sum.cl"

#define DOWN (WARP_COLS / 16)
#define ACROSS (WARP_ROWS / 8)
#define UNITS (SLICES * 8 / UNIT)
#define PATCH_START 4
#define NOWHERE (INT_MIN / 2)  // the place of a term past the last. It leads to the zeros.
// ldmatrix takes one line from each lane. Otherwise a lane reads from both its lines of a fragment.
#define OWN_LINES (UNIT == 4 ? 1 : 2)
// Unrolling fetches the next weights early, but split fragments leave no registers for that.
#if NATIVE && RUN == 1
#define RUNS_LOOP _Pragma("unroll 4")
#else
#define RUNS_LOOP KEEP_LOOP
#endif

typedef struct {
    Position first;
    INDEX group, filter;
} Tile;

INLINE Tile own_tile(const Extents extents)
{
    Tile tile;
    INDEX rest = get_group_id(0);
    tile.filter = peel(&rest, CEIL_DIV(FILTERS, WARP_ROWS)) * WARP_ROWS;
    tile.group = peel(&rest, CEIL_DIV(GROUPS, TILE_GROUPS)) * TILE_GROUPS;
    tile.first.w = peel(&rest, CEIL_DIV(OUT_W, TILE_W)) * TILE_W;
    tile.first.h = peel(&rest, CEIL_DIV(OUT_H, TILE_H)) * TILE_H;
    tile.first.d = peel(&rest, CEIL_DIV(OUT_D, TILE_D)) * TILE_D;
    tile.first.image = rest;
    return tile;
}

// Past the tile's last column, `d` is TILE_D or more.
INLINE Position in_tile(const Extents extents, INDEX col)
{
    const INDEX w = peel(&col, TILE_W), h = peel(&col, TILE_H);
    return (Position){0, col, h, w};
}

typedef struct {
    INDEX filter;
    Position at;
    bool exists;
} Output;

INLINE Output output_of(const Extents extents, Tile tile, uint row, uint col)
{
    const INDEX group = tile.group + row / WARP_ROWS, filter = tile.filter + row % WARP_ROWS;
    const Position own = in_tile(extents, col), at = moved(tile.first, own.d, own.h, own.w);
    const bool has_filter = exists(group, GROUPS, TILE_GROUPS) & exists(filter, FILTERS, WARP_ROWS);
    return (Output){group * FILTERS + filter, at, has_filter & (own.d < TILE_D) & in_output(extents, at)};
}

INLINE bool store_inside(const Extents extents, RESULT_PARAMETERS(), Tile tile, uint row, uint col,
                         INDEX first_col, const float sums[C_VECTOR])
{
    const Output to = output_of(extents, tile, row, col);
    if (to.exists)
        store_neighbours(extents, RESULT_ARGUMENTS, to.filter, to.at, sums);
    return to.exists;
}

typedef struct {
    __global const STORED *input, *weights;
} Operands;

// These sums are short, and end at the first NaN by themselves.
INLINE bool holds_nan(const Extents extents, Tile tile, uint col, __private const Operands *from)
{
    return false;
}

INLINE float plain_product(const Extents extents, Tile tile, uint row, uint col,
                           __private const Operands *from)
{
    const Output to = output_of(extents, tile, row, col);
    return to.exists ? plain_sum(extents, from->input, from->weights, to.filter, window_corner(extents, to.at))
                     : 0;
}

#define TURNED 1
#define C_STAGED 1
#define STORE_LANES GROUP_SIZE
#define PIECE_ROWS (TILE_GROUPS * WARP_ROWS)
#define PIECE_COLS TILE_COLS
#include "gemm/mma/results.cl"

INLINE int in_patch(const Extents extents, INDEX d, INDEX h, INDEX w)
{
    return ((d * PATCH_H + h) * PATCH_W + w) * PIXEL_WORDS;
}

// Neighbouring lanes read along whichever lies last in the input, the channels or the width.
INLINE void copy_patch(__local uint *patch, const Extents extents, __global const STORED *input, Tile tile)
{
    const INDEX pieces = TILE_GROUPS * WORDS / COPY_WORDS, pixels = PATCH_D * PATCH_H * PATCH_W;
    _Pragma("unroll 4") for (INDEX copy = get_local_id(0); copy < pieces * pixels; copy += GROUP_SIZE) {
        INDEX rest = copy;
        const INDEX fastest = peel(&rest, CHANNELS_LAST ? pieces : pixels);
        INDEX pixel = CHANNELS_LAST ? rest : fastest, piece = CHANNELS_LAST ? fastest : rest;
        __local uint *const to = patch + pixel * PIXEL_WORDS + piece * COPY_WORDS;
        const INDEX word = peel(&piece, WORDS / COPY_WORDS) * COPY_WORDS, group = tile.group + piece;
        const INDEX w = peel(&pixel, PATCH_W), h = peel(&pixel, PATCH_H);
        const Position at = moved(window_corner(extents, tile.first), pixel, h, w);
        const bool wanted = in_input(extents, at) & exists(group, GROUPS, TILE_GROUPS);
        const Source first = {input_offset(extents, group * CHANNELS, at), wanted};
        if (IN_VECTORS) {
            copy_async(to, input + first.offset + word * PER_WORD, wanted, 4 * COPY_WORDS);
        } else {
            uint words[4];
            UNROLL(i, COPY_WORDS) words[i] = load_word(extents, input, first, IN_PITCH_C, word + i);
            if (COPY_WORDS == 4)
                *(__local uint4 *)to = vload4(0, words);
            else
                UNROLL(i, COPY_WORDS) to[i] = words[i];
        }
    }
    commit_copies();
}

INLINE void fill_places(__local int *places, const Extents extents)
{
    for (INDEX unit = get_local_id(0); unit < UNITS; unit += GROUP_SIZE) {
        const Term term = nth_term(extents, unit * UNIT);
        const int tap = in_patch(extents, term.d * DILATION_D, term.h * DILATION_H, term.w * DILATION_W);
        places[unit] = term.d < TAPS_D ? tap + term.word : NOWHERE;
    }
}

// A column past the last stands in for the first.
INLINE int window_of(const Extents extents, uint col)
{
    const Position at = in_tile(extents, col);
    return at.d < TILE_D ? in_patch(extents, at.d * STRIDE_D, at.h * STRIDE_H, at.w * STRIDE_W) : 0;
}

INLINE Fragment read_windows(__local const uint *words, const int windows[OWN_LINES],
                             __local const int *places, INDEX slice, __local uint *exchange)
{
    const uint lane = get_local_id(0) % 32;
#if UNIT == 4
    __local const uint *const line = words + max(windows[0] + places[2 * slice + lane / 16], 0);
    return prepare(load_matrices((__local const uint4 *)line, false, exchange), true);
#else
    uint held[4];
    UNROLL(i, 4) held[i] = words[max(windows[i % 2] + places[8 * slice + i / 2 * 4 + lane % 4], 0)];
    return prepare(vload4(0, held), true);
#endif
}

INLINE Fragment read_weights(__global const Weights *fragment)
{
    const Weights held = *fragment;
#if ARITHMETIC == SPLIT_FLOATS
    return (Fragment){held.xyxy, held.zwzw};
#else
    return (Fragment){held.xyxy};
#endif
}

BLOCK_KERNEL void convolve(const Extents extents, __global const STORED *restrict input,
                           __global const STORED *restrict weights,
                           __global const Weights *restrict fragments, RESULT_PARAMETERS(restrict))
{
    __local uint4 shared[LOCAL_CHUNKS] __attribute__((aligned(128)));
    __local uint exchange[EXCHANGE_WORDS];
    __local uint *const words = (__local uint *)shared;
    __local int *const places = (__local int *)(shared + LOCAL_CHUNKS) - UNITS;
    const uint lane = get_local_id(0) % 32, warp = (uint)get_local_id(0) / 32;
    const uint own_group = warp % TILE_GROUPS, first_col = warp / TILE_GROUPS * WARP_COLS;
    const Tile tile = own_tile(extents);

    copy_patch(words + PATCH_START, extents, input, tile);
    fill_places(places, extents);
    if (get_local_id(0) == 0)
        shared[0] = 0;
    int windows[DOWN][OWN_LINES];
    UNROLL(i, DOWN) UNROLL(j, OWN_LINES) {
        const uint col = first_col + 16 * i + (UNIT == 4 ? lane % 16 : lane / 4 + 8 * j);
        windows[i][j] = PATCH_START + window_of(extents, col) + own_group * WORDS;
    }
    fragments += min(tile.group + (INDEX)own_group, GROUPS - 1) * FILTER_BLOCKS * SLICES * 32 + lane;
    AWAIT_COPIES(0);
    barrier(CLK_LOCAL_MEM_FENCE);

    float4 totals[DOWN][ACROSS] = {{0}};
    RUNS_LOOP for (INDEX first = 0; first < SLICES; first += RUN) EACH(pair, DOWN / 2) {
        Fragment a[2][RUN], b[RUN];
        EACH(i, 2) EACH(slice, RUN)
            a[i][slice] = read_windows(words, windows[2 * pair + i], places, first + slice, exchange);
        EACH(j, ACROSS) {
            const INDEX block = exists(tile.filter + 8 * j, FILTERS, WARP_ROWS) ? tile.filter / 8 + j : 0;
            UNROLL(slice, RUN) b[slice] = read_weights(fragments + (block * SLICES + first + slice) * 32);
            EACH(i, 2) totals[2 * pair + i][j] = add_run(totals[2 * pair + i][j], a[i], b, 1, exchange);
        }
    }

    __local float *const lines = (__local float *)shared;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL(i, DOWN) UNROLL(lower, 2) UNROLL(j, ACROSS) {
        const float4 sums = totals[i][j];
        const float pair[2] = {lower ? sums.z : sums.x, lower ? sums.w : sums.y};
        unload_pair(extents, RESULT_ARGUMENTS, tile, first_col + 16 * i + 8 * lower + lane / 4,
                    own_group * WARP_ROWS + 8 * j + lane % 4 * 2, pair, lines);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const Operands from = {input, weights};
    store_piece(extents, RESULT_ARGUMENTS, tile, lines, &from);
}
