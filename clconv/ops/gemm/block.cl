// A work-item's register block of a matrix product whose operands are in local memory.
//
// Defines     ITEM_ROWS, ITEM_COLS   the block's extents; multiples of 4
#include "common.cl"

// Lanes zigzag over pairs of rows, so that each operand's quad is shared within every four lanes.
// NVIDIA's local memory serves such a 16-byte read in half the cycles.
INLINE uint lane_down(uint lane, uint lanes_across) { return lane / (2 * lanes_across) * 2 + lane % 2; }
INLINE uint lane_across(uint lane, uint lanes_across) { return lane / 2 % lanes_across; }

// One term of the product. The work-item's quads of each operand lie `gap` quads apart.
INLINE void add_outer_product(REAL sums[ITEM_ROWS][ITEM_COLS], __local const REAL4 *a_quads, int a_gap,
                              __local const REAL4 *b_quads, int b_gap)
{
    REAL a[ITEM_ROWS], b[ITEM_COLS];
    UNROLL(quad, ITEM_ROWS / 4) vstore4(a_quads[quad * a_gap], quad, a);
    UNROLL(quad, ITEM_COLS / 4) vstore4(b_quads[quad * b_gap], quad, b);
    UNROLL(i, ITEM_ROWS) UNROLL(j, ITEM_COLS) sums[i][j] = a[i] * b[j] + sums[i][j];
}
