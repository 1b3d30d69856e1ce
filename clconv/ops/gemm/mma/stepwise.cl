// Operand a laid out beforehand as the stages hold it, so that a step of any tile is one run in memory.
//
// Layout      [matrix][step][plane][row][8 chunks], swizzled as in stages.cl. SPLIT_FLOATS has a plane of
//             heads and one of what is crossed.
#ifndef STEPWISE_CL
#define STEPWISE_CL
#include "common.cl"

// Where a chunk lies. `plane` is numbered through all steps and matrices.
INLINE INDEX stepwise_chunk(INDEX plane, INDEX rows, INDEX row, INDEX chunk)
{
    return (plane * rows + row) * 8 + (chunk ^ row & 7);
}

// A lane's sums are pairs of rows that lie 8 apart. Rows are dealt out to the lines of a stage so that each
// lane gets `run` neighbours instead.
INLINE uint row_dealt_to(uint line, uint run)
{
    return line / (4 * run) * (4 * run) + line % 8 / 2 * run + line / 8 % (run / 2) * 2 + line % 2;
}

#endif
