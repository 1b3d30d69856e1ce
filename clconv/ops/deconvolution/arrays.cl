// The steps of a deconvolution that need no transform.
//
// Layout      data, mask: [batch][SIZE_D][SIZE_H][SIZE_W], the images that share a PSF. In `data`, NaN is a
//             cell that was not seen. A minus sign marks a tile's margin, which is left out of the fit.
//             estimate, damping: the same, with WIDE for SIZE
// Work-group  owns a piece of a row, of up to PIECE cells
// Defines     SOURCE, HALF_SOURCE, PIECE, SMOOTHING, and those of outputs.cl
// Extents     Each with _D, _H and _W:
//               SIZE, WIDE, IN_PITCH, OUT_PITCH
//               MARGIN, OUT   where the output starts in the image, and its extent
//               REACH         where the image starts in the estimate
//             FIRST_IN, FIRST_OUT, TV_AT, and the lists BATCHES, IN_BATCH_PITCHES and OUT_BATCH_PITCHES
#include "deconvolution/tallies.cl"
#include "outputs.cl"

typedef struct {
    INDEX image, d, h, w, input, output;
    int length;
} Piece;

INLINE Piece group_piece(const Extents extents, INDEX planes, INDEX rows, INDEX cols)
{
    const INDEX batches[] = {BATCHES}, in_pitches[] = {IN_BATCH_PITCHES}, out_pitches[] = {OUT_BATCH_PITCHES};
    Piece piece = {.image = get_group_id(0), .input = FIRST_IN, .output = FIRST_OUT};
    piece.w = peel(&piece.image, CEIL_DIV(cols, PIECE)) * PIECE;
    piece.h = peel(&piece.image, rows);
    piece.d = peel(&piece.image, planes);
    piece.length = min(cols - piece.w, (INDEX)PIECE);
    piece.input += piece.d * IN_PITCH_D + piece.h * IN_PITCH_H + piece.w * IN_PITCH_W;
    piece.output += piece.d * OUT_PITCH_D + piece.h * OUT_PITCH_H + piece.w * OUT_PITCH_W;
    INDEX rest = piece.image;
    UNROLL(axis, sizeof batches / sizeof *batches) {
        const INDEX index = peel(&rest, batches[axis]);
        piece.input += index * in_pitches[axis];
        piece.output += index * out_pitches[axis];
    }
    return piece;
}

INLINE INDEX in_image(const Extents extents, INDEX image, INDEX d, INDEX h, INDEX w)
{
    return ((image * SIZE_D + d) * SIZE_H + h) * SIZE_W + w;
}

INLINE INDEX in_estimate(const Extents extents, INDEX image, INDEX d, INDEX h, INDEX w)
{
    return ((image * WIDE_D + d) * WIDE_H + h) * WIDE_W + w;
}

// Gather the images. Negative values become 0.
BLOCK_KERNEL void load(const Extents extents, __global const SOURCE *restrict input,
                       __global REAL *restrict data, __global REAL *restrict mask,
                       __global Tally *restrict tallies)
{
    SHARED Tally shared[GROUP_SIZE];
    const Piece piece = group_piece(extents, SIZE_D, SIZE_H, SIZE_W);
    const bool is_inner = within(piece.d - MARGIN_D, OUT_D) && within(piece.h - MARGIN_H, OUT_H);
    const INDEX first = in_image(extents, piece.image, piece.d, piece.h, piece.w);
    Tally tally = {0};
    SHARE(i, piece.length) {
        const INDEX from = piece.input + i * IN_PITCH_W;
#if HALF_SOURCE
        const REAL value = vload_half(from, (__global const half *)input);
#else
        const REAL value = input[from];
#endif
        const bool is_seen = isfinite(value);
        const REAL light = value > 0 ? value : 0;
        data[first + i] = !is_seen ? NAN : is_inner && within(piece.w + i - MARGIN_W, OUT_W) ? light : -light;
        mask[first + i] = is_seen;
        if (is_seen)
            add_onto(&tally, (Tally){light, 1, value, value});
    }
    store_tally(tallies + get_group_id(0), shared, tally);
}

