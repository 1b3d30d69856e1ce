// The warpgroup that only loads. It fills the stages in turn, as fast as the others empty them.
//
// Operands    With A_IN_BULK, a has LAID_ROWS rows in a plane, and for SPLIT_FLOATS `aside` has it unsplit.
//             Otherwise the loader rounds or splits its floats. SPLIT_HALVES come in bulk altogether.
//             With IN_BOXES, convgemm/boxes.cl has copy_boxes, which brings both operands ready.
#include "gemm/wgmma/steps.cl"

#define PREPARES (ITEM_SIZE == 4 && !A_IN_BULK)
#define AHEAD (STAGES < 6 ? STAGES - 2 : 4)  // steps that it begins before it prepares the first of them

// Each stage has two signals.
typedef struct {
    __local uint4 *chunks;
    __local ulong *full, *empty;
} Stages;

// A stage, and the phase that its signals have during this use of it.
typedef struct {
    uint stage, phase;
} Turn;

INLINE void advance(Turn *turn)
{
    *turn = turn->stage == STAGES - 1 ? (Turn){0, !turn->phase} : (Turn){turn->stage + 1, turn->phase};
}

INLINE __local uint4 *stage_of(Stages stages, Turn turn) { return stages.chunks + turn.stage * STAGE_CHUNKS; }

typedef struct {
    Operands from;
    INDEX tile, term, end_term;  // that it copies next
    Turn copying, preparing;
    uint turns, steps;  // it has begun a step in so many of its turns
} Loader;

INLINE void move_to_tile(Loader *loader, const Extents extents, INDEX number)
{
    const Tile tile = tile_numbered(extents, number);
    aim_at(&loader->from, extents, tile);
    loader->tile = number;
    loader->term = tile.first_term;
    loader->end_term = tile.end_term;
}

// Lines past the end keep what they held, and their sums are not stored.
INLINE void copy_in_bulk(__local uint4 *stage, __local ulong *full, const Extents extents,
                         __private const Operands *from, INDEX term)
{
#if A_IN_BULK && !IN_BOXES
    const uint lane = copy_lane(), rows = min(LAID_ROWS - from->first_row, (INDEX)TILE_ROWS);
    const INDEX step = from->matrix * CEIL_DIV(TERMS, STEP) + (UNSIGNED)term / STEP;
    const INDEX first = stepwise_chunk(step * PLANES + lane, LAID_ROWS, from->first_row, 0);
    if (lane < PLANES)
        copy_bulk(stage + lane * CROSSED_A, from->a + first * CHUNK, rows * 128, full);
#endif
#if B_BANDED
    const uint cols = min(COLS - from->first_col, (INDEX)TILE_COLS);
    const Source bands = find_b(extents, locate_b(extents, from->matrix, from->first_col, 0), term);
    if (lane == 32)
        copy_bulk(stage + A_CHUNKS, from->b + bands.offset, cols * 128, full);
    const INDEX units = find_units(extents, from->matrix, from->first_col, term);
    if (lane == 64)
        copy_bulk((__local uint4 *)units_in(stage), from->aside + units, 4 * cols, full);
#endif
}

// A work-item takes the chunks that it has copied itself, which it can see without a barrier.
INLINE void prepare_a(__local uint4 *stage)
{
    UNROLL(i, A_COPIES) {
        __local uint4 *const chunk = swizzled(stage, own_copy_of_a(), (Place){i * A_ROW_LANES});
        const Fragment ready = prepare(*chunk, true);
        *chunk = ready.main;
        if (ARITHMETIC == SPLIT_FLOATS)
            chunk[CROSSED_A] = ready.crossed;
    }
}

// Prepare the step that was begun AHEAD turns ago, and begin another. Returns whether there is more to do.
INLINE bool take_turn(Loader *loader, const Extents extents, Stages stages)
{
    if (PREPARES && loader->turns >= AHEAD) {
        AWAIT_COPIES(AHEAD - 1);
        prepare_a(stage_of(stages, loader->preparing));
        arrive(stages.full + loader->preparing.stage);
        advance(&loader->preparing);
    }
    if (loader->term >= loader->end_term && loader->tile + TILE_STRIDE < TILES)
        move_to_tile(loader, extents, loader->tile + TILE_STRIDE);
    if (loader->term < loader->end_term) {
        await_phase(stages.empty + loader->copying.stage, !loader->copying.phase);
        __local uint4 *const stage = stage_of(stages, loader->copying);
        __local ulong *const full = stages.full + loader->copying.stage;
#if IN_BOXES
        copy_boxes(stage, full, extents, &loader->from, loader->term, loader->steps == 0);
#else
        copy_in_bulk(stage, full, extents, &loader->from, loader->term);
        if (!B_BANDED)
            copy_step(stage, extents, &loader->from, loader->term);
#endif
#if B_IN_PATCHES
        if (loader->steps % SHARED_TAPS == 0)
            copy_patch(patch_of(stages.chunks, loader->steps), extents, &loader->from, loader->term);
#endif
        if (!PREPARES)
            arrive_after_copies(full);
        advance(&loader->copying);
        loader->term += STEP;
        ++loader->steps;
    }
    commit_copies();
    return ++loader->turns < loader->steps + AHEAD;
}
