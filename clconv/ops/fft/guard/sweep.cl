// Plain sums for a strand of outputs. They go by the survey's marks, so zeros cost next to nothing.
//
// Extents     FLUSH   the terms that are summed by themselves, so that the errors of like terms stay small
#include "fft/guard/strands.cl"

#define CELLS_AT_ONCE (CELL_H > 1 ? 6 : 1)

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
    UNROLL(beam, BEAMS) {
        const int first = beam * BEAM_TURNS;
        const INDEX tap_d = d - TURN_D(first), tap_h = h - TURN_H(first), tap_w = w - TURN_W(first);
        const INDEX rows = TAPS_H + TURN_H(BEAM_TURNS - 1), cols = TAPS_W + TURN_W(BEAM_TURNS - 1) + LANES - 1;
        if (!(within(tap_d, TAPS_D) & within(tap_h, rows) & within(tap_w, cols)))
            continue;
        UNROLL(i, BEAM_TURNS) {
            const INDEX row = tap_h - TURN_H(i), col = tap_w - TURN_W(i);
            const bool meets = within(row, TAPS_H) & within(col, TAPS_W + LANES - 1);
            const INDEX start = (tap_d * TAPS_H + row) * TAPS_W;
            const VECTOR taps = meets ? taps_at(extents, strand, start, col - (LANES - 1)) : 0;
            sums[first + i] = taps != 0 ? taps * value + sums[first + i] : sums[first + i];
        }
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

// Add to `totals` the terms of all values of a kind, for these turns at least. Null `marks` take all values.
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
