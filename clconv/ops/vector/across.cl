// Move vectors whose lanes lie across the lines of a tensor, such as one position of several channels.
//
// Maths       Lane j of vector i is the tensor's item at `offset + i * step + j * line_pitch`, for i < count
//             and j < lines. Where `step` is 1, squares of LANES x LANES items are transposed in registers.
#include "vector/lanes.cl"

// Each round takes the lowest bit of an item's lane and makes it the highest bit of its vector's number.
INLINE void transpose_square(VECTOR square[LANES])
{
    _Pragma("unroll") for (int bit = 1; bit < LANES; bit *= 2) {
        VECTOR dealt[LANES];
        UNROLL(i, LANES / 2) {
            dealt[i] = (VECTOR)(square[2 * i].even, square[2 * i + 1].even);
            dealt[i + LANES / 2] = (VECTOR)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL(i, LANES) square[i] = dealt[i];
    }
}

// It may write up to LANES - 1 vectors too many, and lanes from `lines` on may repeat the last line.
INLINE void load_across(__global VECTOR *to, INDEX to_pitch, Tensor tensor, INDEX offset, INDEX step,
                        INDEX line_pitch, INDEX count, int lines)
{
    INDEX done = 0;
    if (step == 1) {
        const INDEX last_line = offset + (lines - 1) * line_pitch;
        KEEP_LOOP for (; done < count && holds(tensor, last_line + done, LANES); done += LANES) {
            VECTOR square[LANES];
            UNROLL(j, LANES)
                square[j] = LOAD_STORED(0, tensor.start + offset + done + min(j, lines - 1) * line_pitch);
            transpose_square(square);
            UNROLL(i, LANES) to[(done + i) * to_pitch] = square[i];
        }
    }
    KEEP_LOOP for (; done < count; ++done)
        to[done * to_pitch] = load_lanes(tensor, offset + done * step, line_pitch, 0, lines);
}

// `to` includes the offset. It may read up to LANES - 1 vectors too many.
INLINE void store_across(__global STORED *to, INDEX step, INDEX line_pitch, __global const VECTOR *from,
                         INDEX count, int lines)
{
    if (step != 1) {
        KEEP_LOOP for (INDEX i = 0; i < count; ++i)
            store_lanes(to + i * step, line_pitch, from[i], lines);
        return;
    }
    KEEP_LOOP for (INDEX done = 0; done < count; done += LANES) {
        VECTOR square[LANES];
        UNROLL(i, LANES) square[i] = from[done + i];
        transpose_square(square);
        KEEP_LOOP for (int j = 0; j < lines; ++j)
            store_lanes(to + done + j * line_pitch, 1, square[j], count - done);
    }
}
