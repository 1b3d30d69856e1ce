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
#define FLOORS_AT_ONCE 2
#define CELLS_AT_ONCE (CELL_H > 1 ? 6 : 1)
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
    for (int i = 0; i < lanes_of(extents, strand, turn); ++i)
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
    uint turns = 0;
    KEEP_LOOP for (uint first = 0; first < TURNS && strand.turns; first += BATCH) {
        VECTOR values[BATCH];
        UNROLL(i, BATCH) values[i] = strand.turns >> (first + i) & 1 ? load_sums(extents, strand, sums, first + i) : 0;
        UNROLL(i, BATCH) turns |= (uint)!ALL((fabs(values[i]) >= enough) & isfinite(values[i])) << (first + i);
    }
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
    VECTOR window[WINDOW_VECTORS], sizes = 0;
    const uint wanted = LANES == 1 ? probe.large : UINT_MAX;
    __global const SOURCE *input = strand.input;
    if (is_inside(extents, line, WINDOW_VECTORS * LANES))
        UNROLL(i, WINDOW_VECTORS)
            window[i] = wanted >> i & 1 ? load_lanes_of(input + (line.input + line.w - BEFORE_W) + i * LANES) : 0;
    else
        UNROLL(i, WINDOW_VECTORS)
            window[i] = wanted >> i & 1 ? read_lanes(extents, input, line, i * LANES, 1, strand.outside) : 0;
    UNROLL(i, PROBE_TAPS) {
        const REAL tap = tap_size(extents, strand.taps, probe, i);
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

// For finite values. A term that is NaN will spoil its output, which then needs no proof.
INLINE bool is_proven(VECTOR values, VECTOR sizes, REAL enough)
{
    return ALL(!(sizes < enough) | (fabs(values) >= enough));
}

INLINE uint reserve(SHARED uint *count, uint more)
{
#if GROUP_SIZE == 1
    return (*count += more) - more;
#else
    return atomic_add(count, more);
#endif
}

// The turns of those beams whose windows the floors do not prove large enough. Most need no look at the outputs.
INLINE uint dim_turns(const Extents extents, Strand strand, __global const Marks *marks,
                      __global const Floor *floors, REAL enough)
{
    const Corner at = strand.corner;
    uint turns = strand.turns;
    VECTOR sizes[BEAMS] = {0};
    KEEP_LOOP for (int first = 0; turns && first < PROBES / 2 && floors[first].size > 0; first += FLOORS_AT_ONCE) {
        UNROLL(i, FLOORS_AT_ONCE) UNROLL(beam, BEAMS) {
            const Floor own = floors[first + i];
            const int turn = beam * BEAM_TURNS;
            const UNSIGNED d = at.d + TURN_D(turn) + own.d, h = at.h + TURN_H(turn) + own.h;
            const UNSIGNED w = at.w + TURN_W(turn) + own.w;
            const int under = (d % CELL_D * CELL_H + h % CELL_H) * CELL_W + w / COLUMNS % CELL_W;
            __global const ushort *lights = marks[cell_at(extents, at.image, d, h, w)].lights[under / BEAM_TURNS];
            const bool is_read = (turns >> turn & 1) && own.size > 0;
            const VECTOR_OF(ushort, LANES) bits = is_read ? load_vector(0, lights + w % COLUMNS) : (ushort)0;
            sizes[beam] += own.size * JOIN(convert_, VECTOR)(FROM_BFLOATS(LANES, bits));
        }
        UNROLL(beam, BEAMS) if (ALL(sizes[beam] >= enough))
            turns &= ~(((1u << BEAM_TURNS) - 1) << beam * BEAM_TURNS);
    }
    return turns;
}

// Rounding errors spread in four ways, and each has its term: over the whole block; from a bright item to a
// few others; from a strong wave to another frequency; and from a large output to a few others.
BLOCK_KERNEL void check(const Extents extents, __global const SOURCE *restrict input,
                        __global const REAL *restrict taps, __global const Verdict *restrict verdict,
                        __global const Gate *restrict narrow, __global Gate *restrict wide,
                        __global const Marks *restrict marks, __global const REAL *restrict sums)
{
    SHARED Corner corners[GROUP_SIZE];
    SHARED ushort queue[GROUP_SIZE * TURNS];
    SHARED uint queued;
    const REAL enough = verdict->narrow_enough + GAIN_DOUBT * verdict->mean * sqrt(as_float(narrow->most_gain))
                      + OUTPUT_DOUBT * as_float(narrow->most_output);
    if (!narrow->is_open || is_above_doubt(narrow, enough))
        return;
    Strand strand = own_strand(extents, input, taps);
    corners[get_local_id(0)] = strand.corner;
    if (get_local_id(0) == 0)
        queued = 0;
    SYNC();

    // The few doubtful outputs are shared out evenly.
    if (enough < INFINITY)
        strand.turns = dim_turns(extents, strand, marks, verdict->floors, enough);
    const uint doubtful = doubtful_turns(extents, strand, sums, enough);
    prefetch_probes(extents, strand, doubtful, verdict->probes);
    uint place = doubtful ? reserve(&queued, popcount(doubtful)) : 0;
    EACH_BIT(uint, turn, doubtful)
        queue[place++] = get_local_id(0) * TURNS + turn;
    SYNC();
    SHARE(i, (int)queued) {
        const int turn = queue[i] % TURNS;
        strand.corner = corners[queue[i] / TURNS];
        const VECTOR values = load_sums(extents, strand, sums, turn);
        const bool is_finite = ALL(isfinite(values)) && enough < INFINITY;
        VECTOR sizes = 0;
        KEEP_LOOP for (int number = 0; !is_finite || !is_proven(values, sizes, enough); ++number) {
            const bool fails = !is_finite || number == PROBES || verdict->probes[number].d < 0;
            // All probes take long, and are not worth it once another output has failed.
            if ((fails || number == 4 * FEW_PROBES) && (atomic_or(&wide->is_open, fails) || fails))
                return;
            sizes += probed(extents, strand, turn, verdict->probes[number]);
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
    INDEX plane = (d * TAPS_H + h) * TAPS_W, row = plane;
    UNROLL(turn, TURNS) {
        if (turn && turn % CELL_W == 0)
            row = TURN_H(turn) ? row - TAPS_W : (plane -= TAPS_H * TAPS_W);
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
    // Most strands want all, and the first and the last span those.
    EACH_BIT(uint, turn, turns == UINT_MAX ? 0x80000001 : turns) {
        const int3 own = (int3)(TURN_W(turn), TURN_H(turn), TURN_D(turn));
        first = min(first, own);
        last = max(last, own);
    }
    return (Reach){first, last + (int3)(TAPS_W + LANES - 1, TAPS_H, TAPS_D)};
}

// The columns of a cell that starts so far from the strand, if they may be within its reach.
INLINE ulong columns_within(Reach reach, INDEX apart)
{
    const int first = clamp(reach.first.x - apart, (INDEX)0, (INDEX)COLUMNS - 1);
    const int end = clamp(reach.end.x - apart, (INDEX)1, (INDEX)COLUMNS);
    return CELL_W > 1 ? ULONG_MAX : ULONG_MAX << first & ULONG_MAX >> (COLUMNS - end);
}

// Add to `totals` the terms of all values of a kind, for these turns at least. With null `marks`, of all values.
INLINE void sweep(VECTOR totals[TURNS], const Extents extents, Strand strand, uint turns, int kind,
                  __global const Marks *marks, __global const ulong *masks)
{
    const Corner at = strand.corner;
    const Reach reach = reach_of(extents, turns);
    const INDEX cell_cols = CELL_W * COLUMNS;
    const INDEX end_d = CEIL_DIV(min(at.d + reach.end.z, END_D), CELL_D);
    const INDEX end_h = CEIL_DIV(min(at.h + reach.end.y, END_H), CELL_H);
    const INDEX end_w = CEIL_DIV(min(at.w + reach.end.x, END_W), cell_cols);
    VECTOR sums[TURNS] = {0};
    int pending = 0;
    KEEP_LOOP for (INDEX w = (at.w + reach.first.x) / cell_cols; w < end_w; ++w)
    KEEP_LOOP for (INDEX d = (at.d + reach.first.z) / CELL_D; d < end_d; ++d)
    KEEP_LOOP for (INDEX h = (at.h + reach.first.y) / CELL_H; h < end_h; h += CELLS_AT_ONCE) {
        const INDEX first = ((at.image * IN_CELLS_D + d) * IN_CELLS_H + h) * IN_CELLS_W + w;
        const ulong columns = columns_within(reach, w * cell_cols - at.w);
        uint marked = 0;
        UNROLL(i, CELLS_AT_ONCE) {
            const ulong mask = h + i < end_h ? masks[(first + i * IN_CELLS_W) * KINDS + kind] : 0;
            marked |= (uint)((mask & columns) != 0) << i;
        }
        EACH_BIT(uint, i, marks ? marked : (1u << min(end_h - h, (INDEX)CELLS_AT_ONCE)) - 1)
        EACH_BIT(ulong, column, marks ? masks[(first + i * IN_CELLS_W) * KINDS + kind] & columns : columns)
        EACH_BIT(uint, turn, marks ? marks[first + i * IN_CELLS_W].words[kind][column] : UINT_MAX) {
            const INDEX plane = d * CELL_D + TURN_D(turn), row = (h + i) * CELL_H + TURN_H(turn);
            const INDEX col = w * cell_cols + TURN_W(turn) + column;
            const int3 apart = (int3)(col - at.w, row - at.h, plane - at.d);
            if (any((apart < reach.first) | (apart >= reach.end)))
                continue;
            const Line line = line_at(extents, at, plane, row, col);
            add_terms(sums, extents, strand, apart.z, apart.y, apart.x,
                      read_item(extents, strand.input, line, 0, strand.outside));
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
                       __global const Marks *restrict marks, __global const ulong *restrict masks,
                       __global const REAL *sums, __global TARGET *output, __global Clipped *restrict clipped)
{
    const bool has_sums = wide->is_open || (narrow && narrow->is_open), converts = sums != 0;
    const bool has_doubts = wide->is_open && !is_above_doubt(wide, verdict->wide_enough);
    if (has_sums && !has_doubts && !verdict->has_wild && !converts)
        return;
    sums = converts ? sums : (__global const REAL *)output;
    const Strand strand = own_strand(extents, input, taps);

    // Nothing undoes a NaN, so a region full of them needs no sums.
    const uint doubtful = has_doubts ? doubtful_turns(extents, strand, sums, verdict->wide_enough) : 0;
    uint spoilt = 0, open = has_sums ? 0 : strand.turns;
    EACH_BIT(uint, turn, verdict->has_wild ? strand.turns : doubtful) {
        const bool is_doubtful = doubtful >> turn & 1;
        VECTOR sizes = 0;
        KEEP_LOOP for (int i = 0; i < (is_doubtful ? FEW_PROBES : 1) && verdict->probes[i].d >= 0; ++i)
            sizes += probed(extents, strand, turn, verdict->probes[i]);
        spoilt |= (uint)ALL(isnan(sizes)) << turn;
        if (is_doubtful) {
            const VECTOR values = load_sums(extents, strand, sums, turn);
            open |= (uint)!(ALL(isfinite(values)) && is_proven(values, sizes, verdict->wide_enough)) << turn;
        }
    }

    uint count = 0;
    KEEP_LOOP for (int kind = NONZERO; kind < KINDS; ++kind) {
        const uint turns = kind == NONZERO ? open & ~spoilt : strand.turns & (~open | spoilt);
        if (!turns || (kind == WILD && !verdict->has_wild && !converts))
            continue;
        VECTOR totals[TURNS] = {0};
        if (turns & ~spoilt && (kind == NONZERO || verdict->has_wild))
            sweep(totals, extents, strand, turns & ~spoilt, kind, verdict->has_wild_taps ? 0 : marks, masks);
        if (kind == WILD)
            EACH_BIT(uint, turn, turns)
                totals[turn] += spoilt >> turn & 1 ? NAN : load_sums(extents, strand, sums, turn);
        _Pragma("unroll 4") for (uint turn = 0; turn < TURNS; ++turn)
            if (turns >> turn & 1)
                count += store_sums(extents, strand, output, turn, totals[turn], clipped);
    }
    if (count)
        add_clipped(clipped, count);
}
