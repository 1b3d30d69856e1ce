// Fourier transforms for GPUs, of WIDTH lines whose length is compiled in.
//
// Maths       The forward transform decimates in frequency. A stage splits each run of the line into `radix`
//             runs, by a butterfly and twiddles. The backward one joins them again, with the parts of its
//             numbers swapped. A product of two spectra does not care about their order, so nothing is sorted.
// Layout      The first and the last stage work between global memory and registers, so a transform of two
//             stages passes through local memory once.
//             panel (local): the lines, with a gap after each run of an even last stage, to spread the banks
//             twiddles: a table of twiddles.cl for each stage but the last
// Work-item   is one of a line's ITEMS. It takes one butterfly of the first stage, whose items are ITEMS
//             apart, and a few turns of each other stage. The last stage's butterfly `run` gives the
//             frequencies that are stored from `run` on, RUNS apart.
// Defines     RADIX_0 ... RADIX_3   the stages, the largest first. RADIX_1 and RADIX_2 may be 1.
//             ACROSS   whether neighbouring work-items take neighbouring lines, rather than items of one
// Extents     ZERO
#include "fft/butterflies.cl"

#define FIRST RADIX_0
#define LAST RADIX_3
#define ITEMS (RADIX_1 * RADIX_2 * RADIX_3)
#define LINE_LENGTH (FIRST * ITEMS)
#define RUNS (LINE_LENGTH / LAST)
#define TURNS(radix) CEIL_DIV(FIRST, radix)
#define SPREAD(n) ((n) + (LAST % 2 ? 0 : (n) / LAST))
#define PANEL_ITEMS (WIDTH * SPREAD(LINE_LENGTH))
#define CELL(n) (SPREAD(n) * (ACROSS ? WIDTH : 1))

typedef struct {
    __local Complex *cells;  // of its line
    __global const REAL2 *twiddles;
    uint line, item;
} Worker;

INLINE Worker worker_of(__local Complex *panel, __global const REAL2 *twiddles)
{
    const uint id = get_local_id(0), line = ACROSS ? id % WIDTH : id / ITEMS;
    return (Worker){panel + line * (ACROSS ? 1 : SPREAD(LINE_LENGTH)), twiddles, line,
                    ACROSS ? id / WIDTH : id % ITEMS};
}

// The same worker, as far as no compiler can tell. One that knew would keep all twiddles and offsets of the way
// there for the way back, in so many registers that half as many work-groups run at once.
INLINE Worker returning(Worker worker, const Extents extents)
{
    worker.item += ZERO;
    return worker;
}

// Times exp(-2 pi i n / 16), for a constant n.
INLINE Complex rotated(Complex a, int n)
{
    const REAL cosines[] = {1, 0.92387953251128676, 0.70710678118654752, 0.38268343236508977, 0};
    a = n % 4 ? times(a, cosines[n % 4], -cosines[4 - n % 4]) : a;
    a = n & 4 ? turned(a) : a;
    return n & 8 ? -a : a;
}

// A radix beyond those of butterflies.cl is a grid of two of them. It is 16, or else they have no common
// factor, and need no twiddles between them (Good, 1958).
INLINE void wide_butterfly(Complex x[FIRST], int radix)
{
    const int rows = radix % 5 == 0 ? 5 : radix % 3 == 0 ? 3 : radix > 8 ? 4 : 1, cols = radix / rows;
    Complex grid[5][8], column[5];
    UNROLL(row, 5) if (row < rows) {
        UNROLL(col, 8) if (col < cols)
            grid[row][col] = x[rows == 4 ? col * rows + row : (col * rows + row * cols) % radix];
        butterfly(grid[row], cols);
    }
    UNROLL(col, 8) if (col < cols) {
        UNROLL(row, 5) if (row < rows)
            column[row] = rows == 4 ? rotated(grid[row][col], row * col) : grid[row][col];
        butterfly(column, rows);
        UNROLL(row, 5) if (row < rows) {
            const int frequency = row * cols + col;
            x[frequency] = column[rows == 4 ? row : frequency % rows];
        }
    }
}

INLINE void twiddle(Complex x[FIRST], int radix, __global const REAL2 *twiddles, int stride)
{
    UNROLL(i, FIRST) if (i > 0 && i < radix) {
        const REAL2 factor = twiddles[i * stride];
        x[i] = times(x[i], factor.x, factor.y);
    }
}

// A butterfly's items in the panel. The stride is 1, or a multiple of LAST.
INLINE void take(Complex x[FIRST], int radix, Worker worker, uint first, int stride)
{
    UNROLL(i, FIRST) if (i < radix)
        x[i] = worker.cells[CELL(first) + CELL(i * stride)];
}

INLINE void put(const Complex x[FIRST], int radix, Worker worker, uint first, int stride)
{
    UNROLL(i, FIRST) if (i < radix)
        worker.cells[CELL(first) + CELL(i * stride)] = x[i];
}

