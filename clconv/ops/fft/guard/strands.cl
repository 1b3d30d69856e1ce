// A work-item's strand of outputs after the transforms, and how to prove that one of them is accurate.
//
// Maths       An output is accurate if its window's sum of |tap * value| reaches `enough`, a multiple of the
//             most that any output errs by. Its own size mostly proves this. If not, it is *doubtful*, and
//             the terms of a few probes may still give the proof.
// Layout      sums: the transforms' results, in the output's shape
#ifndef STRANDS_CL
#define STRANDS_CL
#include "fft/guard/cells.cl"

#define FEW_PROBES 2
#define WINDOW_VECTORS CEIL_DIV(PROBE_TAPS + LANES - 1, LANES)
#define LOWEST_BIT(bits) (8 * (int)sizeof(bits) - 1 - (int)clz((bits) & -(bits)))
#define EACH_BIT(type, bit, bits) \
    KEEP_LOOP for (type left = (bits), bit; left && (bit = LOWEST_BIT(left), 1); left &= left - 1)

// A work-item's outputs, of which those with a bit in `turns` exist, and what it reads for them.
typedef struct {
    Corner corner;
    uint turns;
    __global const SOURCE *input;
    __global const REAL *taps;
    REAL outside;
} Strand;

INLINE Strand own_strand(const Extents extents, __global const SOURCE *input, __global const REAL *taps)
{
    const INDEX number = get_global_id(0);
    Corner corner = corner_of(extents, number / STRANDS, OUT_CELLS_D, OUT_CELLS_H, OUT_CELLS_W);
    corner.w += number % STRANDS * LANES;
    uint turns = 0;
    UNROLL(turn, TURNS) {
        const bool exists = (corner.d + TURN_D(turn) < OUT_D) & (corner.h + TURN_H(turn) < OUT_H)
                          & (corner.w + TURN_W(turn) < OUT_W);
        turns |= (uint)exists << turn;
    }
    return (Strand){corner, corner.image < IMAGES ? turns : 0, input, taps + FIRST_TAP, taps[OUTSIDE_AT]};
}

INLINE INDEX output_of(const Extents extents, Strand strand, int turn)
{
    const Corner at = strand.corner;
    return at.output + (at.d + TURN_D(turn)) * OUT_PITCH_D + (at.h + TURN_H(turn)) * OUT_PITCH_H
         + (at.w + TURN_W(turn)) * OUT_PITCH_W;
}

INLINE int lanes_of(const Extents extents, Strand strand, int turn)
{
    return LANES == 1 ? 1 : min(OUT_W - strand.corner.w - TURN_W(turn), (INDEX)LANES);
}

// Lanes past the row's end are so large that they raise no doubt.
INLINE VECTOR load_sums(const Extents extents, Strand strand, __global const REAL *sums, int turn)
{
    sums += output_of(extents, strand, turn);
    if (LANES == 1 || (OUT_PITCH_W == 1 && lanes_of(extents, strand, turn) == LANES))
        return load_vector(0, sums);
    VECTOR values = FLT_MAX;
    KEEP_LOOP for (int i = 0; i < lanes_of(extents, strand, turn); ++i)
        LANE(values, i) = sums[i * OUT_PITCH_W];
    return values;
}

// Whether the gate's notes alone show that no output is doubtful.
INLINE bool is_above_doubt(__global const Gate *gate, REAL enough)
{
    return as_float(gate->least_output) >= enough && isfinite(as_float(gate->most_output));
}

INLINE uint doubtful_turns(const Extents extents, Strand strand, __global const REAL *sums, REAL enough)
{
    uint turns = 0;
    KEEP_LOOP for (uint first = 0; first < TURNS && strand.turns; first += BATCH) {
        VECTOR values[BATCH];
        UNROLL(i, BATCH)
            values[i] = strand.turns >> (first + i) & 1 ? load_sums(extents, strand, sums, first + i) : 0;
        UNROLL(i, BATCH) turns |= (uint)!ALL((fabs(values[i]) >= enough) & isfinite(values[i])) << (first + i);
    }
    return turns & strand.turns;
}

// The sum of |tap * value| over a probe, in the windows of a turn.
INLINE VECTOR probed(const Extents extents, Strand strand, int turn, Probe probe)
{
    const Line line = line_of_turn(extents, strand.corner, turn, probe);
    VECTOR window[WINDOW_VECTORS], sizes = 0;
    const uint wanted = LANES == 1 ? probe.large : UINT_MAX;
    __global const SOURCE *input = strand.input;
    if (is_inside(extents, line, WINDOW_VECTORS * LANES))
        UNROLL(i, WINDOW_VECTORS)
            window[i] = wanted >> i & 1 ? load_inside(extents, input, line, i * LANES) : 0;
    else
        UNROLL(i, WINDOW_VECTORS)
            window[i] = wanted >> i & 1 ? read_lanes(extents, input, line, i * LANES, 1, strand.outside) : 0;
    UNROLL(i, PROBE_TAPS) {
        const REAL tap = tap_size(extents, strand.taps, probe, i);
        sizes += tap != 0 ? fabs(tap * load_vector(0, (REAL *)window + i)) : 0;
    }
    return sizes;
}

// For finite values. A term that is NaN will spoil its output, which then needs no proof.
INLINE bool is_proven(VECTOR values, VECTOR sizes, REAL enough)
{
    return ALL(!(sizes < enough) | (fabs(values) >= enough));
}

#endif
