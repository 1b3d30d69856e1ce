// Before a filter's transforms: mark the input's cells, measure it and the taps, and choose a route.
//
// Maths       Sparse data and wild taps go by plain sums alone, with both gates shut. Otherwise the narrow
//             gate opens, to transforms in float32, unless some region looks too dark for them.
//             No output of the wide ones errs by more than a few roundings of |input| |taps|, in L2 norms.
//             mend.cl has the bound of the narrow ones.
// Layout      measures: one for each of PROBES pieces of the taps, and then one for each SPAN cells
// Work-group  takes one measure. One group judges them all.
// Defines     SPAN; WIDE_DOUBT, PEAK_DOUBT, RMS_DOUBT and OUTPUT_DOUBT, each a term's factor in an `enough`
// Extents     MEASURES; SAMPLE, the items over which a measure's mean counts; MOST_NONZERO, of sparse data
#include "fft/guard/cells.cl"

#define SPAN_COLUMNS (SPAN * COLUMNS)
#define CROWDED 32  // a region in which more than one of so many items is not zero would keep a work-group long
#define TELLING 64  // items, whose mean says that a region is dark

// Of the tame values. Squares could overflow or vanish, so the norm stands in for their sum. `count` leaves out
// the constant outside, and `place` is the number of the probe with the largest tap.
typedef struct {
    REAL norm, sum, most, count, nonzero;
    int has_wild, place;
} Measure;

// In place, since Mesa 25.0 spoils a struct that is assigned in a loop.
INLINE void add_onto(Measure *own, Measure other)
{
    const REAL larger = max(max(own->norm, other.norm), LEAST_NORMAL), share = min(own->norm, other.norm) / larger;
    own->norm = larger * sqrt(share * share + 1);
    own->sum += other.sum;
    own->place = other.most > own->most ? other.place : own->place;
    own->most = max(own->most, other.most);
    own->count += other.count;
    own->nonzero += other.nonzero;
    own->has_wild |= other.has_wild;
}

// Only the first work-item gets the total.
INLINE void add_up(Measure *own, SHARED Measure *shared)
{
    const int id = get_local_id(0);
    KEEP_LOOP for (int count = GROUP_SIZE; count > 1; count = CEIL_DIV(count, 4)) {
        const int adders = CEIL_DIV(count, 4);
        if (id >= adders && id < count)
            shared[id] = *own;
        SYNC();
        KEEP_LOOP for (int i = id + adders; id < adders && i < count; i += adders)
            add_onto(own, shared[i]);
    }
}

INLINE Probe probe_of(const Extents extents, INDEX number)
{
    const int w = peel(&number, CEIL_DIV(TAPS_W, PROBE_TAPS)) * PROBE_TAPS, h = peel(&number, TAPS_H);
    return (Probe){number, h, w};
}

// A piece is made of whole probes, so that no two pieces name the same.
INLINE void measure_taps(Measure *own, const Extents extents, __global const REAL *taps, int piece)
{
    const int all_probes = TAPS_D * TAPS_H * CEIL_DIV(TAPS_W, PROBE_TAPS), length = CEIL_DIV(all_probes, PROBES);
    SHARE(i, min(all_probes - piece * length, length)) {
        const Probe probe = probe_of(extents, piece * length + i);
        Measure found = {.place = piece * length + i};
        REAL sizes[PROBE_TAPS];
        UNROLL(k, PROBE_TAPS)
            sizes[k] = probe.w + k < TAPS_W ? fabs(taps[(probe.d * TAPS_H + probe.h) * TAPS_W + probe.w + k]) : 0;
        UNROLL(k, PROBE_TAPS) {
            found.has_wild |= !IS_TAME(sizes[k]);
            found.sum += sizes[k];
            found.most = max(found.most, sizes[k]);
        }
        const REAL scale = 1 / max(found.most, LEAST_NORMAL);
        UNROLL(k, PROBE_TAPS) found.norm += (sizes[k] * scale) * (sizes[k] * scale);
        found.norm = sqrt(found.norm) / scale;
        add_onto(own, found);
    }
}

// The sizes of all a work-group's items. A CPU reads them in the order of memory, before it measures any.
typedef VECTOR Sizes[LANES == 1 ? 1 : SPAN * STRANDS][TURNS];

