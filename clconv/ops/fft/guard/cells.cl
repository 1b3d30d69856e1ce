// How a filter's guard sees its arrays: in cells, with a bit for each item.
//
// Maths       output[d, h, w] = sum of taps[i, j, k] * padded[d + i, h + j, w + k] over the taps that are not
//             zero. `padded` is the input, extended past its ends.
// Layout      A cell has COLUMNS columns of 32 items, its *turns*. They go through CELL_D planes and CELL_H
//             rows, and CELL_W times along each row, COLUMNS apart. Cells tile the padded input, and likewise
//             the output. Each cell of the input is marked in two kinds: for values that are not zero, and
//             for wild ones.
//             marks: [cell]     masks: [cell][kind], with a bit for each word that is not zero
//             A *beam* is BEAM_TURNS turns in a line, down a column or else along a row.
// Work-item   takes a *strand*: LANES neighbouring columns of a cell. On a GPU that is one.
// Defines     CELL_D, CELL_H, CELL_W, PROBES, and those of input.cl, where REAL is TAP
// Extents     IN, OUT, END, TAPS, BEFORE, MODE, IN_PITCH and OUT_PITCH, each with _D, _H and _W
//             IN_CELLS and OUT_CELLS likewise; IMAGES, which is all batches; FIRST_TAP, ALL_TAPS
//             the lists BATCHES, IN_BATCH_PITCHES and OUT_BATCH_PITCHES
#ifndef CELLS_CL
#define CELLS_CL
#include "fft/gate.cl"
#include "fft/input.cl"

#define COLUMNS 64
#define STRANDS (COLUMNS / LANES)
#define TURNS 32
#define BATCH 8  // of turns, whose loads are under way at once
#define PROBE_TAPS 16
#define BEAM_TURNS 8
#define BEAMS (TURNS / BEAM_TURNS)
#define TURN_D(turn) ((turn) / (CELL_H * CELL_W))
#define TURN_H(turn) ((turn) / CELL_W % CELL_H)
#define TURN_W(turn) ((turn) % CELL_W * COLUMNS)
#define LEAST_NORMAL (sizeof(REAL) == 8 ? (REAL)1e-300 : FLT_MIN)

enum { NONZERO, WILD, KINDS };

typedef struct {
    uint words[KINDS][COLUMNS];      // with a bit for each turn
    ushort lights[BEAMS][COLUMNS];  // each beam's sum of tame sizes, rounded down to bfloat16
} Marks;

// A beam of outputs has a beam of inputs this far on under all its windows, and under no tap below `size`.
typedef struct {
    int d, h, w;
    REAL size;
} Floor;

// Rows of taps are cut into *probes* of up to PROBE_TAPS. This is where one starts; `d` is negative for none.
typedef struct {
    int d, h, w;
    uint large;  // a bit for each tap that is worth a load of its own
} Probe;

// What the survey concludes. `wide_enough` and `narrow_enough` are the least sums of a window's magnitudes for
// which each kind of transform is accurate, but the latter lacks the terms that its gate notes.
typedef struct {
    int has_wild, has_wild_taps;
    REAL wide_enough, narrow_enough, mean;
    Probe probes[PROBES];  // around large taps from all over the kernel, the largest first
    Floor floors[PROBES];  // likewise the highest floors
} Verdict;

// A cell's first item, and where its image starts in each array.
typedef struct {
    INDEX image, d, h, w, input, output;
} Corner;

INLINE Corner corner_of(const Extents extents, INDEX cell, INDEX planes, INDEX rows, INDEX cols)
{
    const INDEX batches[] = {BATCHES}, in_pitches[] = {IN_BATCH_PITCHES}, out_pitches[] = {OUT_BATCH_PITCHES};
    Corner corner = {0};
    corner.w = peel(&cell, cols) * (CELL_W * COLUMNS);
    corner.h = peel(&cell, rows) * CELL_H;
    corner.d = peel(&cell, planes) * CELL_D;
    corner.image = cell;
    UNROLL(axis, sizeof batches / sizeof *batches) if (batches[axis] > 1) {
        const INDEX index = peel(&cell, batches[axis]);
        corner.input += index * in_pitches[axis];
        corner.output += index * out_pitches[axis];
    }
    return corner;
}

// Of the input's cell that holds an item.
INLINE INDEX cell_at(const Extents extents, INDEX image, UNSIGNED d, UNSIGNED h, UNSIGNED w)
{
    return ((image * IN_CELLS_D + d / CELL_D) * IN_CELLS_H + h / CELL_H) * IN_CELLS_W + w / (CELL_W * COLUMNS);
}

// The padded input from an item on, up to COLUMNS items.
INLINE Line line_at(const Extents extents, Corner corner, INDEX d, INDEX h, INDEX w)
{
    const INDEX plane = stand_in(d - BEFORE_D, IN_D, MODE_D), row = stand_in(h - BEFORE_H, IN_H, MODE_H);
    const bool exists = corner.image < IMAGES && d < END_D && h < END_H;
    return (Line){
        .input = corner.input + plane * IN_PITCH_D + row * IN_PITCH_H,
        .w = w,
        .filled = exists ? clamp(END_W - w, (INDEX)0, (INDEX)COLUMNS) : 0,
        .is_constant = plane < 0 || row < 0,
    };
}

// The same for a turn of a strand, from under a probe's first tap.
INLINE Line line_of_turn(const Extents extents, Corner at, int turn, Probe probe)
{
    return line_at(extents, at, at.d + TURN_D(turn) + probe.d, at.h + TURN_H(turn) + probe.h,
                   at.w + TURN_W(turn) + probe.w);
}

// Of a probe's tap, or 0 past the end of its row.
INLINE REAL tap_size(const Extents extents, __global const REAL *taps, Probe probe, int i)
{
    return probe.w + i < TAPS_W ? fabs(taps[(probe.d * TAPS_H + probe.h) * TAPS_W + probe.w + i]) : 0;
}

// Whether so many of a line's first items are neighbours in the input.
INLINE bool is_inside(const Extents extents, Line line, int count)
{
    return !line.is_constant && IN_PITCH_W == 1 && line.w >= BEFORE_W && line.w - BEFORE_W + count <= IN_W;
}

INLINE VECTOR load_inside(const Extents extents, __global const SOURCE *input, Line line, int w)
{
    return load_lanes_of(input + (line.input + line.w - BEFORE_W) + w);
}

// A comparison's lanes are -1 where it holds, but that of two numbers is 1.
#if LANES == 1
#define LARGER(a, b) fmax(a, b)
#define ALL(holds) (holds)
#define BITS(holds, bit) ((holds) ? (bit) : 0)
#else
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define ALL(holds) all(holds)
#define BITS(holds, bit) (AS(uint, LANES)(CONVERT(int, LANES)(holds)) & (bit))
#endif
#define LANE(vector, i) ((REAL *)&(vector))[i]

#endif
