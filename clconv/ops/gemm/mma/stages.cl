// One step's operands in local memory: how they get there, and how a warp reads its fragments.
//
// Layout      A step is 4 slices, or 128 bytes, of the terms. Sizes count chunks of 16 bytes. Each form
//             keeps together what lies together in global memory, and spreads a fragment over the banks.
//             a, and b if B_ALONG_TERMS   [row or column][8], with chunk i of line n at i ^ n % 8
//             b for SPLIT_HALVES          [band of columns][term], and then the columns' units
//             other halves of WARPGROUPS  [panel of 64 columns][term][8], with chunk i at i ^ term % 8
//             any other b                 [term][B_PITCH], padded
//             With B_IN_PATCHES, b lies elsewhere.
// Work-item   copies a few terms of a few rows and columns, the same ones in every step
// Defines     STAGE_CHUNKS      COPY_LANES, the work-items that copy
//             A_IN_BULK   whether a lies as in stepwise.cl, and wgmma/loader.cl copies it
#include "gemm/mma/arithmetic.cl"
#include "gemm/mma/stepwise.cl"

#define SLICES 4
#define CHUNK (16 / ITEM_SIZE)
#define C_DEALT (TURNED && !C_STAGED)
#define B_BANDED (ARITHMETIC == SPLIT_HALVES)
#define B_IN_PANELS (WARPGROUPS && ITEM_SIZE == 2 && !B_BANDED)
#define B_PITCH (TILE_COLS / CHUNK + ITEM_SIZE / 2)
#define A_CHUNKS (TILE_ROWS * 8)
#define B_IS_DENSE (B_ALONG_TERMS || B_BANDED || B_IN_PANELS)
#define B_CHUNKS (B_IN_PATCHES ? 0 : B_IS_DENSE ? TILE_COLS * 8 : STEP * B_PITCH)

// The work-items stand in a grid: so many along the terms, and the others along the rows or columns.
#define A_TERM_LANES (STEP / A_VECTOR)
#define A_ROW_LANES (COPY_LANES / A_TERM_LANES)
#define A_COPIES (TILE_ROWS / A_ROW_LANES)
#define B_COPY_TERMS (B_ALONG_TERMS ? B_VECTOR : 1)
#define B_COPY_COLS (B_ALONG_TERMS ? 1 : B_VECTOR)
#define B_TERMS_FASTEST (B_ALONG_TERMS || B_BANDED)
#if B_TERMS_FASTEST
#define B_TERM_LANES (STEP / B_COPY_TERMS)
#define B_COL_LANES (COPY_LANES / B_TERM_LANES)
#else
#define B_MOST_LANES (WARPGROUPS ? 8 * CHUNK / B_VECTOR : 32)
#define B_COL_LANES (TILE_COLS / B_COPY_COLS < B_MOST_LANES ? TILE_COLS / B_COPY_COLS : B_MOST_LANES)
#define B_TERM_LANES (COPY_LANES / B_COL_LANES)
#endif
#define B_COLUMNS (TILE_COLS / B_COPY_COLS / B_COL_LANES)
#define B_COPIES (B_COLUMNS * STEP / B_COPY_TERMS / B_TERM_LANES)

// What a work-group multiplies, and the columns that this work-item copies.
typedef struct {
    __global const ITEM *a, *b;
    __global const float *aside;
    INDEX matrix, first_row, first_col;
    Column columns[B_COLUMNS];
} Operands;

// A place in a tile is the sum of a work-item's `own` part and a `fixed` one. Kept apart, the second folds
// into the instruction.
typedef struct {
    uint line, term;  // a line is a row of a, or a column of b
} Place;

INLINE uint copy_lane(void) { return (uint)get_local_id(0) % COPY_LANES; }

INLINE __local uint4 *swizzled(__local uint4 *tile, Place own, Place fixed)
{
    const uint line = own.line + fixed.line % 8;
    return tile + (line * 8 + ((own.term + fixed.term) / CHUNK ^ line % 8)) + fixed.line / 8 * 64;
}

INLINE uint plain_chunk(Place at)
{
    return B_BANDED ? at.line / CHUNK * STEP + at.term : at.term * B_PITCH + at.line / CHUNK;
}

INLINE __local uint4 *chunk_of_b(__local uint4 *stage, Place own, Place fixed)
{
    if (B_ALONG_TERMS)
        return swizzled(stage + A_CHUNKS, own, fixed);
    if (B_IN_PANELS) {
        const uint col = own.line + fixed.line % 64;
        const Place turned = {own.term + col / 64 * STEP, col % 64};
        return swizzled(stage + A_CHUNKS, turned, (Place){fixed.term + fixed.line / 64 * STEP});
    }
    return stage + A_CHUNKS + plain_chunk(own) + plain_chunk(fixed);
}

// Those of the tile's columns, for SPLIT_HALVES.
INLINE __local float *units_in(__local uint4 *stage)
{
    return (__local float *)(stage + A_CHUNKS + B_CHUNKS);
}

INLINE Place own_copy_of_a(void)
{
    return (Place){copy_lane() / A_TERM_LANES, copy_lane() % A_TERM_LANES * A_VECTOR};
}

INLINE Place own_copy_of_b(void)
{
    const uint lane = copy_lane();
    return B_TERMS_FASTEST ? (Place){lane / B_TERM_LANES * B_COPY_COLS, lane % B_TERM_LANES * B_COPY_TERMS}
                           : (Place){lane % B_COL_LANES * B_COPY_COLS, lane / B_COL_LANES * B_COPY_TERMS};
}

INLINE Place nth_copy_of_b(int nth)
{
    return (Place){nth % B_COLUMNS * B_COL_LANES * B_COPY_COLS, nth / B_COLUMNS * B_TERM_LANES};
}

