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
// the constant outside, and `place` is that of the largest tap.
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

INLINE void measure_taps(Measure *own, const Extents extents, __global const REAL *taps, int piece)
{
    const int length = CEIL_DIV(ALL_TAPS, PROBES), first = piece * length;
    const int count = min((int)ALL_TAPS - first, length);
    SHARE(i, count) {
        const REAL size = fabs(taps[first + i]);
        own->has_wild |= !IS_TAME(size);
        own->sum += size;
        own->place = size > own->most ? first + i : own->place;
        own->most = max(own->most, size);
    }
    const REAL scale = 1 / max(own->most, LEAST_NORMAL);
    SHARE(i, count)
        own->norm += (taps[first + i] * scale) * (taps[first + i] * scale);
    own->norm = sqrt(own->norm) / scale;
}

// `words` are the strand's first of each kind, SPAN_COLUMNS apart.
INLINE void measure_strand(Measure *own, SHARED uint *words, const Extents extents, __global const SOURCE *input,
                           SHARED const Line *lines, int column, REAL outside)
{
    VECTOR sizes[TURNS];
    int count = 0;
#if LANES == 1
    Fetched fetched[TURNS];
    UNROLL(turn, TURNS) fetched[turn] = fetch_item(extents, input, lines[turn], column);
    UNROLL(turn, TURNS) {
        sizes[turn] = fabs(value_of(fetched[turn], outside));
        count += fetched[turn].is_read;
    }
#else
    KEEP_LOOP for (int turn = 0; turn < TURNS; ++turn) {
        const Line line = lines[turn];
        sizes[turn] = fabs(read_lanes(extents, input, line, column, 1, outside));
        count += column < line.filled && !line.is_constant && within(line.w + column - BEFORE_W, IN_W);
    }
#endif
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

    Measure found = {.count = count * LANES};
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
    found.count -= wilds;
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
        SHARE(i, SPAN * TURNS) {
            const Corner at = corner_of(extents, first_cell + i / TURNS, IN_CELLS_D, IN_CELLS_H, IN_CELLS_W);
            const int turn = i % TURNS;
            lines[i] = line_at(extents, at, at.d + TURN_D(turn), at.h + TURN_H(turn), at.w + TURN_W(turn));
        }
        SYNC();
        SHARE(strand, SPAN * STRANDS)
            measure_strand(&own, marks + strand * LANES, extents, input, lines + strand / STRANDS * TURNS,
                           strand % STRANDS * LANES, taps[OUTSIDE_AT]);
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
        verdict->probes[rank] = (Probe){place / TAPS_W / TAPS_H, place / TAPS_W % TAPS_H, place % TAPS_W, sizes[i]};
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
