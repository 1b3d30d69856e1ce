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

// From the input, all forward stages but the last.
INLINE void split_lines(Worker worker, __local Room *room, const Extents extents, __global const SOURCE *input,
                        REAL outside, bool tames)
{
    find_lines(room, extents);
    barrier(CLK_LOCAL_MEM_FENCE);
    Fetched fetched[2][FIRST];
    UNROLL(part, 2) {
        const Line line = room->lines[part][worker.line];
        UNROLL(i, FIRST) fetched[part][i] = fetch_item(extents, input, line, worker.item + i * ITEMS);
    }
    Complex x[FIRST];
    UNROLL(i, FIRST) {
        const Complex value = COMPLEX(value_of(fetched[0][i], outside), value_of(fetched[1][i], outside));
        x[i] = tames ? (IS_TAME(value) ? value : 0) : value;
    }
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
    join_lines(restored, worker);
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
    return (Run){load_vector(0, lanes), own->output + w * OUT_PITCH_W, place_of(extents, restored->line), part, w,
                 count};
}
