// The GEMM core for any device. See interface.cl.
//
// Operands    A_ITEM, B_ITEM   their types in memory
//             A_ALONG_TERMS   whether load_a's four values run along the terms, or along the rows
//             load_a(values, extents, a, matrix, row, term)    zero past TERMS, anything past ROWS
//             load_b(values, extents, b, column, term)         zero past TERMS, anything past COLS
//             B_VECTOR is 1 or 4 columns, and C_VECTOR 4
// Layout      a_tiles, b_tiles (local): [2][STEP][rows or columns]. The group multiplies one side while
//             the next step's values travel through registers to the other: one barrier a step.
// Work-item   owns a block of the tile, and loads one column of b
// Defines     those of block.cl
// Extents     CHAIN_TERMS  terms after which the sums join their totals and start again from zero,
//                          which bounds rounding error; a multiple of STEP
#include "gemm/interface.cl"
#include "gemm/tiled/block.cl"

// Quads that run along the terms are stored transposed; the padding spreads them over the banks.
#define A_PITCH (TILE_ROWS / 4 + A_ALONG_TERMS)
#define A_QUADS (TILE_ROWS * STEP / 4)
#define A_LOADS CEIL_DIV(A_QUADS, GROUP_SIZE)
#define B_LANES (TILE_COLS / B_VECTOR)
#define B_TERMS_AT_ONCE (GROUP_SIZE / B_LANES)
#define B_LOADS CEIL_DIV(STEP, B_TERMS_AT_ONCE)

typedef struct {
    REAL a[A_LOADS][4], b[B_LOADS][B_VECTOR];
} InFlight;

INLINE uint a_quad_row(uint quad) { return A_ALONG_TERMS ? quad / (STEP / 4) : quad % (TILE_ROWS / 4) * 4; }
INLINE uint a_quad_term(uint quad) { return A_ALONG_TERMS ? quad % (STEP / 4) * 4 : quad / (TILE_ROWS / 4); }

INLINE void fetch(__private InFlight *next, const Extents extents, __global const A_ITEM *a,
                  __global const B_ITEM *b, Tile tile, Column column, INDEX first_term)
{
    const uint lane = get_local_id(0);
    UNROLL(i, A_LOADS) {
        const uint quad = lane + i * GROUP_SIZE;
        if (exists(quad, A_QUADS, GROUP_SIZE))
            load_a(next->a[i], extents, a, tile.matrix, tile.row + a_quad_row(quad),
                   first_term + a_quad_term(quad));
    }
    UNROLL(i, B_LOADS) {
        const int term = lane / B_LANES + i * B_TERMS_AT_ONCE;
        if (exists(term, STEP, B_TERMS_AT_ONCE))
            load_b(next->b[i], extents, b, column, first_term + term);
    }
}

INLINE void stash(__private const InFlight *next, __local REAL4 *a_tile, __local REAL4 *b_tile)
{
    const uint lane = get_local_id(0);
    UNROLL(i, A_LOADS) {
        const uint quad = lane + i * GROUP_SIZE, row = a_quad_row(quad), term = a_quad_term(quad);
        if (!exists(quad, A_QUADS, GROUP_SIZE))
            continue;
        if (A_ALONG_TERMS) {
            UNROLL(j, 4) ((__local REAL *)a_tile)[(term + j) * A_PITCH * 4 + row] = next->a[i][j];
        } else {
            a_tile[term * A_PITCH + row / 4] = vload4(0, next->a[i]);
        }
    }
    UNROLL(i, B_LOADS) {
        const uint term = lane / B_LANES + i * B_TERMS_AT_ONCE, slot = term * B_LANES + lane % B_LANES;
        if (!exists(term, STEP, B_TERMS_AT_ONCE))
            continue;
#if B_VECTOR == 4
        b_tile[slot] = vload4(0, next->b[i]);
#else
        ((__local REAL *)b_tile)[slot] = next->b[i][0];
#endif
    }
}

BLOCK_KERNEL void multiply(const Extents extents, __global const A_ITEM *restrict a,
                           __global const B_ITEM *restrict b, RESULT_PARAMETERS(restrict),
                           const INDEX first_col)
{
    __local REAL4 a_tiles[2][STEP * A_PITCH], b_tiles[2][STEP * TILE_COLS / 4];

    const Tile tile = tile_numbered(extents, get_group_id(0));
    const uint lane = get_local_id(0);
    const uint down = lane_down(lane), across = lane_across(lane);
    const Column column = locate_b(extents, tile.matrix, tile.col + lane % B_LANES * B_VECTOR, first_col);

    InFlight next;
    fetch(&next, extents, a, b, tile, column, tile.first_term);
    REAL4 totals[ITEM_ROWS][ITEM_QUADS] = {{0}};
    INDEX term = tile.first_term;
    int side = 0;
    KEEP_LOOP for (INDEX chain = 0; chain < PART_TERMS; chain += CHAIN_TERMS) {
        REAL4 sums[ITEM_ROWS][ITEM_QUADS] = {{0}};
        const INDEX end_of_chain = min(term + CHAIN_TERMS, tile.end_term);
        KEEP_LOOP for (; term < end_of_chain; term += STEP, side ^= 1) {
            stash(&next, a_tiles[side], b_tiles[side]);
            // Ahead of the barrier, the loads cannot be sunk below the arithmetic that hides them.
            if (term + STEP < tile.end_term)
                fetch(&next, extents, a, b, tile, column, term + STEP);
            barrier(CLK_LOCAL_MEM_FENCE);
            add_step(sums, a_tiles[side] + down, A_PITCH, b_tiles[side] + across, TILE_COLS / 4);
        }
        UNROLL(i, ITEM_ROWS) UNROLL(quad, ITEM_QUADS) totals[i][quad] += sums[i][quad];
    }

    UNROLL(quad, ITEM_QUADS) UNROLL(i, ITEM_ROWS) {
        REAL sums[4];
        vstore4(totals[i][quad], 0, sums);
        store_inside(extents, RESULT_ARGUMENTS, tile, (down + i / 4 * LANES_DOWN) * 4 + i % 4,
                     (across + quad * LANES_ACROSS) * 4, first_col, sums);
    }
}
