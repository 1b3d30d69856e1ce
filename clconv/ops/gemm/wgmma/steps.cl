// How warpgroups multiply one step, in each form of mma/arithmetic.cl.
//
// Operands    The instruction's first operand is a, or b if the tiling is TURNED. Only the first can come
//             from registers. So where b must be rounded, split or gathered, it is the first, and HELD there.
// Warpgroup   owns 64 lines of the first operand in each of BLOCKS blocks, and all WIDTH of the second
// Defines     MULTIPLIERS, the work-items that multiply      TURNED
#ifndef STEPS_CL
#define STEPS_CL
#define WARPGROUPS 1
#define WARPGROUP 128
#define COPY_LANES WARPGROUP
#define HELD (ITEM_SIZE == 4 || B_IN_PATCHES)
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
INLINE void start_step(Block blocks[BLOCKS], __local uint4 *stage, uint4 held[BLOCKS][SLICES],
                       __local uint *exchange)
{
    EACH(slice, SLICES) EACH(i, BLOCKS) {
        const Slice a = along_terms(stage, 0, slice);
        Fragment b = prepare(held[i][slice], false);
        pin_words(&b.main);
        if (ARITHMETIC == SPLIT_FLOATS)
            pin_words(&b.crossed);
        publish_registers();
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
#else
        wgmma_f16(blocks[i].crossed, slice > 0, a, slice_of_b(stage, 0, slice ^ 1));
        if (slice % 2 == 0)
            wgmma_f16(blocks[i].main, slice > 0, a, b);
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
        EACH(j, WIDTH / 2) {
            const float2 units = read_units(stage, j / 4 * 8);
            const float sum = block->crossed[j] * (1 / REST_SCALE) + block->main[j];
            block->totals[j] += sum * (j % 2 ? units.y : units.x);
        }
#endif
        pin_sums(block->totals);
    }
}
#endif
