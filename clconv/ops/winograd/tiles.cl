// Where Winograd's tiles lie, and how to compute one without the transforms.
//
// Layout      A tile's outputs lie DILATION apart along each axis, so DILATION tiles interleave in a band.
//             Tiles are numbered in the order image, d, h, w.
// Defines     TILE_D, TILE_H, TILE_W      outputs in a tile
// Extents     TILES_D, TILES_H, TILES_W   tiles in an image
#include "epilogue.cl"
#include "plain_sum.cl"

INLINE INDEX first_output(INDEX tile, int outputs, INDEX dilation)
{
    const INDEX phase = peel(&tile, dilation);
    return tile * outputs * dilation + phase;
}

// A tile's first output. Past the last tile, `image` is BATCH or more.
INLINE Position nth_tile(const Extents extents, INDEX number)
{
    Position at;
    at.w = first_output(peel(&number, TILES_W), TILE_W, DILATION_W);
    at.h = first_output(peel(&number, TILES_H), TILE_H, DILATION_H);
    at.d = first_output(peel(&number, TILES_D), TILE_D, DILATION_D);
    at.image = number;
    return at;
}

INLINE Position in_tile(const Extents extents, Position first, INDEX d, INDEX h, INDEX w)
{
    return moved(first, d * DILATION_D, h * DILATION_H, w * DILATION_W);
}

// The transforms mix a tile's values, so one NaN or Inf reaches outputs whose windows never hold it.
// The owner of a tile that came out non-finite calls this to store the plain sums over it.
INLINE void recompute_tile(const Extents extents, __global const STORED *input,
                           __global const STORED *weights, EPILOGUE_PARAMETERS(),
                           __global STORED *output, INDEX filter, Position first)
{
    KEEP_LOOP for (int i = 0; i < TILE_D * TILE_H * TILE_W; ++i) {
        const Position at = in_tile(extents, first, i / (TILE_H * TILE_W), i / TILE_W % TILE_H, i % TILE_W);
        if (in_output(extents, at)) {
            const REAL sum = plain_sum(extents, input, weights, filter, window_corner(extents, at));
            const Finisher finisher = finisher_of(extents, EPILOGUE_ARGUMENTS, one_item(filter));
            store_finished(extents, output, EPILOGUE_ARGUMENTS, finisher, output_offset(extents, filter, at),
                           0, &sum, 1);
        }
    }
}
