// The GEMM core on tensor cores, for warpgroups. Its operands are those of mma/core.cl, but without C_STAGED
// the tiling is TURNED, and c moves along the rows.
//
// Layout      `shared` (local) holds STAGES steps of the operands, and at its end the lines of results.cl for
//             each warpgroup, and the signals
// Work-group  owns every TILE_STRIDE-th tile. Its first MULTIPLIERS work-items multiply, and the last
//             warpgroup loads. Nothing keeps the warpgroups in step, so each one's pauses hide behind the
//             others' products.
//             The twins cannot wait for each other. There the first warpgroup also loads, between barriers.
// Defines     PIECE, the width that is stored at once       LOCAL_CHUNKS, LINES_CHUNKS
//             B_IN_PATCHES   whether b comes from convgemm/patches.cl, for SHARED_TAPS steps at a time
//             and those of steps.cl and loader.cl
// Extents     TILE_STRIDE      TILES, of all matrices and parts; none of those is empty
#include "gemm/wgmma/loader.cl"

// Only what comes in bulk reaches the tensor cores without a fence.
#define READS_PLAIN_COPIES (!IN_BOXES && !(A_IN_BULK && (HELD || B_BANDED)))
#define STORE_LANES WARPGROUP
#define PIECE_ROWS (TURNED ? PIECE : 64)
#define PIECE_COLS (TURNED ? 64 : PIECE)
#include "gemm/mma/results.cl"

#if C_STAGED
INLINE void store_tile(const Extents extents, RESULT_PARAMETERS(), Tile tile, Block blocks[BLOCKS],
                       __local float *lines, __private const Operands *from)
{
    EACH(i, BLOCKS) EACH(n, WIDTH / PIECE) {
        Tile piece = tile;
        piece.row += TURNED ? n * PIECE : first_line(i);
        piece.col += TURNED ? first_line(i) : n * PIECE;
        warpgroup_barrier();
        EACH(j, PIECE / 4)
            unload_pair(extents, RESULT_ARGUMENTS, piece, line_in_block() + j % 2 * 8,
                        j / 2 * 8 + (uint)get_local_id(0) % 4 * 2,
                        blocks[i].totals + n * PIECE / 2 + 2 * j, lines);
        warpgroup_barrier();
        store_piece(extents, RESULT_ARGUMENTS, piece, lines, from);
    }
}
#else
// The rows were dealt out, so a lane holds whole vectors of them.
INLINE void store_tile(const Extents extents, RESULT_PARAMETERS(), Tile tile, Block blocks[BLOCKS],
                       __local float *lines, __private const Operands *from)
{
    EACH(i, BLOCKS) EACH(lower, 2) EACH(span, WIDTH / (4 * C_VECTOR)) {
        float sums[C_VECTOR];
        UNROLL(k, C_VECTOR) sums[k] = blocks[i].totals[2 * (span * C_VECTOR + k / 2 * 2 + lower) + k % 2];
        store_inside(extents, RESULT_ARGUMENTS, tile, (4 * span + (uint)get_local_id(0) % 4) * C_VECTOR,
                     first_line(i) + line_in_block() + 8 * lower, 0, sums);
    }
}
#endif

INLINE void load_if_twin(Loader *loader, const Extents extents, Stages stages)
{
#if !NATIVE
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) < COPY_LANES)
        take_turn(loader, extents, stages);
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

BLOCK_KERNEL void multiply(const Extents extents, __global const ITEM *restrict a,
                           __global const ITEM *restrict b, __global const float *restrict aside,
                           RESULT_PARAMETERS(restrict))
{
    __local uint4 shared[LOCAL_CHUNKS] __attribute__((aligned(1024)));
    __local uint exchange[EXCHANGE_WORDS];
    __local ulong *const signals = (__local ulong *)(shared + LOCAL_CHUNKS - STAGES);
    const Stages stages = {shared, signals, signals + STAGES};
    const uint lane = get_local_id(0);
    if (lane < STAGES) {
        expect_arrivals(stages.full + lane, PREPARES ? COPY_LANES / 32 : COPY_LANES);
        expect_arrivals(stages.empty + lane, MULTIPLIERS / 32);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    Loader loader = {{a, b, aside}, get_group_id(0) - TILE_STRIDE};
    if (NATIVE && lane >= MULTIPLIERS) {
        give_registers();
        KEEP_LOOP while (take_turn(&loader, extents, stages))
            ;
        AWAIT_COPIES(0);
        return;
    }
    take_registers();
    KEEP_LOOP for (int i = 0; i < AHEAD; ++i)
        load_if_twin(&loader, extents, stages);

    __local uint4 *const lines = shared + LOCAL_CHUNKS - STAGES - (lane / WARPGROUP + 1) * LINES_CHUNKS;
    Turn turn = {0};
    uint steps = 0;
    KEEP_LOOP for (INDEX number = get_group_id(0); number < TILES; number += TILE_STRIDE) {
        const Tile tile = tile_numbered(extents, number);
        Block blocks[BLOCKS] = {{{0}}};
#if B_IN_PATCHES
        const Windows windows = windows_of(extents, tile);
#endif
        INDEX term = tile.first_term;
        KEEP_LOOP do {
            EACH(tap, SHARED_TAPS) {
                load_if_twin(&loader, extents, stages);
                await_phase(stages.full + turn.stage, turn.phase);
                if (READS_PLAIN_COPIES)
                    publish_memory();
                uint4 held[BLOCKS][SLICES];
#if B_IN_PATCHES
                read_patch(held, patch_of(shared, steps), extents, tile, windows, term, tap, exchange);
#elif HELD
                EACH(i, BLOCKS) EACH(slice, SLICES)
                    held[i][slice] = read_b(stage_of(stages, turn), i * BLOCK_LINES, slice, exchange).xzyw;
#endif
                multiply_step(blocks, stage_of(stages, turn), held, exchange);
                arrive(stages.empty + turn.stage);
                advance(&turn);
            }
            steps += SHARED_TAPS;
        } while ((term += SHARED_TAPS * STEP) < tile.end_term);
        store_tile(extents, RESULT_ARGUMENTS, tile, blocks, (__local float *)lines, &loader.from);
    }
}
