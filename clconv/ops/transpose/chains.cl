// Move the lines of lines.cl to their places, in place.
//
// Saving a word leaves a hole. Filling that with the word that belongs there leaves another, and so on,
// until the word that belongs in the hole is a saved one. No two such chains meet, so all run at once with
// no synchronisation. What they miss are closed cycles, which hold no saved word. Cycles that run side by
// side form a band, and the left edge of a band passes the start of some piece. So it is enough to follow
// each piece's first word: if it comes back, and passed the start of no lower piece, it leads a band.
//
// Layout      data: matrices from `first_matrix` on, see lines.cl      saved: [MATRICES][SAVED_WORDS]
// Work-group  SEARCH_GROUPS of them try a piece for each work-item, and then move the bands that they found.
//             They are SEARCH_STRIDE apart, so that others keep the memory busy meanwhile.
// Team        in the other groups, follows the chains of one saved piece, or if SPAN is 1, of one word
// Extents     MATRICES, SEARCH_GROUPS, SEARCH_STRIDE, and those of lines.cl
#include "transpose/follow.cl"

// The saved words of one team: a piece, or one word.
typedef struct {
    INDEX matrix, number;  // of the first, among all saved words
    Stretch in_source;
} Share;

INLINE Share share_of(const Extents extents, INDEX group)
{
    const INDEX words = SPAN == 1 ? 1 : PIECE;
    INDEX matrix = group * (GROUP_SIZE / TEAM) + get_local_id(0) / TEAM;
    const INDEX first = peel(&matrix, max(SAVED_WORDS / words, (INDEX)1)) * words;
    const Stretch stretch = saved_in_source(extents, first);
    const INDEX count = matrix < MATRICES ? min(stretch.count, words) : 0;
    return (Share){matrix, matrix * SAVED_WORDS + first, {stretch.offset, count}};
}

KERNEL void save_words(const Extents extents, ARRAY(data), __global WORD *saved, const INDEX first_matrix)
{
    const Share share = share_of(extents, get_group_id(0));
    const Array matrix = ARRAY_FROM(data, (first_matrix + share.matrix) * MATRIX_WORDS);
    for (int i = get_local_id(0) % TEAM; i < share.in_source.count; i += TEAM)
        saved[share.number + i] = *at(extents, matrix, share.in_source.offset + i);
}

// The width of the band that a piece leads, or 0.
INLINE int band_width(const Extents extents, INDEX piece)
{
    Stretch band = piece_in_source(extents, piece);
    for (;;) {
        const Origin origin = origin_of(extents, band.offset);
        if (origin.is_saved)
            return 0;
        band = (Stretch){origin.offset, min(band.count, origin.count)};
        if (origin.word == 0 && origin.piece <= piece)
            return origin.piece == piece ? band.count : 0;
    }
}

KERNEL void move_lines(const Extents extents, ARRAY(data), __global const WORD *saved,
                       const INDEX first_matrix)
{
    __local int bands, widths[GROUP_SIZE];
    __local INDEX leaders[GROUP_SIZE];
    INDEX search = get_group_id(0);
    const bool searches = (peel(&search, SEARCH_STRIDE) == 0) & (search < SEARCH_GROUPS);
    const INDEX item = get_local_id(0), pieces = max(PIECES, (INDEX)1);
    if (item == 0)
        bands = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    // Low pieces lead most often, so they are dealt out in turn.
    const INDEX candidate = item * SEARCH_GROUPS + search;
    if (searches && candidate < MATRICES * PIECES) {
        const int width = band_width(extents, candidate % pieces);
        if (width) {
            const int band = atomic_inc(&bands);
            leaders[band] = candidate;
            widths[band] = width;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const int band_spans = CEIL_DIV(PIECE, SPAN);
    for (int job = item / TEAM; job < bands * band_spans; job += GROUP_SIZE / TEAM) {
        const int band = job / band_spans, word = job % band_spans * SPAN;
        INDEX number = leaders[band];
        const INDEX start = piece_in_source(extents, peel(&number, pieces)).offset;
        const Array matrix = ARRAY_FROM(data, (first_matrix + number) * MATRIX_WORDS);
        if (word < widths[band])
            follow(extents, matrix, saved, start + word, min(SPAN, widths[band] - word), true);
    }
    if (searches)
        return;

    const Share share = share_of(extents, get_group_id(0) - min(search + 1, SEARCH_GROUPS));
    const Array matrix = ARRAY_FROM(data, (first_matrix + share.matrix) * MATRIX_WORDS);
    const Stretch holes = share.in_source;
    if (holes.count > 0)
        follow(extents, matrix, saved + share.matrix * SAVED_WORDS, holes.offset, holes.count, false);
}
