// The lines of a first or last pass on a CPU. Squares of LANES x LANES items turn on their way to a panel.
//
// Layout      blocks: [pair][LENGTH_W / LANES strips][LENGTH_D][LENGTH_H + 1] of Complex, whose lanes lie along
//             a line. The odd pitch spreads a column over the cache's sets.
// Work-group  is one work-item. WIDTH is LANES, and divides ROWS.
#include "fft/lines.cl"
#include "fft/panels/panel.cl"

#define SPACING 1

typedef struct {
    Complex panel[LONGEST];
    Line lines[2][LANES];
    uint range[2];
} Room;

// The lines that a last pass gives out.
typedef struct {
    VECTOR square[LANES];
    Place place;
} Restored;

INLINE Place find_lines(Room *room, const Extents extents)
{
    const Place place = place_of(extents, 0);
    KEEP_LOOP for (int part = 0; part < 2; ++part) {
        const Corner corner = corner_of(extents, place, part);
        KEEP_LOOP for (int line = 0; line < LANES; ++line)
            room->lines[part][line] = line_of(extents, corner, place.d, place.h + line);
    }
    return place;
}

// The first line's items from w on are so many vectors into the blocks. The next lines' follow 2 apart.
INLINE INDEX in_blocks(const Extents extents, Place place, int part, int w)
{
    const INDEX strip = place.pair * (LENGTH_W / LANES) + w / LANES;
    return ((strip * LENGTH_D + place.d) * (LENGTH_H + 1) + place.h) * 2 + part;
}

// Each round moves one bit of an item's index from its lane to its vector, and one the other way.
INLINE void transpose(VECTOR *square)
{
    UNROLL(round, 4) if (1 << round < LANES) {
        VECTOR old[LANES];
        UNROLL(i, LANES) old[i] = square[i];
        UNROLL(i, LANES / 2) {
            square[i] = (VECTOR)(old[2 * i].even, old[2 * i + 1].even);
            square[i + LANES / 2] = (VECTOR)(old[2 * i].odd, old[2 * i + 1].odd);
        }
    }
}

// From a vector for each line into the panel, and back.
INLINE void put_square(Room *room, int part, int w, VECTOR *square)
{
    transpose(square);
    UNROLL(i, LANES) ((VECTOR *)room->panel)[2 * (w + i) + part] = square[i];
}

INLINE void take_square(VECTOR *square, const Room *room, int part, int w)
{
    UNROLL(i, LANES) square[i] = ((const VECTOR *)room->panel)[2 * (w + i) + part];
    transpose(square);
}

// Leave the spectra of the input's lines in the panel.
INLINE Place transform_lines(Room *room, const Extents extents, __global const SOURCE *input, REAL outside,
                             __global const REAL2 *twiddles, bool tames)
{
    const Place place = find_lines(room, extents);
    KEEP_LOOP for (int part = 0; part < 2; ++part)
        KEEP_LOOP for (int w = 0; w < LENGTH_W; w += LANES) {
            VECTOR square[LANES];
            KEEP_LOOP for (int i = 0; i < LANES; ++i) {
                const VECTOR values = read_lanes(extents, input, room->lines[part][i], w, 1, outside);
                square[i] = tames ? (IS_TAME(values) ? values : 0) : values;
            }
            put_square(room, part, w, square);
        }
    forward(room->panel, LENGTH_W, twiddles);
    return place;
}

// How a last pass starts.
INLINE void restore(Restored *restored, Room *room, const Extents extents, __global const Complex *blocks,
                    __global const REAL2 *twiddles)
{
    restored->place = find_lines(room, extents);
    KEEP_LOOP for (int w = 0; w < LENGTH_W; w += LANES)
        KEEP_LOOP for (int part = 0; part < 2; ++part) {
            const INDEX first = in_blocks(extents, restored->place, part, w);
            VECTOR square[LANES];
            UNROLL(i, LANES) square[i] = ((__global const VECTOR *)blocks)[first + 2 * i];
            put_square(room, part, w, square);
        }
    backward(room->panel, LENGTH_W, twiddles);
}

// The same from the input, for taps that lie along the lines alone. Returns the largest gain.
INLINE float filter_lines(Restored *restored, Room *room, const Extents extents, __global const SOURCE *input,
                          REAL outside, __global const Complex *spectrum, __global const REAL2 *twiddles)
{
    restored->place = transform_lines(room, extents, input, outside, twiddles, true);
    const REAL scale = (REAL)1 / LENGTH_W;
    REAL gain = 0;
    KEEP_LOOP for (int w = 0; w < LENGTH_W; ++w) {
        __global const REAL *item = (__global const REAL *)(spectrum + w / LANES * (LENGTH_H + 1)) + w % LANES;
        room->panel[w] = times(room->panel[w], item[0] * scale, item[LANES] * -scale);
        gain = max(gain, item[0] * item[0] + item[LANES] * item[LANES]);
    }
    backward(room->panel, LENGTH_W, twiddles);
    return gain;
}

#define PART_RUNS (CEIL_DIV(STEP_W, LANES) * LANES)
#define EACH_RUN(number) KEEP_LOOP for (int number = 0; number < 2 * PART_RUNS; ++number)

// They must be taken in order.
INLINE Run run_of(Restored *restored, const Room *room, const Extents extents, int number)
{
    const int part = number >= PART_RUNS, line = number & (LANES - 1), w = number - part * PART_RUNS - line;
    if (line == 0)
        take_square(restored->square, room, part, w);
    const Place place = {restored->place.pair, restored->place.d, restored->place.h + line};
    const Line *own = &room->lines[part][line];
    return (Run){restored->square[line], own->output + w * OUT_PITCH_W, place, part, w, own->kept - w};
}
