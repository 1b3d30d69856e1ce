// Read a line of the input, which is extended past its ends.
//
// Defines     SOURCE   the input's type; HALF_SOURCE and BFLOAT_SOURCE say where it holds the bits of those
//             TAP      the taps' type
// Extents     IN_W, BEFORE_W, MODE_W, IN_PITCH_W
//             OUTSIDE_AT   where the taps hold the value outside, for the constant mode
#ifndef INPUT_CL
#define INPUT_CL
#include "bfloats.cl"

enum { REFLECT, MIRROR, NEAREST, WRAP, CONSTANT };

#if HALF_SOURCE
#define WIDEN_ONE(item) vload_half(0, (const half *)&(item))
#define LOAD_LANES(from) JOIN(vload_half, LANES)(0, (__global const half *)(from))
#elif BFLOAT_SOURCE
#define WIDEN_ONE(item) FROM_BFLOATS(1, item)
#define LOAD_LANES(from) FROM_BFLOATS(LANES, load_vector(0, from))
#else
#define WIDEN_ONE(item) (item)
#define LOAD_LANES(from) load_vector(0, from)
#endif

// It starts at `w` of a padded row, and is zero from its item `filled` on. `input` is the row that stands in
// for it, unless that `is_constant`. `output` is its first output, of which so many are `kept`.
typedef struct {
    INDEX input, output, w;
    int filled, kept, is_constant;
} Line;

// The item that stands in for a position, however far outside. Negative if there is none.
INLINE INDEX stand_in(INDEX position, INDEX size, int mode)
{
    if (within(position, size))
        return position;
    if (mode == CONSTANT || mode == NEAREST)
        return mode == CONSTANT ? -1 : clamp(position, (INDEX)0, size - 1);
    const INDEX period = mode == WRAP ? size : mode == REFLECT ? 2 * size : max(2 * size - 2, (INDEX)1);
    const INDEX rest = position % period, phase = rest + (rest < 0 ? period : 0);
    return phase < size ? phase : period - (mode == REFLECT) - phase;
}

INLINE REAL widened(SOURCE item)
{
    return WIDEN_ONE(item);
}

INLINE REAL read_item(const Extents extents, __global const SOURCE *input, Line line, int w, REAL outside)
{
    const INDEX col = stand_in(line.w - BEFORE_W + w, IN_W, MODE_W);
    if (w >= line.filled)
        return 0;
    return line.is_constant || col < 0 ? outside : widened(input[line.input + col * IN_PITCH_W]);
}

INLINE VECTOR load_lanes_of(__global const SOURCE *from)
{
#if LANES == 1
    return widened(*from);
#else
    return JOIN(convert_, VECTOR)(LOAD_LANES(from));
#endif
}

// LANES items from w on, `spacing` apart.
INLINE VECTOR read_lanes(const Extents extents, __global const SOURCE *input, Line line, int w, int spacing,
                         REAL outside)
{
#if LANES == 1
    return read_item(extents, input, line, w, outside);
#else
    const INDEX col = line.w + w - BEFORE_W;
    if (w >= line.filled)
        return 0;
    if (spacing == 1 && w + LANES <= line.filled) {
        if (line.is_constant || (MODE_W == CONSTANT && (col + LANES <= 0 || col >= IN_W)))
            return outside;
        if (IN_PITCH_W == 1 && col >= 0 && col + LANES <= IN_W)
            return load_lanes_of(input + line.input + col);
    }
    REAL items[LANES];
    KEEP_LOOP for (int i = 0; i < LANES; ++i)
        items[i] = read_item(extents, input, line, w + i * spacing, outside);
    return load_vector(0, items);
#endif
}

#endif
