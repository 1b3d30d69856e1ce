// How warpgroups multiply one step, in each form of mma/arithmetic.cl.
//
// Operands    The instruction's first operand is a, or b if the tiling is TURNED. Only the first can come
//             from registers. So where b must be rounded, split or gathered, it is the first, and HELD there.
//             With SPLIT_HALVES it is the first too, so that a lane needs only two units.
// Warpgroup   owns 64 lines of the first operand in each of BLOCKS blocks, and all WIDTH of the second
// Defines     MULTIPLIERS, the work-items that multiply      TURNED
#ifndef STEPS_CL
#define STEPS_CL
#define WARPGROUPS 1
#define WARPGROUP 128
#define COPY_LANES WARPGROUP
#define HELD (ITEM_SIZE == 4 && !IN_BOXES || B_IN_PATCHES)
#include "gemm/interface.cl"
#include "gemm/mma/stages.cl"
#include "gemm/wgmma/primitives.cl"

#define BLOCK_LINES (MULTIPLIERS / 2)
#define BLOCKS ((TURNED ? TILE_COLS : TILE_ROWS) / BLOCK_LINES)
#define CROSSED_A (A_CHUNKS + B_CHUNKS)  // where SPLIT_FLOATS keeps the rests of a in a stage

// The split forms make a step's products in `main` and `crossed`, and then add those to the totals.
typedef struct {
    float totals[WIDTH / 2], main[WIDTH / 2], crossed[WIDTH / 2];
} Block;

INLINE uint first_line(int block) { return block * BLOCK_LINES + (uint)get_local_id(0) / WARPGROUP * 64; }

// The upper one of a lane's two lines of sums.
INLINE uint line_in_block(void)
{
    const uint lane = get_local_id(0) % WARPGROUP;
    return lane / 32 * 16 + lane % 32 / 4;
}

INLINE Slice along_terms(__local const uint4 *stage, uint start, int slice)
{
    return (Slice){stage, start + 2 * slice, 1, 64, true};
}

// In each of its layouts, 64 lines take 512 chunks.
INLINE Slice slice_of_b(__local const uint4 *stage, uint line, int slice)
{
    const uint start = A_CHUNKS + 8 * line;
    if (B_ALONG_TERMS)
        return along_terms(stage, start, slice);
    return B_BANDED ? (Slice){stage, start + 16 * slice, 8, STEP, false, true}
                    : (Slice){stage, start + 128 * slice, 8 * STEP, 64, true, true};
}

#if HELD
// The slices that are prepared together. Their products run while the next ones are.
#define FENCED (ARITHMETIC == SPLIT_FLOATS ? 2 : 1)

INLINE Fragment pinned(Fragment fragment)
{
    pin_words(&fragment.main);
    if (ARITHMETIC == SPLIT_FLOATS)
        pin_words(&fragment.crossed);
    return fragment;
}

INLINE void start_step(Block blocks[BLOCKS], __local uint4 *stage, uint4 held[BLOCKS][SLICES],
                       __local uint *exchange)
{
    Fragment ready[BLOCKS][SLICES];
    EACH(slice, SLICES) EACH(i, BLOCKS) {
        if (i == 0 && slice % FENCED == 0) {
            EACH(next, FENCED) EACH(j, BLOCKS)
                ready[j][slice + next] = pinned(prepare(held[j][slice + next], false));
            publish_registers();
        }
        const Slice a = along_terms(stage, 0, slice);
        const Fragment b = ready[i][slice];
#if ARITHMETIC == HALVES
        wgmma_held_f16(blocks[i].totals, true, b.main, a, exchange);
#elif ARITHMETIC == BFLOATS
        wgmma_held_bf16(blocks[i].totals, true, b.main, a, exchange);
#elif ARITHMETIC == ROUNDED
        wgmma_held_tf32(blocks[i].totals, true, b.main, a, exchange);
#else
        wgmma_held_bf16(blocks[i].main, slice > 0, b.crossed, along_terms(stage, CROSSED_A, slice), exchange);
        wgmma_held_tf32(blocks[i].main, true, b.main, a, exchange);
#endif
    }
}
#else
INLINE void start_step(Block blocks[BLOCKS], __local uint4 *stage, uint4 held[BLOCKS][SLICES],
                       __local uint *exchange)
{
    publish_registers();
    EACH(slice, SLICES) EACH(i, BLOCKS) {
        const Slice a = along_terms(stage, TURNED ? 0 : 8 * first_line(i), slice);
        const Slice b = slice_of_b(stage, TURNED ? first_line(i) : 0, slice);
#if ARITHMETIC == HALVES
        wgmma_f16(blocks[i].totals, true, TURNED ? b : a, TURNED ? a : b);
#elif ARITHMETIC == BFLOATS
        wgmma_bf16(blocks[i].totals, true, TURNED ? b : a, TURNED ? a : b);
#elif ARITHMETIC == ROUNDED
        wgmma_tf32(blocks[i].totals, true, TURNED ? b : a, TURNED ? a : b);
#else
        wgmma_f16(blocks[i].crossed, slice > 0, slice_of_b(stage, first_line(i), slice ^ 1), a);
        if (slice % 2 == 0)
            wgmma_f16(blocks[i].main, slice > 0, b, a);
#endif
    }
}
#endif

INLINE void multiply_step(Block blocks[BLOCKS], __local uint4 *stage, uint4 held[BLOCKS][SLICES],
                          __local uint *exchange)
{
    start_step(blocks, stage, held, exchange);
    await_products();
    UNROLL(i, BLOCKS) {
        Block *const block = blocks + i;
#if ARITHMETIC == SPLIT_FLOATS
        pin_sums(block->main);
        EACH(j, WIDTH / 2) block->totals[j] += block->main[j] * (1 / (LIFT * LIFT));
#elif ARITHMETIC == SPLIT_HALVES
        pin_sums(block->main);
        pin_sums(block->crossed);
        __local const float *const own = units_in(stage) + first_line(i) + line_in_block();
        const float2 units = (float2)(own[0], own[8]);
        EACH(j, WIDTH / 2) {
            const float sum = block->crossed[j] * (1 / REST_SCALE) + block->main[j];
            block->totals[j] += sum * (j / 2 % 2 ? units.y : units.x);
        }
#endif
        pin_sums(block->totals);
    }
}
#endif
