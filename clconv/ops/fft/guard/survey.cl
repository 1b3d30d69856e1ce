// Before a filter's transforms: mark the input's cells, measure it and the taps, and choose a route.
//
// Maths       Sparse data and wild taps go by plain sums alone, with both gates shut. Otherwise the narrow
//             gate opens, to transforms in float32, unless some region looks too dark for them.
//             No output of the wide ones errs by more than a few roundings of |input| |taps|, in L2 norms.
//             check.cl has the bound of the narrow ones.
// Layout      measures: one for each of PROBES pieces of the taps, one for each such piece of their floors,
//             and then one for each SPAN cells
//             masks: written as bytes, the lowest first
// Work-group  takes one measure. One group judges them all.
// Defines     SPAN; WIDE_DOUBT, PEAK_DOUBT, RMS_DOUBT and OUTPUT_DOUBT, each a term's factor in an `enough`
// Extents     MEASURES; SAMPLE, the items over which a measure's mean counts; MOST_NONZERO, of sparse data
#include "fft/guard/cells.cl"

#define SPAN_COLUMNS (SPAN * COLUMNS)
#define IS_USUAL(sum) ((sum) == 0 || ((sum) > 1e-12f && (sum) < 1e12f))  // so that its squares are in range
#define CROWDED 32  // a region in which more than one of so many items is not zero would keep a work-group long
#define TELLING 64  // items, whose mean says that a region is dark

// Of the tame values. Squares could overflow or vanish, so the norm stands in for their sum. `count` leaves out
// the constant outside, and `place` is the number of the best probe or floor.
typedef struct {
    REAL norm, sum, most, count, nonzero;
    int has_wild, place;
} Measure;

