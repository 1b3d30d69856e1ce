// The GEMM core on tensor cores. See interface.cl; `first_col` is always 0.
//
// Operands    ITEM, ITEM_SIZE   the type of a and b in memory, as items.cl has it, and its bytes
//             find_a(extents, matrix, row, term)   a Source: none past TERMS, anything valid past ROWS
//             find_b(extents, column, term)        a Source: none past TERMS, anything valid past COLS
//             find_units(extents, matrix, col, term)   for SPLIT_HALVES: an offset in `aside`
//             aside   a third buffer, for what an arithmetic or a loader needs besides
//             A_VECTOR   the aligned neighbours along the terms that move together. B_ALONG_TERMS and
//                 C_ALONG_ROWS say where those of b and c do not run along the columns. Without C_STAGED,
//                 c moves in pairs along the columns.
// Layout      `shared` (local) holds STAGES steps of the operands, as stages.cl describes: the group
//             multiplies one while copies fill the others. Afterwards it serves results.cl.
// Warp        owns WARP_ROWS x WARP_COLS of the tile
// Defines     the above, where STEP is the terms in 128 bytes      LOCAL_CHUNKS, the size of `shared`
//             and those of arithmetic.cl and primitives.cl
#define WARPGROUPS 0
#define A_IN_BULK 0
#define B_IN_PATCHES 0
#define TURNED 0
#define COPY_LANES GROUP_SIZE
#define STORE_LANES GROUP_SIZE
#define PIECE_ROWS TILE_ROWS
#define PIECE_COLS TILE_COLS
#include "gemm/interface.cl"
#include "gemm/mma/stages.cl"
#include "gemm/mma/results.cl"

#define DOWN (WARP_ROWS / 16)
#define ACROSS (WARP_COLS / 8)

INLINE void multiply_run(float4 totals[DOWN][ACROSS], __local uint4 *stage, int first_slice,
                         __local uint *exchange)
{
    Fragment a[RUN], b[ACROSS][RUN];
    EACH(j, ACROSS / 2) EACH(slice, RUN) {
        const Fragment pair = prepare(read_b(stage, 16 * j, first_slice + slice, exchange), false);
        b[2 * j][slice] = pair;
        b[2 * j + 1][slice] = (Fragment){pair.main.zwxy, pair.crossed.zwxy};
    }
    __local const float2 *const pairs =
        (__local const float2 *)(units_in(stage) + warp_col()) + get_local_id(0) % 4;
    float2 units[ACROSS];
    UNROLL(j, ACROSS) units[j] = B_BANDED ? pairs[4 * j] : 1;
    EACH(i, DOWN) {
        EACH(slice, RUN)
            a[slice] = prepare(read_a(stage, 16 * i, first_slice + slice, exchange), true);
        EACH(j, ACROSS) totals[i][j] = add_run(totals[i][j], a, b[j], units[j], exchange);
    }
}

BLOCK_KERNEL void multiply(const Extents extents, __global const ITEM *restrict a,
                           __global const ITEM *restrict b, __global const float *restrict aside,
                           RESULT_PARAMETERS(restrict))
{
    __local uint4 shared[LOCAL_CHUNKS] __attribute__((aligned(128)));
    __local uint exchange[EXCHANGE_WORDS];

    const Tile tile = tile_numbered(extents, get_group_id(0));
    const INDEX first_term = tile.first_term, end_term = tile.end_term;
    Operands from = {a, b, aside};
    aim_at(&from, extents, tile);

    KEEP_LOOP for (int stage = 0; stage < STAGES - 1; ++stage) {
        if (first_term + stage * STEP < end_term)
            copy_step(shared + stage * STAGE_CHUNKS, extents, &from, first_term + stage * STEP);
        commit_copies();
    }
    float4 totals[DOWN][ACROSS] = {{0}};
    int stage = 0, spare = STAGES - 1;
    KEEP_LOOP for (INDEX term = first_term; term < end_term; term += STEP) {
        AWAIT_COPIES(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        const INDEX ahead = term + (STAGES - 1) * STEP;
        if (ahead < end_term)
            copy_step(shared + spare * STAGE_CHUNKS, extents, &from, ahead);
        commit_copies();
        EACH(run, SLICES / RUN) multiply_run(totals, shared + stage * STAGE_CHUNKS, run * RUN, exchange);
        spare = stage;
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }

    __local float *const lines = (__local float *)shared;
    const uint lane = get_local_id(0) % 32;
    if (C_STAGED)
        barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL(i, DOWN) UNROLL(lower, 2) UNROLL(j, ACROSS) {
        const uint row = warp_row() + 16 * i + 8 * lower + lane / 4, col = warp_col() + 8 * j + lane % 4 * 2;
        const float4 sums = totals[i][j];
        const float pair[2] = {lower ? sums.z : sums.x, lower ? sums.w : sums.y};
        unload_pair(extents, RESULT_ARGUMENTS, tile, row, col, pair, lines);
    }
    if (C_STAGED) {
        barrier(CLK_LOCAL_MEM_FENCE);
        store_piece(extents, RESULT_ARGUMENTS, tile, lines, &from);
    }
}
