// What the GEMM cores that are kernels have in common. A file defines the operands, and then includes a core.
//
// Maths       c[matrix, row, col] = sum over term of a[matrix, row, term] * b[matrix, term, col]
// Operands    locate_b(extents, matrix, col, first_col)   the Column that a work-item keeps reading
//             RESULT_PARAMETERS(qualifier), RESULT_ARGUMENTS   the buffers that store_c needs
//             store_c(extents, RESULT_ARGUMENTS, matrix, row, col, first_col, sums)
//             `first_col` says where a slab's columns lie in the whole problem. Each core lists how it
//             reads a and b: through registers, or by copies straight into local memory.
// Work-group  owns a TILE_ROWS x TILE_COLS tile of c, over one of PARTS ranges of the terms.
//             Part p of matrix m is stored as matrix m * PARTS + p.
// Defines     TILE_ROWS, TILE_COLS       STEP   terms in local memory at once
//             B_VECTOR, C_VECTOR   the aligned neighbours that move together
// Extents     ROWS, COLS, TERMS, PARTS       PART_TERMS   terms in a part; a multiple of STEP
#include "common.cl"

// A work-group's share of the products.
typedef struct {
    INDEX row, col, c_matrix, matrix, first_term, end_term;
} Tile;

INLINE Tile tile_numbered(const Extents extents, INDEX rest)
{
    // Rows change fastest, so the groups that share a tile of b run together and find it in the cache.
    Tile tile;
    tile.row = peel(&rest, CEIL_DIV(ROWS, TILE_ROWS)) * TILE_ROWS;
    tile.col = peel(&rest, CEIL_DIV(COLS, TILE_COLS)) * TILE_COLS;
    tile.c_matrix = rest;
    tile.first_term = peel(&rest, PARTS) * PART_TERMS;
    tile.end_term = min(tile.first_term + PART_TERMS, TERMS);
    tile.matrix = rest;
    return tile;
}

// Returns whether these sums exist.
INLINE bool store_inside(const Extents extents, RESULT_PARAMETERS(), Tile tile, uint row, uint col,
                         INDEX first_col, const REAL sums[C_VECTOR])
{
    const bool is_inside = exists(tile.row + row, ROWS, TILE_ROWS) && exists(tile.col + col, COLS, TILE_COLS);
    if (is_inside)
        store_c(extents, RESULT_ARGUMENTS, tile.c_matrix, tile.row + row, tile.col + col, first_col, sums);
    return is_inside;
}