// In place, since Mesa 25.0 spoils a struct that is assigned in a loop.
INLINE void add_onto(Measure *own, Measure other)
{
    const REAL larger = max(max(own->norm, other.norm), LEAST_NORMAL);
    const REAL share = min(own->norm, other.norm) / larger;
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
    const int all_probes = TAPS_D * TAPS_H * CEIL_DIV(TAPS_W, PROBE_TAPS);
    const int length = CEIL_DIV(all_probes, PROBES);
    SHARE(i, min(all_probes - piece * length, length)) {
        const Probe probe = probe_of(extents, piece * length + i);
        Measure found = {.place = piece * length + i};
        REAL sizes[PROBE_TAPS];
        UNROLL(k, PROBE_TAPS) sizes[k] = tap_size(extents, taps, probe, k);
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

// Beams start at multiples of their length, and strands at multiples of LANES. Floors are numbered by those.
#define FLOOR_ROWS (CELL_W == 1 ? CEIL_DIV(TAPS_H, BEAM_TURNS) : TAPS_H)
#define FLOOR_COLS (CELL_W == 1 ? CEIL_DIV(TAPS_W, LANES) : CEIL_DIV(TAPS_W, BEAM_TURNS * COLUMNS) * STRANDS)

INLINE Floor floor_of(const Extents extents, INDEX number, REAL size)
{
    const int col = peel(&number, FLOOR_COLS), row = peel(&number, FLOOR_ROWS);
    if (CELL_W == 1)
        return (Floor){number, row * BEAM_TURNS, col * LANES, size};
    return (Floor){number, row, col / STRANDS * BEAM_TURNS * COLUMNS + col % STRANDS * LANES, size};
}

// Along a row, a column that is moved past the last comes back as an earlier one, and meets one more tap.
INLINE void measure_floors(Measure *own, const Extents extents, __global const REAL *taps, int piece)
{
    const int all_floors = TAPS_D * FLOOR_ROWS * FLOOR_COLS, length = CEIL_DIV(all_floors, PROBES);
    SHARE(i, min(all_floors - piece * length, length)) {
        const Floor at = floor_of(extents, piece * length + i, 0);
        REAL least = INFINITY;
        UNROLL(k, 2 * BEAM_TURNS - (CELL_W == 1)) {
            const int turns = BEAM_TURNS - 1 - k;
            const int h = at.h + (CELL_W == 1 ? turns : 0), w = at.w + (CELL_W == 1 ? 0 : turns * COLUMNS);
            const bool is_tap = within(h, TAPS_H) & within(w, TAPS_W);
            least = fmin(least, is_tap ? fabs(taps[(at.d * TAPS_H + h) * TAPS_W + w]) : 0);
        }
        own->place = least > own->most ? piece * length + i : own->place;
        own->most = fmax(own->most, least);
    }
}

// What a work-group reads. A CPU takes the `sizes` of all its items first, in the order of memory.
typedef struct {
    __global const SOURCE *input;
    SHARED const Line *lines;  // [cell][turn]
    __global Marks *marks;
    REAL outside;
#if LANES > 1
    VECTOR sizes[SPAN * STRANDS][TURNS];
#endif
} Span;

#if LANES > 1
INLINE void read_span(Span *span, const Extents extents)
{
    KEEP_LOOP for (int row = 0; row < TURNS; row += CELL_W)
    KEEP_LOOP for (int cell = 0; cell < SPAN; ++cell)
    KEEP_LOOP for (int turn = row; turn < row + CELL_W; ++turn) {
        const Line line = span->lines[cell * TURNS + turn];
        VECTOR *sizes = &span->sizes[cell * STRANDS][turn];
        if (line.filled == COLUMNS && is_inside(extents, line, COLUMNS))
            UNROLL(i, STRANDS) sizes[i * TURNS] = fabs(load_inside(extents, span->input, line, i * LANES));
        else
            KEEP_LOOP for (int i = 0; i < STRANDS; ++i)
                sizes[i * TURNS] = fabs(read_lanes(extents, span->input, line, i * LANES, 1, span->outside));
    }
}

INLINE void read_batch(VECTOR sizes[BATCH], const Span *span, const Extents extents, int strand, int first)
{
    UNROLL(i, BATCH) sizes[i] = span->sizes[strand][first + i];
}
#else
#define read_span(span, extents)

// A GPU issues a batch of loads before it uses the first. The rows of a cell share their columns.
INLINE void read_batch(VECTOR sizes[BATCH], const Span *span, const Extents extents, int strand, int first)
{
    SHARED const Line *lines = span->lines + strand / COLUMNS * TURNS + first;
    const int column = strand % COLUMNS;
    INDEX cols[BATCH];
    const INDEX col = lines->w + column - BEFORE_W;
    UNROLL(i, BATCH) cols[i] = i < CELL_W ? stand_in(col + TURN_W(i), IN_W, MODE_W) : cols[i % CELL_W];
    SOURCE items[BATCH];
    UNROLL(i, BATCH) {
        const INDEX at = lines[i].input + cols[i] * IN_PITCH_W;
        const bool is_read = (column < lines[i].filled) & !lines[i].is_constant & (cols[i] >= 0);
        items[i] = is_read ? span->input[at] : 0;
    }
    UNROLL(i, BATCH) sizes[i] = fabs(widened(items[i]));
    if (span->outside != 0)
        UNROLL(i, BATCH) if ((column < lines[i].filled) & (lines[i].is_constant | (cols[i] < 0)))
            sizes[i] = fabs(span->outside);
}
#endif

// `words` are the strand's first of each kind, SPAN_COLUMNS apart. The squares are those of sizes over `scale`.
INLINE Measure measure_as(SHARED uint *words, const Span *span, const Extents extents, int strand, bool tames,
                          REAL scale)
{
    __global Marks *marks = span->marks + strand / STRANDS;
    const int place = strand % STRANDS;
    VECTOR_OF(uint, LANES) nonzero = 0, wild = 0;
    VECTOR most = 0, sum = 0, squares = 0;
    KEEP_LOOP for (int first = 0; first < TURNS; first += BATCH) {
        VECTOR sizes[BATCH];
        read_batch(sizes, span, extents, strand, first);
        VECTOR_OF(uint, LANES) more_nonzero = 0, more_wild = 0;
        VECTOR lights[BATCH / BEAM_TURNS] = {0};
        UNROLL(i, BATCH) {
            const VECTOR size = tames ? (IS_TAME(sizes[i]) ? sizes[i] : 0) : sizes[i];
            const VECTOR scaled = size * (1 / scale);
            more_nonzero |= BITS(sizes[i] != 0, 1u << i);
            more_wild |= tames ? BITS(!IS_TAME(sizes[i]), 1u << i) : 0;
            most = LARGER(size, most);
            lights[i / BEAM_TURNS] += size;
            squares = scaled * scaled + squares;
        }
        UNROLL(i, BATCH / BEAM_TURNS) {
            const VECTOR_OF(uint, LANES) bits = AS(uint, LANES)(CONVERT(float, LANES)(lights[i]));
            store_vector(CONVERT(ushort, LANES)(bits >> 16), place, marks->lights[first / BEAM_TURNS + i]);
            sum += lights[i];
        }
        nonzero |= more_nonzero << first;
        wild |= more_wild << first;
    }
    store_vector(nonzero, 0, words + NONZERO * SPAN_COLUMNS);
    store_vector(wild, 0, words + WILD * SPAN_COLUMNS);
    Measure found = {0};
    int nonzeros = 0, wilds = 0;
    UNROLL(i, LANES) {
        found.norm += LANE(squares, i);
        found.sum += LANE(sum, i);
        found.most = max(found.most, LANE(most, i));
        nonzeros += popcount(((uint *)&nonzero)[i]);
        wilds += popcount(((uint *)&wild)[i]);
    }
    return (Measure){sqrt(found.norm) * scale, found.sum, found.most, -wilds, nonzeros, wilds > 0};
}

// Usual values need no taming and no scale. Others are measured again, and if need be a third time.
INLINE void measure_strand(Measure *own, SHARED uint *words, const Span *span, const Extents extents,
                           int strand)
{
    Measure found = measure_as(words, span, extents, strand, false, 1);
    KEEP_LOOP for (int again = 0; again < 2 && !IS_USUAL(found.sum); ++again)
        found = measure_as(words, span, extents, strand, true, again ? max(found.most, LEAST_NORMAL) : 1);
    add_onto(own, found);
}

BLOCK_KERNEL void survey(const Extents extents, __global const SOURCE *restrict input,
                         __global const REAL *restrict taps, __global Marks *restrict marks,
                         __global uchar *restrict masks, __global Measure *restrict measures)
{
    SHARED Line lines[SPAN * TURNS];
    SHARED uint words[KINDS * SPAN_COLUMNS];
    SHARED Measure shared[GROUP_SIZE];
    const INDEX number = get_group_id(0), first_cell = (number - 2 * PROBES) * SPAN;
    Measure own = {0};
    if (number < PROBES) {
        measure_taps(&own, extents, taps + FIRST_TAP, number);
    } else if (number < 2 * PROBES) {
        measure_floors(&own, extents, taps + FIRST_TAP, number - PROBES);
    } else {
        Corner at;
        SHARE(i, SPAN * TURNS) {
            const int turn = i % TURNS;
            if (GROUP_SIZE > 1 || turn == 0)
                at = corner_of(extents, first_cell + i / TURNS, IN_CELLS_D, IN_CELLS_H, IN_CELLS_W);
            const Line line = line_of_turn(extents, at, turn, (Probe){0});
            const INDEX inside = min(line.w + line.filled, BEFORE_W + IN_W) - max(line.w, BEFORE_W);
            own.count += line.is_constant ? 0 : MODE_W == CONSTANT ? max(inside, (INDEX)0) : line.filled;
            lines[i] = line;
        }
        SYNC();
        Span span;
        span.input = input;
        span.lines = lines;
        span.marks = marks + first_cell;
        span.outside = taps[OUTSIDE_AT];
        read_span(&span, extents);
        SHARE(strand, SPAN * STRANDS)
            measure_strand(&own, words + strand * LANES, &span, extents, strand);
        SYNC();
        SHARE(i, KINDS * SPAN_COLUMNS) {
            const int kind = i / SPAN_COLUMNS, cell = i / COLUMNS % SPAN;
            marks[first_cell + cell].words[kind][i % COLUMNS] = words[i];
        }
        SHARE(i, KINDS * SPAN_COLUMNS / 8) {
            const int kind = i * 8 / SPAN_COLUMNS, cell = i * 8 / COLUMNS % SPAN;
            uint mask = 0;
            UNROLL(column, 8) mask |= (uint)(words[i * 8 + column] != 0) << column;
            masks[((first_cell + cell) * KINDS + kind) * 8 + i % 8] = mask;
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
BLOCK_KERNEL void judge(const Extents extents, __global const REAL *restrict all_taps,
                        __global const Measure *restrict measures, __global Verdict *restrict verdict,
                        __global Gate *restrict narrow, __global Gate *restrict wide)
{
    SHARED Measure shared[GROUP_SIZE];
    SHARED REAL4 all_extremes[GROUP_SIZE];
    SHARED REAL sizes[2 * PROBES];
    Measure taps = {0}, data = {0};
    REAL4 extremes = -INFINITY;
    SHARE(i, 2 * PROBES) {
        if (i < PROBES)
            add_onto(&taps, measures[i]);
        sizes[i] = measures[i].has_wild ? 0 : measures[i].most;
    }
    KEEP_LOOP for (INDEX first = 2 * PROBES + get_local_id(0); first < MEASURES; first += 4 * GROUP_SIZE) {
        Measure four[4];
        UNROLL(i, 4) four[i] = measures[min(first + i * GROUP_SIZE, MEASURES - 1)];
        UNROLL(i, 4) if (first + i * GROUP_SIZE < MEASURES) {
            add_onto(&data, four[i]);
            extremes = fmax(extremes, extremes_of(four[i]));
        }
    }
    all_extremes[get_local_id(0)] = extremes;
    add_up(&taps, shared);
    if (get_local_id(0) < 16) {
        KEEP_LOOP for (int i = get_local_id(0); i < GROUP_SIZE; i += 16)
            extremes = fmax(extremes, all_extremes[i]);
        all_extremes[get_local_id(0)] = extremes;
    }
    SYNC();
    add_up(&data, shared);

    SHARE(i, 2 * PROBES) {
        int rank = 0;
        UNROLL(number, PROBES) {
            const int other = i / PROBES * PROBES + number;
            rank += (sizes[other] > sizes[i]) | ((sizes[other] == sizes[i]) & (other < i));
        }
        if (i >= PROBES) {
            verdict->floors[rank] = floor_of(extents, measures[i].place, sizes[i]);
            continue;
        }
        Probe probe = probe_of(extents, measures[i].place);
        UNROLL(k, PROBE_TAPS)
            probe.large |= (uint)(3 * tap_size(extents, all_taps + FIRST_TAP, probe, k) > sizes[i]) << k;
        probe.d = sizes[i] > 0 ? probe.d : -1;
        verdict->probes[rank] = probe;
    }
    if (get_local_id(0) > 0)
        return;
    UNROLL(i, GROUP_SIZE < 16 ? GROUP_SIZE : 16) extremes = fmax(extremes, all_extremes[i]);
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