INLINE void read_span(Sizes sizes, const Extents extents, __global const SOURCE *input, SHARED const Line *lines,
                      REAL outside)
{
    KEEP_LOOP for (int row = 0; row < TURNS; row += CELL_W)
        KEEP_LOOP for (int cell = 0; cell < SPAN; ++cell)
            KEEP_LOOP for (int turn = row; turn < row + CELL_W; ++turn) {
                const Line line = lines[cell * TURNS + turn];
                const INDEX col = line.w - BEFORE_W;
                if (line.filled == COLUMNS && is_inside(extents, line, COLUMNS))
                    UNROLL(i, STRANDS)
                        sizes[cell * STRANDS + i][turn] = fabs(load_lanes_of(input + line.input + col + i * LANES));
                else
                    KEEP_LOOP for (int i = 0; i < STRANDS; ++i)
                        sizes[cell * STRANDS + i][turn] = fabs(read_lanes(extents, input, line, i * LANES, 1, outside));
            }
}

INLINE void read_strand(VECTOR sizes[TURNS], const Extents extents, __global const SOURCE *input,
                        SHARED const Line *lines, int column, REAL outside)
{
    Fetched fetched[TURNS];
    UNROLL(turn, TURNS) fetched[turn] = fetch_item(extents, input, lines[turn], column);
    UNROLL(turn, TURNS) sizes[turn] = fabs(value_of(fetched[turn], outside));
}

// `words` are the strand's first of each kind, SPAN_COLUMNS apart.
INLINE void measure_strand(Measure *own, SHARED uint *words, VECTOR sizes[TURNS])
{
    VECTOR_OF(uint, LANES) nonzero = 0, wild = 0;
    VECTOR most = 0, sum = 0, squares = 0;
    UNROLL(turn, TURNS) {
        nonzero |= BITS(sizes[turn] != 0, 1u << turn);
        wild |= BITS(!IS_TAME(sizes[turn]), 1u << turn);
        sizes[turn] = IS_TAME(sizes[turn]) ? sizes[turn] : 0;
        most = sizes[turn] > most ? sizes[turn] : most;
        sum += sizes[turn];
    }
    store_vector(nonzero, 0, words + NONZERO * SPAN_COLUMNS);
    store_vector(wild, 0, words + WILD * SPAN_COLUMNS);

    Measure found = {0};
    UNROLL(i, LANES) found.most = max(found.most, LANE(most, i));
    const REAL scale = 1 / max(found.most, LEAST_NORMAL);
    UNROLL(turn, TURNS) squares = (sizes[turn] * scale) * (sizes[turn] * scale) + squares;
    int nonzeros = 0, wilds = 0;
    UNROLL(i, LANES) {
        found.norm += LANE(squares, i);
        found.sum += LANE(sum, i);
        nonzeros += popcount(((uint *)&nonzero)[i]);
        wilds += popcount(((uint *)&wild)[i]);
    }
    found.norm = sqrt(found.norm) / scale;
    found.nonzero = nonzeros;
    found.count = -wilds;
    found.has_wild = wilds > 0;
    add_onto(own, found);
}

BLOCK_KERNEL void survey(const Extents extents, __global const SOURCE *restrict input,
                         __global const REAL *restrict taps, __global uint *restrict words,
                         __global ulong *restrict masks, __global Measure *restrict measures)
{
    SHARED Line lines[SPAN * TURNS];
    SHARED uint marks[KINDS * SPAN_COLUMNS];
    SHARED Measure shared[GROUP_SIZE];
    const INDEX number = get_group_id(0), first_cell = (number - PROBES) * SPAN;
    Measure own = {0};
    if (number < PROBES) {
        measure_taps(&own, extents, taps + FIRST_TAP, number);
    } else {
        Corner at;
        SHARE(i, SPAN * TURNS) {
            const int turn = i % TURNS;
            if (GROUP_SIZE > 1 || turn == 0)
                at = corner_of(extents, first_cell + i / TURNS, IN_CELLS_D, IN_CELLS_H, IN_CELLS_W);
            const Line line = line_at(extents, at, at.d + TURN_D(turn), at.h + TURN_H(turn), at.w + TURN_W(turn));
            const INDEX inside = min(line.w + line.filled, BEFORE_W + IN_W) - max(line.w, BEFORE_W);
            own.count += line.is_constant ? 0 : MODE_W == CONSTANT ? max(inside, (INDEX)0) : line.filled;
            lines[i] = line;
        }
        SYNC();
        Sizes sizes;
        if (LANES > 1)
            read_span(sizes, extents, input, lines, taps[OUTSIDE_AT]);
        SHARE(strand, SPAN * STRANDS) {
            if (LANES == 1)
                read_strand(sizes[0], extents, input, lines + strand / COLUMNS * TURNS, strand % COLUMNS,
                            taps[OUTSIDE_AT]);
            measure_strand(&own, marks + strand * LANES, sizes[LANES == 1 ? 0 : strand]);
        }
        SYNC();
        SHARE(i, KINDS * SPAN_COLUMNS) {
            const int kind = i / SPAN_COLUMNS, cell = i / COLUMNS % SPAN;
            words[((first_cell + cell) * KINDS + kind) * COLUMNS + i % COLUMNS] = marks[i];
        }
        SHARE(i, KINDS * SPAN) {
            ulong mask = 0;
            UNROLL(column, COLUMNS) mask |= (ulong)(marks[i * COLUMNS + column] != 0) << column;
            masks[(first_cell + i % SPAN) * KINDS + i / SPAN] = mask;
        }
    }
    add_up(&own, shared);
    if (get_local_id(0) == 0)
        measures[number] = own;
}

