// Convgemm by warpgroups whose operands the copy engine fetches, from tensors with the channels last.
//
// Layout      A tile's columns are a box of BOX_N x BOX_D x BOX_H x BOX_W outputs. What one tap reads for
//             those is a strided box of the input, so one instruction copies a step, with its padding.
//             Each tap's channels are filled up to whole steps. `aside` has two maps for each work-group.
// Defines     PATCH_TAPS is 1, for terms.cl
// Extents     BOX_x
#include "convgemm/finished.cl"
#include "convgemm/weights.cl"
#include "convgemm/windows.cl"

#define ITEM STORED
#define ITEM_SIZE ITEM_BYTES

INLINE Position first_in_box(const Extents extents, INDEX col)
{
    INDEX box = (UNSIGNED)col / TILE_COLS;
    Position at;
    at.w = peel(&box, CEIL_DIV(OUT_W, BOX_W)) * BOX_W;
    at.h = peel(&box, CEIL_DIV(OUT_H, BOX_H)) * BOX_H;
    at.d = peel(&box, CEIL_DIV(OUT_D, BOX_D)) * BOX_D;
    at.image = box * BOX_N;
    return at;
}

INLINE void store_c(const Extents extents, RESULT_PARAMETERS(), INDEX group, INDEX row, INDEX col,
                    INDEX first_col, const float sums[C_VECTOR])
{
    INDEX image = (UNSIGNED)col % TILE_COLS;
    const INDEX w = peel(&image, BOX_W), h = peel(&image, BOX_H), d = peel(&image, BOX_D);
    Position at = moved(first_in_box(extents, col), d, h, w);
    at.image += image;
    if (image < BOX_N && at.image < BATCH && in_output(extents, at))
        store_neighbours(extents, RESULT_ARGUMENTS, group * FILTERS + row, at, sums);
}

#include "gemm/wgmma/steps.cl"

// Three axes deal the filters out as row_dealt_to does. Past a tap's channels come the next tap's weights,
// which meet only zeros.
#define DEALT (C_DEALT ? C_VECTOR : 2)
INLINE Boxed weights_in_boxes(const Extents extents, __global const ITEM *weights)
{
    const ulong row = WEIGHT_PITCH_O;
    return (Boxed){weights, ITEM_SIZE == 4, {WEIGHT_PITCH_O, 2, 4, DEALT / 2, GROUPS * FILTERS / (4 * DEALT)},
                   {STEP, 2, 4, DEALT / 2, TILE_ROWS / (4 * DEALT)}, {1, 1, 1, 1, 1},
                   {1, row, DEALT * row, 2 * row, 4 * DEALT * row}};
}

INLINE Boxed input_in_boxes(const Extents extents, __global const ITEM *input)
{
    const ulong pixel = GROUPS * CHANNELS;
    return (Boxed){input, ITEM_SIZE == 4, {GROUPS * CHANNELS, IN_W, IN_H, IN_D, BATCH},
                   {STEP, BOX_W, BOX_H, BOX_D, BOX_N}, {1, STRIDE_W, STRIDE_H, STRIDE_D, 1},
                   {1, pixel, pixel * IN_W, pixel * IN_W * IN_H, pixel * IN_W * IN_H * IN_D}};
}

// One warp serves each operand. It drafts its map where its first box will land.
INLINE void copy_boxes(__local uint4 *stage, __local ulong *full, const Extents extents,
                       __private const Operands *from, INDEX number, bool is_first)
{
    const uint warp = copy_lane() / 32;
    __global const uint4 *const map = (__global const uint4 *)from->aside + (2 * get_group_id(0) + warp) * 8;
    const Term term = nth_term(extents, number);
    if (warp == 0) {
        const int corner[5] = {weight_offset(extents, 0, term.channel, term.d, term.h, term.w), 0, 0, 0,
                               (from->matrix * FILTERS + from->first_row) / (4 * DEALT)};
        if (is_first)
            make_map(map, stage, weights_in_boxes(extents, from->a));
        if (copy_lane() == 0)
            copy_box(stage, map, weights_in_boxes(extents, from->a), corner, full);
    } else if (warp == 1) {
        const Position at = moved(window_corner(extents, first_in_box(extents, from->first_col)),
                                  term.d * DILATION_D, term.h * DILATION_H, term.w * DILATION_W);
        const int corner[5] = {from->matrix * CHANNELS + term.channel, at.w, at.h, at.d, at.image};
        if (is_first)
            make_map(map, stage + A_CHUNKS, input_in_boxes(extents, from->b));
        if (copy_lane() == 32)
            copy_box(stage + A_CHUNKS, map, input_in_boxes(extents, from->b), corner, full);
    }
}

#include "gemm/wgmma/core.cl"
