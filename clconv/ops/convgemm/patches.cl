// Convgemm by warpgroups that copy the input under a tile once for several taps, and not once for each.
//
// Layout      The output has the input's extents, so a tap's pixels are the tile's own, shifted. Numbered
//             through the batch, those of SHARED_TAPS taps lie in one range. A patch is that range in one
//             step's channels, and then zeros for the padding. With B_ALONG_TERMS it is [pixel][8], swizzled
//             as in stages.cl, and otherwise [channel][PIXELS]. PATCHES of them follow the stages.
// Defines     PATCH_TAPS    those along the last one or two axes; see terms.cl
//             SHARED_TAPS   the same, or 1 in the general form         PATCHES, PATCH_CHUNKS
//             PIXELS        of a patch, with its zeros. It is 8 more than a multiple of 32, for the banks.
#include "convgemm/copied.cl"
#include "gemm/wgmma/steps.cl"

#define PIXEL_VECTOR (B_ALONG_TERMS ? 1 : B_VECTOR)
#define ZERO_PIXEL (PIXELS - PIXEL_VECTOR)
// ldmatrix takes one line from each lane. Otherwise a lane reads from both its lines of a fragment.
#define OWN_LINES (B_ALONG_TERMS ? 1 : 2)

// The tap_bits in the padding, for each window from which a work-item reads.
typedef struct {
    uint outside[BLOCKS][OWN_LINES];
} Windows;

// The pixel that a term's tap reads for the tile's first column.
INLINE INDEX first_pixel(const Extents extents, INDEX first_col, Term term)
{
    const INDEX d = term.d * DILATION_D - PAD_D, h = term.h * DILATION_H - PAD_H;
    return first_col + (d * IN_H + h) * IN_W + term.w * DILATION_W - PAD_W;
}

// The first pixel of the patch that starts with this term's `number`. Copies must be aligned.
INLINE INDEX patch_start(const Extents extents, INDEX first_col, INDEX number)
{
    return first_pixel(extents, first_col, nth_term(extents, number)) & -PIXEL_VECTOR;
}

INLINE __local uint4 *patch_of(__local uint4 *shared, uint step)
{
    return shared + STAGES * STAGE_CHUNKS + step / SHARED_TAPS % PATCHES * PATCH_CHUNKS;
}

INLINE void copy_patch(__local uint4 *patch, const Extents extents, __private const Operands *from,
                       INDEX number)
{
    const uint lane = copy_lane();
    const INDEX start = patch_start(extents, from->first_col, number);
    const INDEX first_channel = nth_term(extents, number).channel;
    const INDEX channel = from->matrix * CHANNELS + first_channel;
#if B_ALONG_TERMS
    UNROLL(i, CEIL_DIV(PIXELS, COPY_LANES / 8)) {
        const Place own = {lane / 8, lane % 8 * CHUNK}, fixed = {i * COPY_LANES / 8};
        const INDEX line = own.line + fixed.line;
        const bool is_there = within(start + line, POSITIONS) & (line < ZERO_PIXEL);
        const Source source = {(start + line) * IN_PITCH_W + channel + own.term,
                               is_there & has_channel(extents, first_channel + own.term)};
        if (line < PIXELS)
            copy_items(swizzled(patch, own, fixed), 0, from->b, source, CHUNK);
    }
#else
    // 16 lanes run along the pixels, and the others along the channels.
    UNROLL(i, CEIL_DIV(PIXELS, 16 * B_VECTOR)) {
        const INDEX line = (16 * i + lane % 16) * B_VECTOR;
        const bool is_there = within(start + line, POSITIONS) & (line < ZERO_PIXEL);
        INDEX image = is_there ? start + line : 0;
        const INDEX pixel = peel(&image, IN_D * IN_H * IN_W);
        if (line < PIXELS)
            UNROLL(j, STEP * 16 / COPY_LANES) {
                const INDEX row = lane / 16 + j * COPY_LANES / 16;
                const Source source = {image * IN_PITCH_N + (channel + row) * IN_PITCH_C + pixel,
                                       is_there & has_channel(extents, first_channel + row)};
                copy_items(patch + row * (PIXELS / CHUNK) + line / CHUNK, line, from->b, source, B_VECTOR);
            }
    }
#endif
}

INLINE uint own_line(int block, int nth)
{
    const uint lane = get_local_id(0);
    return block * BLOCK_LINES + lane / 32 * 16 + (B_ALONG_TERMS ? lane % 16 : lane % 32 / 4 + 8 * nth);
}

INLINE Windows windows_of(const Extents extents, Tile tile)
{
    Windows windows;
    UNROLL(i, BLOCKS) UNROLL(j, OWN_LINES)
        windows.outside[i][j] = locate_b(extents, 0, tile.col + own_line(i, j), 0).outside;
    return windows;
}

INLINE uint4 read_fragment(__local uint4 *patch, const uint lines[OWN_LINES], int slice, __local uint *exchange)
{
    const uint lane = get_local_id(0) % 32;
#if B_ALONG_TERMS
    const Place own = {lines[0], lane / 16 * CHUNK}, fixed = {0, 2 * slice * CHUNK};
    return load_matrices(swizzled(patch, own, fixed), false, exchange);
#else
    uint words[4];
    UNROLL(i, 4) {
        const uint place = (8 * slice + i / 2 * 4 + lane % 4) * (4 / ITEM_SIZE) * PIXELS + lines[i % 2];
        __local const ushort *const halves = (__local const ushort *)patch + place;
        words[i] = ITEM_SIZE == 2 ? upsample(halves[PIXELS], halves[0]) : ((__local const uint *)patch)[place];
    }
    return vload4(0, words);
#endif
}

// The fragments for one of the taps of the patch that starts with this term's `number`.
INLINE void read_patch(uint4 held[BLOCKS][SLICES], __local uint4 *patch, const Extents extents, Tile tile,
                       Windows windows, INDEX number, int tap, __local uint *exchange)
{
    Term term = nth_term(extents, number);
    if (SHARED_TAPS > 1)
        term = (Term){term.channel, term.d, SHARED_TAPS > TAPS_W ? tap / TAPS_W : term.h, tap % TAPS_W};
    const uint bits = tap_bits(extents, 1u << term.d, 1u << term.h, 1u << term.w);
    const uint shift = first_pixel(extents, tile.col, term) - patch_start(extents, tile.col, number);
    EACH(i, BLOCKS) {
        uint lines[OWN_LINES];
        UNROLL(j, OWN_LINES) lines[j] = windows.outside[i][j] & bits ? ZERO_PIXEL : own_line(i, j) + shift;
        EACH(slice, SLICES) held[i][slice] = read_fragment(patch, lines, slice, exchange);
    }
}

#include "gemm/wgmma/core.cl"
