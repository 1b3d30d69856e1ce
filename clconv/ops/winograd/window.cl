// Read the input under one tile.
//
// Defines     those of tiles.cl and transform.cl
#include "winograd/tiles.cl"
#include "winograd/transform.cl"

// Zeros stand for the padding, and for all of it past the last tile or unless `wanted`.
INLINE void load_window(REAL window[FROM_D][FROM_H][FROM_W], const Extents extents,
                        __global const STORED *input, INDEX channel, INDEX tile, bool wanted)
{
    const Position corner = window_corner(extents, nth_tile(extents, tile));
    input += input_offset(extents, channel, corner);
    wanted &= corner.image < BATCH;
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, FROM_W) {
        const bool inside = wanted & in_input(extents, in_tile(extents, corner, d, h, w));
        const INDEX offset = input_offset(extents, 0, in_tile(extents, (Position){0}, d, h, w));
        window[d][h][w] = load_item(input + offset, inside);
    }
}