// Whether a work-item has a butterfly in this turn.
INLINE bool has_turn(Worker worker, int radix, int turn)
{
    return (turn + 1) * radix <= FIRST || worker.item + turn * ITEMS < LINE_LENGTH / radix;
}

INLINE void middle_stage(Worker worker, int radix, int stride, int table, bool joins)
{
    if (radix == 1)
        return;
    UNROLL(turn, FIRST / 2) if (turn < TURNS(radix) && has_turn(worker, radix, turn)) {
        const uint number = worker.item + turn * ITEMS, place = number % stride;
        const uint first = number / stride * stride * radix + place;
        Complex x[FIRST];
        take(x, radix, worker, first, stride);
        if (joins)
            twiddle(x, radix, worker.twiddles + table + place, stride);
        wide_butterfly(x, radix);
        if (!joins)
            twiddle(x, radix, worker.twiddles + table + place, stride);
        put(x, radix, worker, first, stride);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

#define TABLE_1 LINE_LENGTH
#define TABLE_2 (TABLE_1 + (RADIX_1 > 1 ? ITEMS : 0))

// All forward stages but the last, from a work-item's items into the panel.
INLINE void split(Worker worker, Complex x[FIRST])
{
    wide_butterfly(x, FIRST);
    twiddle(x, FIRST, worker.twiddles + worker.item, ITEMS);
    put(x, FIRST, worker, worker.item, ITEMS);
    barrier(CLK_LOCAL_MEM_FENCE);
    middle_stage(worker, RADIX_1, RADIX_2 * LAST, TABLE_1, false);
    middle_stage(worker, RADIX_2, LAST, TABLE_2, false);
}

// The way back.
INLINE void join(Worker worker, Complex x[FIRST])
{
    barrier(CLK_LOCAL_MEM_FENCE);
    middle_stage(worker, RADIX_2, LAST, TABLE_2, true);
    middle_stage(worker, RADIX_1, RADIX_2 * LAST, TABLE_1, true);
    take(x, FIRST, worker, worker.item, ITEMS);
    twiddle(x, FIRST, worker.twiddles + worker.item, ITEMS);
    wide_butterfly(x, FIRST);
    UNROLL(i, FIRST) x[i] = swapped(x[i]);
}

// A line's spectrum, as a work-item shares in it. Its items are `pitch` apart in global memory.
typedef Complex Frequencies[TURNS(LAST)][LAST];
#define EACH_TURN(turn, worker) UNROLL(turn, TURNS(LAST)) if (has_turn(worker, LAST, turn))

INLINE void load_frequencies(Frequencies own, Worker worker, __global const Complex *line, INDEX pitch)
{
    line += worker.item * pitch;
    EACH_TURN(turn, worker) UNROLL(i, LAST) own[turn][i] = line[(turn * ITEMS + i * RUNS) * pitch];
}

// The last forward stage, after `split`.
INLINE void store_spectrum(Worker worker, __global Complex *line, INDEX pitch)
{
    EACH_TURN(turn, worker) {
        const uint run = worker.item + turn * ITEMS;
        Complex x[FIRST];
        take(x, LAST, worker, run * LAST, 1);
        wide_butterfly(x, LAST);
        UNROLL(i, LAST) (line + worker.item * pitch)[(turn * ITEMS + i * RUNS) * pitch] = x[i];
    }
}

// The first backward stage, before `join`.
INLINE void put_spectrum(Worker worker, Frequencies own)
{
    EACH_TURN(turn, worker) {
        Complex x[FIRST];
        UNROLL(i, LAST) x[i] = swapped(own[turn][i]);
        wide_butterfly(x, LAST);
        put(x, LAST, worker, (worker.item + turn * ITEMS) * LAST, 1);
    }
}

// Both, around a product with the conjugate of the taps' spectrum. Returns the square of its largest item.
INLINE float multiply(Worker worker, __global const Complex *spectrum, INDEX pitch, REAL scale)
{
    REAL gain = 0;
    EACH_TURN(turn, worker) {
        const uint run = worker.item + turn * ITEMS;
        Complex x[FIRST], factors[LAST];
        UNROLL(i, LAST) factors[i] = (spectrum + worker.item * pitch)[(turn * ITEMS + i * RUNS) * pitch];
        take(x, LAST, worker, run * LAST, 1);
        wide_butterfly(x, LAST);
        UNROLL(i, LAST) {
            x[i] = swapped(times(x[i], factors[i].re * scale, factors[i].im * -scale));
            gain = max(gain, factors[i].re * factors[i].re + factors[i].im * factors[i].im);
        }
        wide_butterfly(x, LAST);
        put(x, LAST, worker, run * LAST, 1);
    }
    return gain;
}
