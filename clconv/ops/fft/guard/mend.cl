// After a filter's transforms: keep each output to its own window, though they have mixed whole blocks.
//
// Maths       An output is accurate if its window's sum of |tap * value| reaches `enough`, a multiple of the
//             most that any output errs by. Its own size mostly proves this. If not, it is *doubtful*, and
//             the terms of a few large taps may still give the proof.
//             `check` opens the wide gate if one of the narrow transforms' outputs is left without.
//             `mend` puts the plain sum in the place of such an output of the wide ones, and adds the terms of
//             wild values to the others. Its sums go by the marks, so zeros cost next to nothing.
// Layout      sums: the transforms' results. It is null where they are in the output, which then has their type.
// Work-item   owns a strand of outputs
// Defines     GAIN_DOUBT and OUTPUT_DOUBT as in survey.cl, and those of outputs.cl
// Extents     FLUSH   the terms that are summed by themselves, so that the errors of like terms stay small
#include "fft/guard/cells.cl"
#include "outputs.cl"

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

// Returns how many were clipped.
INLINE uint store_sums(const Extents extents, Strand strand, __global TARGET *output, int turn, VECTOR values,
                       __global const Clipped *clipped)
{
    const INDEX first = output_of(extents, strand, turn);
#if LANES > 1
    if (OUT_PITCH_W == 1 && lanes_of(extents, strand, turn) == LANES && !store_outputs(output + first, &values, 1))
        return 0;
#endif
    uint count = 0;
    KEEP_LOOP for (int i = 0; i < lanes_of(extents, strand, turn); ++i)
        if (store_output(output + first + i * OUT_PITCH_W, LANE(values, i)))
            count += counts_as_clipped(clipped, first + i * OUT_PITCH_W, LANE(values, i));
    return count;
}

// Whether the gate's notes alone show that no output is doubtful.
INLINE bool is_above_doubt(__global const Gate *gate, REAL enough)
{
    return as_float(gate->least_output) >= enough && isfinite(as_float(gate->most_output));
}

INLINE uint doubtful_turns(const Extents extents, Strand strand, __global const REAL *sums, REAL enough)
{
    VECTOR sizes[TURNS];
    UNROLL(turn, TURNS)
        sizes[turn] = strand.turns >> turn & 1 ? load_sums(extents, strand, sums, turn) : 0;
    uint turns = 0;
    UNROLL(turn, TURNS)
        turns |= (uint)!ALL((fabs(sizes[turn]) >= enough) & isfinite(sizes[turn])) << turn;
    return turns & strand.turns;
}

INLINE Line line_under(const Extents extents, Strand strand, int turn, Probe probe)
{
    const Corner at = strand.corner;
    return line_at(extents, at, at.d + TURN_D(turn) + probe.d, at.h + TURN_H(turn) + probe.h,
                   at.w + TURN_W(turn) + probe.w);
}

// The sum of |tap * value| over a probe, in the windows of a turn.
INLINE VECTOR probed(const Extents extents, Strand strand, int turn, Probe probe)
{
    const Line line = line_under(extents, strand, turn, probe);
    __global const REAL *taps = strand.taps + (probe.d * TAPS_H + probe.h) * TAPS_W + probe.w;
    VECTOR window[WINDOW_VECTORS], sizes = 0;
    if (is_inside(extents, line, WINDOW_VECTORS * LANES))
        UNROLL(i, WINDOW_VECTORS)
            window[i] = load_lanes_of(strand.input + line.input + line.w - BEFORE_W + i * LANES);
    else
        UNROLL(i, WINDOW_VECTORS)
            window[i] = read_lanes(extents, strand.input, line, i * LANES, 1, strand.outside);
    UNROLL(i, PROBE_TAPS) {
        const REAL tap = probe.w + i < TAPS_W ? taps[i] : 0;
        sizes += tap != 0 ? fabs(tap * load_vector(0, (REAL *)window + i)) : 0;
    }
    return sizes;
}

// Probes lie far apart, and a CPU would wait for each in turn.
INLINE void prefetch_probes(const Extents extents, Strand strand, uint turns, __global const Probe *probes)
{
    EACH_BIT(uint, turn, LANES > 1 ? turns : 0)
        UNROLL(number, FEW_PROBES) if (probes[number].d >= 0) {
            const Line line = line_under(extents, strand, turn, probes[number]);
            if (is_inside(extents, line, WINDOW_VECTORS * LANES))
                prefetch(strand.input + line.input + line.w - BEFORE_W, WINDOW_VECTORS * LANES);
        }
}