INLINE void aim_at(__private Operands *from, const Extents extents, Tile tile)
{
    from->matrix = tile.matrix;
    from->first_row = tile.row;
    from->first_col = tile.col;
    const INDEX own_col = tile.col + own_copy_of_b().line;
    UNROLL(i, B_COLUMNS) from->columns[i] = locate_b(extents, tile.matrix, own_col + nth_copy_of_b(i).line, 0);
}

INLINE void copy_items(__local uint4 *chunk, uint item, __global const ITEM *operand, Source source,
                       int count)
{
    copy_async((__local char *)chunk + item % CHUNK * ITEM_SIZE, operand + source.offset, source.exists,
               count * ITEM_SIZE);
}

// The lines past the end all stand in for one. The large tiles of warpgroups would queue for that.
INLINE Source within_tile(Source source, INDEX line, INDEX lines, int tile)
{
    return (Source){source.offset, source.exists & (!WARPGROUPS || exists(line, lines, tile))};
}

INLINE void copy_step(__local uint4 *stage, const Extents extents, __private const Operands *from,
                      INDEX first_term)
{
    UNROLL(i, A_IN_BULK ? 0 : A_COPIES) {
        const Place own = own_copy_of_a(), fixed = {i * A_ROW_LANES};
        const INDEX row = from->first_row + row_dealt_to(own.line + fixed.line, C_DEALT ? C_VECTOR : 2);
        const Source source = find_a(extents, from->matrix, row, first_term + own.term);
        copy_items(swizzled(stage, own, fixed), own.term, from->a, within_tile(source, row, ROWS, TILE_ROWS),
                   A_VECTOR);
    }
    UNROLL(i, B_IN_PATCHES ? 0 : B_COPIES) {
        const Place own = own_copy_of_b(), fixed = nth_copy_of_b(i);
        const Source source = find_b(extents, from->columns[i % B_COLUMNS], first_term + own.term + fixed.term);
        copy_items(chunk_of_b(stage, own, fixed), B_ALONG_TERMS ? own.term : own.line, from->b,
                   within_tile(source, from->first_col + own.line + fixed.line, COLS, TILE_COLS), B_VECTOR);
    }
#if B_BANDED
    const uint lane = copy_lane();
    const INDEX offset = find_units(extents, from->matrix, from->first_col + 4 * lane, first_term);
    if (lane < TILE_COLS / 4)
        copy_async(units_in(stage) + 4 * lane, from->aside + offset, true, 16);
#endif
}

INLINE uint warp_row(void) { return (uint)get_local_id(0) / 32 % (TILE_ROWS / WARP_ROWS) * WARP_ROWS; }
INLINE uint warp_col(void) { return (uint)get_local_id(0) / 32 / (TILE_ROWS / WARP_ROWS) * WARP_COLS; }

// The fragment of the warp's 16 rows from `row` on.
INLINE uint4 read_a(__local uint4 *stage, int row, int slice, __local uint *exchange)
{
    const uint lane = get_local_id(0) % 32;
    const Place own = {warp_row() + lane % 16, lane / 16 * CHUNK}, fixed = {row, 2 * slice * CHUNK};
    return load_matrices(swizzled(stage, own, fixed), false, exchange);
}

// The two fragments of the warp's 16 columns from `col` on.
INLINE uint4 read_b(__local uint4 *stage, int col, int slice, __local uint *exchange)
{
    const uint lane = get_local_id(0) % 32;
    const Place fixed = {col, 2 * slice * CHUNK};
#if B_ALONG_TERMS
    const Place own = {warp_col() + lane / 16 * 8 + lane % 8, lane / 8 % 2 * CHUNK};
    return load_matrices(chunk_of_b(stage, own, fixed), false, exchange);
#elif ITEM_SIZE == 2
    const Place own = {warp_col() + lane / 16 * 8, lane % 16};
    return load_matrices(chunk_of_b(stage, own, fixed), true, exchange);
#else
    // ldmatrix transposes only values of 16 bits.
    const Place own = {warp_col(), lane % 4};
    __local const uint *words = (__local const uint *)chunk_of_b(stage, own, fixed) + lane / 4;
    return (uint4)(words[0], words[16 * B_PITCH], words[8], words[16 * B_PITCH + 8]);
#endif
}

#if ARITHMETIC == SPLIT_FLOATS
INLINE float plain_b(const Extents extents, Column column, INDEX term, __private const Operands *from)
{
    const Source source = find_b(extents, column, term);
    return source.exists ? from->b[source.offset] : 0;
}

// A missing pixel is NaN in all its channels, so a first look at each step finds most.
INLINE bool holds_nan(const Extents extents, Tile tile, uint col, __private const Operands *from)
{
    const Column column = locate_b(extents, tile.matrix, tile.col + col, 0);
    bool found = false;
    KEEP_LOOP for (int in_step = 0; in_step < STEP && !found; ++in_step)
        _Pragma("unroll 4") for (INDEX step = tile.first_term; step < tile.end_term; step += STEP)
            found |= isnan(plain_b(extents, column, step + in_step, from));
    return found;
}

// One of a tile's sums, from operands that are not split.
INLINE float plain_product(const Extents extents, Tile tile, uint row, uint col,
                           __private const Operands *from)
{
    const Column column = locate_b(extents, tile.matrix, tile.col + col, 0);
    __global const float *const unsplit = A_IN_BULK ? from->aside : from->a;
    float sum = 0;
    KEEP_LOOP for (INDEX term = tile.first_term; term < tile.end_term && !isnan(sum); ++term) {
        const Source a = find_a(extents, tile.matrix, tile.row + row, term);
        sum = (a.exists ? unsplit[a.offset] : 0) * plain_b(extents, column, term, from) + sum;
    }
    return sum;
}
#endif
