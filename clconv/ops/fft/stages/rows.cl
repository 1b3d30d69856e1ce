// The lines of a first or last pass on a GPU.
//
// Layout      blocks: [pair][LENGTH_D][LENGTH_H][LENGTH_W] of Complex
// Work-item   has the items of its first butterfly, in both parts. So its vectors' lanes are ITEMS apart.
#include "fft/lines.cl"
#include "fft/stages/stages.cl"

#define SPACING ITEMS

// `starts` are the lines' places in the blocks, and negative past the last.
typedef struct {
    Complex panel[PANEL_ITEMS];
    Line lines[2][WIDTH];
    INDEX starts[WIDTH];
    uint range[2];
} Room;

// The lines that a last pass gives out.
typedef struct {
    Complex x[FIRST];
    uint line, item;
} Restored;

INLINE INDEX start_of(const Extents extents, Place place)
{
    return place.pair < PAIRS ? ((place.pair * LENGTH_D + place.d) * LENGTH_H + place.h) * LINE_LENGTH : -1;
}

// A barrier must follow.
INLINE void find_lines(__local Room *room, const Extents extents)
{
    SHARE(number, 2 * WIDTH) {
        const int part = number / WIDTH, line = number % WIDTH;
        const Place place = place_of(extents, line);
        room->lines[part][line] = line_of(extents, corner_of(extents, place, part), place.d, place.h);
        if (part == 0)
            room->starts[line] = start_of(extents, place);
    }
}

// A work-item's items of a line, counted from its first. It reads `count` of them from `first` on.
typedef struct {
    SOURCE items[FIRST];
    int first, count, filled;
} Fetched;

// All loads are issued before the first is used. Those inside the input need no branch.
INLINE void fetch(Fetched *own, const Extents extents, __global const SOURCE *input, Line line, int item)
{
    const INDEX col = line.w - BEFORE_W + item;
    const int length = line.is_constant ? 0 : line.filled - item;
    const int first = clamp(-col, (INDEX)0, (INDEX)LINE_LENGTH);
    const int count = max(min(IN_W - col, (INDEX)length) - first, (INDEX)0);
    __global const SOURCE *start = input + (line.input + col * IN_PITCH_W);
    UNROLL(i, FIRST) own->items[i] = within(i * ITEMS - first, count) ? start[i * ITEMS * IN_PITCH_W] : 0;
    own->first = MODE_W == CONSTANT ? first : 0;
    own->count = MODE_W == CONSTANT ? count : max(length, 0);
    own->filled = line.filled - item;
    if (own->count > count)
        UNROLL(i, FIRST) if (i * ITEMS < length && !within(i * ITEMS - first, count))
            own->items[i] = input[line.input + stand_in(col + i * ITEMS, IN_W, MODE_W) * IN_PITCH_W];
}

INLINE REAL value_of(const Fetched *own, int i, REAL outside, bool tames)
{
    const REAL item = widened(own->items[i]), other = i * ITEMS < own->filled ? outside : 0;
    const REAL value = within(i * ITEMS - own->first, own->count) ? item : other;
    return tames && !IS_TAME(value) ? 0 : value;
}

// From the input, all forward stages but the last.
INLINE void split_lines(Worker worker, __local Room *room, const Extents extents, __global const SOURCE *input,
                        REAL outside, bool tames)
{
    find_lines(room, extents);
    barrier(CLK_LOCAL_MEM_FENCE);
    Fetched parts[2];
    UNROLL(part, 2) fetch(parts + part, extents, input, room->lines[part][worker.line], worker.item);
    Complex x[FIRST];
    UNROLL(i, FIRST)
        x[i] = COMPLEX(value_of(parts, i, outside, tames), value_of(parts + 1, i, outside, tames));
    split(worker, x);
}

INLINE void join_lines(Restored *restored, Worker worker)
{
    join(worker, restored->x);
    restored->line = worker.line;
    restored->item = worker.item;
}

// How a last pass starts.
INLINE void restore(Restored *restored, __local Room *room, const Extents extents,
                    __global const Complex *blocks, __global const REAL2 *twiddles)
{
    const Worker worker = worker_of(room->panel, twiddles);
    Frequencies own;
    load_frequencies(own, worker, blocks + max(start_of(extents, place_of(extents, worker.line)), (INDEX)0), 1);
    find_lines(room, extents);
    put_spectrum(worker, own);
    join_lines(restored, worker);
}

// The same from the input, for taps that lie along the lines alone. Returns the largest gain.
INLINE float filter_lines(Restored *restored, __local Room *room, const Extents extents,
                          __global const SOURCE *input, REAL outside, __global const Complex *spectrum,
                          __global const REAL2 *twiddles)
{
    const Worker worker = worker_of(room->panel, twiddles);
    split_lines(worker, room, extents, input, outside, true);
    const float gain = multiply(worker, spectrum, 1, (REAL)1 / LINE_LENGTH);
    join_lines(restored, returning(worker, extents));
    return gain;
}

#define EACH_RUN(number) UNROLL(number, 2 * CEIL_DIV(FIRST, LANES))

INLINE Run run_of(Restored *restored, __local const Room *room, const Extents extents, int number)
{
    const int part = number % 2, first = number / 2 * LANES, w = restored->item + first * ITEMS;
    REAL lanes[LANES];
    UNROLL(i, LANES) {
        const Complex value = restored->x[min(first + i, FIRST - 1)];
        lanes[i] = part ? value.im : value.re;
    }
    __local const Line *own = &room->lines[part][restored->line];
    const int count = min((int)CEIL_DIV((uint)max(own->kept - w, 0), ITEMS), FIRST - first);
    const Place place = place_of(extents, restored->line);
    return (Run){load_vector(0, lanes), own->output + w * OUT_PITCH_W, place, part, w, count};
}
