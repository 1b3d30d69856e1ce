// Where each word of a matrix comes from when its lines change places.
//
// A line is LINE words that stay together. Counting lines in the order of their addresses,
//
//     target[across][row][down] = source[down][row][across],  for ACROSS x SIDE x DOWN lines.
//
// The source's lines lie in runs of SOURCE_RUN that start SOURCE_PITCH words apart; likewise the target's.
// If those two grids are one, the words between the runs stay where they are. Otherwise the words that are
// in no line are the margin: the ends of the matrix's rows, and its last rows. Those are transposed one
// by one.
//
// Lines are chopped into pieces, and CUTS of those are cuts. The cuts and then the margin are
// saved before anything moves.
//
// Extents     those above, and MATRIX_WORDS, MARGIN_WORDS
//             PIECE  words of a piece; a line's last may have fewer      CUTS, CUT_RATE
//             ROWS, COLS, ITEM  the source as a matrix of items, and an item's words, if it has a margin
#include "transpose/array.cl"

#define LINE_PIECES CEIL_DIV(LINE, PIECE)
#define PIECES (DOWN * SIDE * ACROSS * LINE_PIECES)
#define CUT_WORDS (CUTS * PIECE)
#define SAVED_WORDS (CUT_WORDS + MARGIN_WORDS)
#define CORE_ROWS (DOWN * SIDE)   // the rows that have lines,
#define CORE_ROW (ACROSS * LINE)  // and the words in each one's lines

// Neighbouring words of a matrix.
typedef struct {
    INDEX offset, count;
} Stretch;

// Count the same line in runs of another length.
INLINE void recount(INDEX *run, INDEX *line, INDEX length, INDEX new_length)
{
    if (length != new_length) {
        *run = *run * length + *line;
        *line = peel(run, new_length);
    }
}

INLINE Stretch piece_in_source(const Extents extents, INDEX piece)
{
    const INDEX word = peel(&piece, LINE_PIECES) * PIECE, line = peel(&piece, max(SOURCE_RUN, (INDEX)1));
    return (Stretch){piece * SOURCE_PITCH + line * LINE + word, min(PIECE, LINE - word)};
}

// Cuts lie where piece * CUT_RATE passes a multiple of 2^32. That takes one multiplication to test, and since
// their spacing is no whole number, they meet every family of cycles.
INLINE bool is_cut(const Extents extents, INDEX piece)
{
    return (uint)piece * (uint)CUT_RATE < (uint)CUT_RATE;
}

INLINE INDEX cut_number(const Extents extents, INDEX piece)
{
    return (ulong)piece * CUT_RATE >> 32;
}

INLINE INDEX cut_piece(const Extents extents, INDEX number)
{
    return CEIL_DIV((ulong)number << 32, max(CUT_RATE, (INDEX)1));
}

// The source's words from the `number`-th saved one on. The count is not positive past a short piece's end.
INLINE Stretch saved_in_source(const Extents extents, INDEX number)
{
    if (number < CUT_WORDS) {
        const INDEX word = peel(&number, PIECE);
        const Stretch piece = piece_in_source(extents, cut_piece(extents, number));
        return (Stretch){piece.offset + word, piece.count - word};
    }
    number -= CUT_WORDS;
    const INDEX row_end = COLS * ITEM - CORE_ROW;
    if (number >= CORE_ROWS * row_end)
        return (Stretch){number + CORE_ROWS * CORE_ROW, MARGIN_WORDS - number};
    INDEX row = number;
    const INDEX word = peel(&row, max(row_end, (INDEX)1));
    return (Stretch){number + (row + 1) * CORE_ROW, row_end - word};
}

// The word that belongs at some place of the target.
typedef struct {
    bool in_margin, is_saved;
    INDEX offset, piece, word;  // in the source, and in that piece, unless it is in the margin
    INDEX count;                // the words from this one to the end of its piece
} Origin;

INLINE Origin origin_of(const Extents extents, INDEX place)
{
    INDEX across = place;
    const INDEX in_run = peel(&across, TARGET_PITCH);
    INDEX down = in_run;
    const INDEX in_line = peel(&down, LINE);
    recount(&across, &down, TARGET_RUN, DOWN);
    const INDEX row = peel(&across, SIDE);
    const bool in_margin = (MARGIN_WORDS > 0) & ((down >= DOWN) | (across >= ACROSS));

    INDEX run = down * SIDE + row, line = across;
    const INDEX in_line_piece = LINE_PIECES == 1 ? 0 : (UNSIGNED)in_line / (UNSIGNED)PIECE;
    const INDEX piece = (run * ACROSS + line) * LINE_PIECES + in_line_piece;
    const INDEX word = in_line - in_line_piece * PIECE;
    recount(&run, &line, ACROSS, SOURCE_RUN);
    return (Origin){
        .in_margin = in_margin,
        .is_saved = in_margin | is_cut(extents, piece),
        .offset = run * SOURCE_PITCH + line * LINE + in_line,
        .piece = piece,
        .word = word,
        .count = min(PIECE - word, LINE - in_line),
    };
}

// The number of the saved word that belongs `further` places after this one, in the same piece.
INLINE INDEX saved_number(const Extents extents, const Origin origin, INDEX place, INDEX further)
{
    if (!origin.in_margin)
        return cut_number(extents, origin.piece) * PIECE + origin.word + further;
    INDEX col = place;
    const INDEX word = peel(&col, ITEM), row = peel(&col, ROWS);
    return CUT_WORDS + (row * COLS + col) * ITEM + word - min(row + 1, CORE_ROWS) * CORE_ROW;
}