// The largest norm, sum, count of values that are not zero, and the least mean, negated, among measures.
INLINE REAL4 extremes_of(Measure measure)
{
    const REAL mean = measure.count >= TELLING ? measure.sum / measure.count : INFINITY;
    return (REAL4)(measure.norm, measure.sum, measure.nonzero, -mean);
}

// Either gate is null where the plan has no such transforms.
BLOCK_KERNEL void judge(const Extents extents, __global const Measure *restrict measures,
                        __global Verdict *restrict verdict, __global Gate *restrict narrow,
                        __global Gate *restrict wide)
{
    SHARED Measure shared[GROUP_SIZE];
    SHARED REAL4 all_extremes[GROUP_SIZE];
    SHARED REAL sizes[PROBES];
    Measure taps = {0}, data = {0};
    REAL4 extremes = -INFINITY;
    SHARE(i, PROBES) {
        add_onto(&taps, measures[i]);
        sizes[i] = measures[i].has_wild ? 0 : measures[i].most;
    }
    _Pragma("unroll 4") for (INDEX i = PROBES + get_local_id(0); i < MEASURES; i += GROUP_SIZE) {
        add_onto(&data, measures[i]);
        extremes = fmax(extremes, extremes_of(measures[i]));
    }
    all_extremes[get_local_id(0)] = extremes;
    add_up(&taps, shared);
    SYNC();
    add_up(&data, shared);

    SHARE(i, PROBES) {
        int rank = 0;
        _Pragma("unroll 8") for (int other = 0; other < PROBES; ++other)
            rank += (sizes[other] > sizes[i]) | ((sizes[other] == sizes[i]) & (other < i));
        const int place = measures[i].place;
        verdict->probes[rank] = sizes[i] > 0 ? probe_of(extents, place) : (Probe){-1};
    }
    if (get_local_id(0) > 0)
        return;
    _Pragma("unroll 8") for (int i = 1; i < GROUP_SIZE; ++i)
        extremes = fmax(extremes, all_extremes[i]);
    const REAL rms = extremes.x / sqrt((REAL)SAMPLE), mean = extremes.y / SAMPLE, darkest = -extremes.w;
    const REAL narrow_enough = PEAK_DOUBT * data.most * taps.most + RMS_DOUBT * rms * taps.norm + LEAST_NORMAL;
    verdict->has_wild = data.has_wild;
    verdict->has_wild_taps = taps.has_wild;
    verdict->wide_enough = WIDE_DOUBT == 0 ? 0 : WIDE_DOUBT * data.norm * taps.norm + LEAST_NORMAL;
    verdict->narrow_enough = narrow_enough;
    verdict->mean = mean;

    const bool is_sparse = data.nonzero <= MOST_NONZERO && extremes.z * CROWDED <= SAMPLE;
    const bool transforms = !is_sparse && !taps.has_wild;
    // Only a guess, which spares most dark images a try. Subnormal spectra would also be inexact.
    const bool is_even = darkest * taps.sum >= narrow_enough + OUTPUT_DOUBT * mean * taps.sum
                      && min(data.most, taps.most) > 1e-10f;
    if (narrow)
        *narrow = (Gate){transforms && is_even, 0, UINT_MAX, 0};
    *wide = (Gate){transforms && !(narrow && is_even), 0, UINT_MAX, 0};
}