// A work-group adds `count` tallies into one of `totals`, or onto report[entry].
BLOCK_KERNEL void add_tallies(const Extents extents, __global const Tally *restrict tallies, INDEX count,
                              __global Tally *restrict totals, __global Tally *restrict report, INDEX entry)
{
    SHARED Tally shared[GROUP_SIZE];
    Tally tally = {0};
    Wide sum = 0, cells = 0;
    _Pragma("unroll 8") for (INDEX i = get_local_id(0); i < count; i += GROUP_SIZE) {
        const Tally next = tallies[get_group_id(0) * count + i];
        add_onto(&tally, next);
        sum += next.sum;
        cells += next.count;
    }
    tally.sum = sum;
    tally.count = cells;
    if (report && get_local_id(0) == 0)
        add_onto(&tally, report[entry]);
    store_tally(report ? report + entry : totals + get_group_id(0), shared, tally);
}

// Each estimate starts as its image's mean.
BLOCK_KERNEL void start(const Extents extents, __global const Tally *restrict totals,
                        __global REAL *restrict estimate)
{
    const Piece piece = group_piece(extents, WIDE_D, WIDE_H, WIDE_W);
    const REAL mean = totals[piece.image].sum / max(totals[piece.image].count, (REAL)1);
    SHARE(i, piece.length)
        estimate[in_estimate(extents, piece.image, piece.d, piece.h, piece.w + i)] = mean;
}

// The direction of the gradient at a cell, by forward differences, with the axes in x, y and z. It is shorter
// than 1 where the slope is within `softness` of the value, which keeps the explicit step stable.
INLINE REAL4 normal(const Extents extents, __global const REAL *cell, INDEX d, INDEX h, INDEX w,
                    REAL softness)
{
    const REAL4 next = (REAL4)(cell[w + 1 < WIDE_W], cell[h + 1 < WIDE_H ? WIDE_W : 0],
                               cell[d + 1 < WIDE_D ? WIDE_H * WIDE_W : 0], *cell);
    const REAL largest = max(max(next.x, next.y), max(next.z, next.w));
    if (!(largest > 0))
        return 0;
    const REAL4 slope = (next - *cell) / largest;
    return slope / sqrt(dot(slope, slope) + softness * softness);
}

// 1 - weight * div(grad u / |grad u|), by which total variation divides a step (Dey and others, 2006).
BLOCK_KERNEL void damp(const Extents extents, __global const REAL *restrict estimate,
                       __global const REAL *restrict weights, __global REAL *restrict damping)
{
    const Piece piece = group_piece(extents, WIDE_D, WIDE_H, WIDE_W);
    const REAL weight = weights[TV_AT], softness = max(SMOOTHING * weight, (REAL)1e-9f);
    SHARE(i, piece.length) {
        const INDEX d = piece.d, h = piece.h, w = piece.w + i;
        const INDEX at = in_estimate(extents, piece.image, d, h, w);
        const REAL4 own = normal(extents, estimate + at, d, h, w, softness);
        REAL divergence = own.x + own.y + own.z;
        if (w)
            divergence -= normal(extents, estimate + at - 1, d, h, w - 1, softness).x;
        if (h)
            divergence -= normal(extents, estimate + at - WIDE_W, d, h - 1, w, softness).y;
        if (d)
            divergence -= normal(extents, estimate + at - WIDE_H * WIDE_W, d - 1, h, w, softness).z;
        damping[at] = 1 - weight * divergence;
    }
}

// The part of the estimate over the image. What was not seen stays NaN.
BLOCK_KERNEL void store(const Extents extents, __global const REAL *restrict estimate,
                        __global const REAL *restrict data, __global TARGET *restrict output,
                        __global Clipped *restrict clipped)
{
    const Piece piece = group_piece(extents, OUT_D, OUT_H, OUT_W);
    const INDEX d = piece.d + MARGIN_D, h = piece.h + MARGIN_H, w = piece.w + MARGIN_W;
    estimate += in_estimate(extents, piece.image, d + REACH_D, h + REACH_H, w + REACH_W);
    data += in_image(extents, piece.image, d, h, w);
    uint count = 0;
    SHARE(i, piece.length) {
        const INDEX to = piece.output + i * OUT_PITCH_W;
        const REAL value = isnan(data[i]) ? NAN : estimate[i];
        if (store_output(output + to, value))
            count += counts_as_clipped(clipped, to, value);
    }
    if (count)
        add_clipped(clipped, count);
}