// Whether so many probes prove a turn's outputs. Those that overflowed have no proof.
INLINE bool is_proven(const Extents extents, Strand strand, int turn, VECTOR values, REAL enough,
                      __global const Probe *probes, int count)
{
    if (!ALL(isfinite(values)))
        return false;
    VECTOR sizes = 0;
    KEEP_LOOP for (int number = 0; number < count && probes[number].d >= 0; ++number) {
        sizes += probed(extents, strand, turn, probes[number]);
        if (ALL(!(sizes < enough) | (fabs(values) >= enough)))
            return true;
    }
    return false;
}

// Rounding errors spread in four ways, and each has its term: over the whole block; from a bright item to a
// few others; from a strong wave to another frequency; and from a large output to a few others.
BLOCK_KERNEL void check(const Extents extents, __global const SOURCE *restrict input,
                        __global const REAL *restrict taps, __global const Verdict *restrict verdict,
                        __global const Gate *restrict narrow, __global Gate *restrict wide,
                        __global const REAL *restrict sums)
{
    const REAL enough = verdict->narrow_enough + GAIN_DOUBT * verdict->mean * sqrt(as_float(narrow->most_gain))
                      + OUTPUT_DOUBT * as_float(narrow->most_output);
    if (!narrow->is_open || is_above_doubt(narrow, enough))
        return;
    const Strand strand = own_strand(extents, input, taps);
    const uint doubtful = doubtful_turns(extents, strand, sums, enough);
    prefetch_probes(extents, strand, doubtful, verdict->probes);
    EACH_BIT(uint, turn, doubtful) {
        const VECTOR values = load_sums(extents, strand, sums, turn);
        if (enough < INFINITY && is_proven(extents, strand, turn, values, enough, verdict->probes, 4 * FEW_PROBES))
            continue;
        // All probes take long, and are not worth it once another output has failed.
        if (atomic_or(&wide->is_open, 0))
            return;
        if (!(enough < INFINITY && is_proven(extents, strand, turn, values, enough, verdict->probes, PROBES))) {
            atomic_or(&wide->is_open, 1);
            return;
        }
    }
}

// Lane i has the tap at `at + i` of a row that starts at `row`, or 0 past its ends.
INLINE VECTOR taps_at(const Extents extents, Strand strand, INDEX row, INDEX at)
{
#if LANES == 1
    return within(at, TAPS_W) ? strand.taps[row + at] : 0;
#else
    const REAL numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const VECTOR places = load_vector(0, numbers) + (REAL)at;
    if (row + at >= 0 && row + at + LANES <= ALL_TAPS)
        return (places >= 0) & (places < (REAL)TAPS_W) ? load_vector(0, strand.taps + row + at) : 0;
    VECTOR taps = 0;
    KEEP_LOOP for (int i = 0; i < LANES; ++i)
        LANE(taps, i) = within(at + i, TAPS_W) ? strand.taps[row + at + i] : 0;
    return taps;
#endif
}

// Add the terms of a value that lies so far from the strand's first output. Later outputs meet it with earlier
// taps, so the sums' lanes are in reverse.
INLINE void add_terms(VECTOR sums[TURNS], const Extents extents, Strand strand, INDEX d, INDEX h, INDEX w,
                      REAL value)
{
    const INDEX first_row = (d * TAPS_H + h) * TAPS_W;
    UNROLL(turn, TURNS) {
        const INDEX row = first_row - (TURN_D(turn) * TAPS_H + TURN_H(turn)) * TAPS_W;
        const INDEX at = w - TURN_W(turn) - (LANES - 1);
        const bool meets = within(d - TURN_D(turn), TAPS_D) & within(h - TURN_H(turn), TAPS_H)
                         & within(at + LANES - 1, TAPS_W + LANES - 1);
        const VECTOR taps = meets ? taps_at(extents, strand, row, at) : 0;
        sums[turn] = taps != 0 ? taps * value + sums[turn] : sums[turn];
    }
}

INLINE void flush(VECTOR totals[TURNS], VECTOR sums[TURNS])
{
    UNROLL(turn, TURNS) {
        UNROLL(i, LANES) LANE(totals[turn], i) += LANE(sums[turn], LANES - 1 - i);
        sums[turn] = 0;
    }
}

// The part of the padded input under the windows of some turns, counted from the strand's first output.
typedef struct {
    int3 first, end;
} Reach;

INLINE Reach reach_of(const Extents extents, uint turns)
{
    int3 first = INT_MAX, last = 0;
    EACH_BIT(uint, turn, turns) {
        const int3 own = (int3)(TURN_W(turn), TURN_H(turn), TURN_D(turn));
        first = min(first, own);
        last = max(last, own);
    }
    return (Reach){first, last + (int3)(TAPS_W + LANES - 1, TAPS_H, TAPS_D)};
}

