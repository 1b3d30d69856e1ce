// Slide lines that are in their final order from the source's grid to the target's, and transpose the margin.
//
// A CPU takes this extra pass because chains that part, as those of chains.cl do around a margin, miss its
// cache at every link.
//
// Layout      data: matrices from `first_matrix` on, see lines.cl      saved: [matrix][MARGIN_WORDS]
// Work-item   takes a matrix. Lines keep their order, so those that go left can go first to last, and then
//             those that go right last to first.
// Extents     those of lines.cl, with no cuts
#include "transpose/lines.cl"

#define LINES (DOWN * SIDE * ACROSS)

INLINE INDEX line_start(const Extents extents, INDEX line, INDEX run, INDEX pitch)
{
    return line / run * pitch + line % run * LINE;
}

KERNEL void slide_lines(const Extents extents, ARRAY(data), __global WORD *saved, const INDEX first_matrix)
{
    const INDEX number = get_global_id(0);
    const Array matrix = ARRAY_FROM(data, (first_matrix + number) * MATRIX_WORDS);
    saved += number * MARGIN_WORDS;
    for (INDEX i = 0; i < MARGIN_WORDS; ++i)
        saved[i] = *at(extents, matrix, saved_in_source(extents, i).offset);

    for (INDEX turn = 0; turn < 2 * LINES; ++turn) {
        const bool leftward = turn < LINES;
        const INDEX line = leftward ? turn : 2 * LINES - 1 - turn;
        const INDEX from = line_start(extents, line, max(SOURCE_RUN, (INDEX)1), SOURCE_PITCH);
        const INDEX to = line_start(extents, line, max(TARGET_RUN, (INDEX)1), TARGET_PITCH);
        if (leftward == (to <= from))
            move(extents, matrix, to, from, LINE);
    }

    for (INDEX i = 0; i < MARGIN_WORDS; ++i) {
        INDEX row = saved_in_source(extents, i).offset;
        const INDEX word = peel(&row, ITEM), col = peel(&row, COLS);
        *at(extents, matrix, (col * ROWS + row) * ITEM + word) = finish(saved[i]);
    }
}
