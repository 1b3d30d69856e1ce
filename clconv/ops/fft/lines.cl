// What the first and the last pass share: where a block's lines lie in the arrays.
//
// Maths       output[d, h, w] = sum of taps[i, j, k] * input[d + i - BEFORE_D, h + j - BEFORE_H,
//             w + k - BEFORE_W], by overlap-save: along each axis, LENGTH inputs give STEP outputs.
//             The taps are real, so two blocks ride as the real and the imaginary *part* of one *pair*.
// Layout      A line is a block's row. A signal may be folded into rows that start FOLD items apart.
// Work-group  owns WIDTH neighbouring lines of both parts
// Extents     Each with _D, _H and _W:
//               IN, OUT, BEFORE, MODE, IN_PITCH, OUT_PITCH, LENGTH, STEP
//               END      the padded input's extent     COUNT  the blocks along the axis
//               FILLED   a block's items that feed an output; the others are zero
//             PAIRS, PLANES, ROWS   the lines that this launch takes
//             FIRST_PAIR            the one that the workspace starts with
//             BLOCKS, FOLD, FIRST_IN, FIRST_OUT; the lists BATCHES, IN_BATCH_PITCHES and OUT_BATCH_PITCHES
//             MEMBERS, IN_MEMBER_PITCHES, OUT_MEMBER_PITCHES   lists. In a layer, each pair has a *member*
//             for each channel or filter. Those follow each other in the workspace, and count as PAIRS.
#ifndef LINES_CL
#define LINES_CL
#include "fft/gate.cl"
#include "fft/input.cl"

#define BATCH_AXES 4
#define MEMBER_AXES 2

// A line of both parts. `pair` counts from FIRST_PAIR.
typedef struct {
    INDEX pair, d, h;
} Place;

// Where a block starts, and where its batch does in each array.
typedef struct {
    INDEX d, h, w, input, output;
    bool exists;
} Corner;

// What a last pass gets: LANES outputs of a line from w on, SPACING apart. The first `count` exist.
typedef struct {
    VECTOR values;
    INDEX output;
    Place place;
    int part, w, count;
} Run;

// As `peel`, for extents that are mostly 1.
INLINE INDEX peel_rare(INDEX *flat, INDEX extent)
{
    return extent == 1 ? 0 : peel(flat, extent);
}

// Of one of the work-group's lines.
INLINE Place place_of(const Extents extents, int line)
{
    Place place = {(INDEX)get_group_id(0) * WIDTH + line};
    place.h = peel_rare(&place.pair, ROWS);
    place.d = peel_rare(&place.pair, PLANES);
    return place;
}

INLINE Corner corner_of(const Extents extents, Place place, int part)
{
    const INDEX batches[] = {BATCHES}, in_pitches[] = {IN_BATCH_PITCHES}, out_pitches[] = {OUT_BATCH_PITCHES};
    const INDEX members[] = {MEMBERS};
    const INDEX in_member_pitches[] = {IN_MEMBER_PITCHES}, out_member_pitches[] = {OUT_MEMBER_PITCHES};
    Corner corner = {.input = FIRST_IN, .output = FIRST_OUT};
    INDEX rest = place.pair;
    UNROLL(axis, MEMBER_AXES) {
        const INDEX index = peel_rare(&rest, members[axis]);
        corner.input += index * in_member_pitches[axis];
        corner.output += index * out_member_pitches[axis];
    }
    rest = 2 * (FIRST_PAIR + rest) + part;
    corner.exists = rest < BLOCKS && place.pair < PAIRS;
    corner.w = peel_rare(&rest, COUNT_W) * STEP_W;
    corner.h = peel_rare(&rest, COUNT_H) * STEP_H;
    corner.d = peel_rare(&rest, COUNT_D) * STEP_D;
    UNROLL(axis, BATCH_AXES) {
        const INDEX index = peel_rare(&rest, batches[axis]);
        corner.input += index * in_pitches[axis];
        corner.output += index * out_pitches[axis];
    }
    return corner;
}

INLINE Line line_of(const Extents extents, Corner corner, INDEX d_in_block, INDEX h_in_block)
{
    const INDEX d = corner.d + d_in_block, h = corner.h + h_in_block, w = corner.w + h * FOLD;
    const INDEX plane = stand_in(d - BEFORE_D, IN_D, MODE_D), row = stand_in(h - BEFORE_H, IN_H, MODE_H);
    const bool is_filled = corner.exists && d < END_D && h < END_H && h_in_block < FILLED_H;
    const bool is_kept = corner.exists && d < OUT_D && h < OUT_H && h_in_block < STEP_H;
    return (Line){
        .input = corner.input + plane * IN_PITCH_D + row * IN_PITCH_H,
        .output = corner.output + d * OUT_PITCH_D + h * OUT_PITCH_H + w * OUT_PITCH_W,
        .w = w,
        .filled = is_filled ? clamp(END_W - w, (INDEX)0, FILLED_W) : 0,
        .kept = is_kept ? clamp(OUT_W - w, (INDEX)0, STEP_W) : 0,
        .is_constant = plane < 0 || row < 0,
    };
}

#endif