// Add to `totals` the terms of all values of a kind, for these turns at least. With null `words`, of all values.
INLINE void sweep(VECTOR totals[TURNS], const Extents extents, Strand strand, uint turns, int kind,
                  __global const uint *words, __global const ulong *masks)
{
    const Corner at = strand.corner;
    const Reach reach = reach_of(extents, turns);
    const INDEX cell_cols = CELL_W * COLUMNS;
    const INDEX end_d = min(at.d + reach.end.z, END_D), end_h = min(at.h + reach.end.y, END_H);
    const INDEX end_w = min(at.w + reach.end.x, END_W), first_w = (at.w + reach.first.x) / cell_cols;
    VECTOR sums[TURNS] = {0};
    int pending = 0;
    KEEP_LOOP for (INDEX d = (at.d + reach.first.z) / CELL_D; d * CELL_D < end_d; ++d)
    KEEP_LOOP for (INDEX h = (at.h + reach.first.y) / CELL_H; h * CELL_H < end_h; ++h)
    KEEP_LOOP for (INDEX w = first_w; w * cell_cols < end_w; ++w) {
        const INDEX marks = (((at.image * IN_CELLS_D + d) * IN_CELLS_H + h) * IN_CELLS_W + w) * KINDS + kind;
        EACH_BIT(ulong, column, words ? masks[marks] : ULONG_MAX)
        EACH_BIT(uint, turn, words ? words[marks * COLUMNS + column] : UINT_MAX) {
            const INDEX plane = d * CELL_D + TURN_D(turn), row = h * CELL_H + TURN_H(turn);
            const INDEX col = w * cell_cols + TURN_W(turn) + column;
            const int3 apart = (int3)(col - at.w, row - at.h, plane - at.d);
            if (any(apart < reach.first) || any(apart >= reach.end))
                continue;
            const Fetched item = fetch_item(extents, strand.input, line_at(extents, at, plane, row, col), 0);
            add_terms(sums, extents, strand, apart.z, apart.y, apart.x, value_of(item, strand.outside));
            if (++pending == FLUSH) {
                flush(totals, sums);
                pending = 0;
            }
        }
    }
    flush(totals, sums);
}

BLOCK_KERNEL void mend(const Extents extents, __global const SOURCE *restrict input,
                       __global const REAL *restrict taps, __global const Verdict *restrict verdict,
                       __global const Gate *restrict narrow, __global const Gate *restrict wide,
                       __global const uint *restrict words, __global const ulong *restrict masks,
                       __global const REAL *sums, __global TARGET *output, __global Clipped *restrict clipped)
{
    const bool has_sums = wide->is_open || (narrow && narrow->is_open), converts = sums != 0;
    const bool has_doubts = wide->is_open && !is_above_doubt(wide, verdict->wide_enough);
    if (has_sums && !has_doubts && !verdict->has_wild && !converts)
        return;
    sums = converts ? sums : (__global const REAL *)output;
    const Strand strand = own_strand(extents, input, taps);

    // Nothing undoes a NaN, so a region full of them needs no sums.
    uint spoilt = 0, open = has_sums ? 0 : strand.turns;
    EACH_BIT(uint, turn, verdict->has_wild && verdict->probes[0].d >= 0 ? strand.turns : 0)
        spoilt |= (uint)ALL(isnan(probed(extents, strand, turn, verdict->probes[0]))) << turn;
    EACH_BIT(uint, turn, has_doubts ? doubtful_turns(extents, strand, sums, verdict->wide_enough) & ~spoilt : 0) {
        const VECTOR values = load_sums(extents, strand, sums, turn);
        open |= (uint)!is_proven(extents, strand, turn, values, verdict->wide_enough, verdict->probes, FEW_PROBES)
             << turn;
    }

    uint count = 0;
    KEEP_LOOP for (int kind = NONZERO; kind < KINDS; ++kind) {
        const uint turns = kind == NONZERO ? open & ~spoilt : strand.turns & (~open | spoilt);
        if (!turns || (kind == WILD && !verdict->has_wild && !converts))
            continue;
        VECTOR totals[TURNS] = {0};
        if (turns & ~spoilt && (kind == NONZERO || verdict->has_wild))
            sweep(totals, extents, strand, turns & ~spoilt, kind, verdict->has_wild_taps ? 0 : words, masks);
        EACH_BIT(uint, turn, turns) {
            const VECTOR rest = spoilt >> turn & 1 ? NAN : kind == WILD ? load_sums(extents, strand, sums, turn) : 0;
            count += store_sums(extents, strand, output, turn, totals[turn] + rest, clipped);
        }
    }
    if (count)
        add_clipped(clipped, count);
}
