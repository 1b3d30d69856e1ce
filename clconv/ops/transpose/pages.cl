// Where the pages of matrices lie between the two passes of a transpose by bands.
//
// A matrix has STRIPS strips of STRIP words each, which are the columns of its tall layout and the rows of
// its wide one. The whole array, in the wide layout, is cut into pages of PAGE words, which is a whole number
// of sectors. A page belongs to the strip in which it starts, and the b-th page of each strip is in band b.
//
// Band b holds about the same words as the b-th STRIPS pages of the tall layout. It is parked there in the
// order of its strips, or with a LAG, one band earlier. The pages that hold a strip's end are parked in the
// spare buffer, and with a LAG so is band 0.
//
// Layout      spare: [MATRICES][1 + LAG][STRIPS][PAGE]
// Extents     MATRICES, STRIPS, STRIP, PAGE      LAG  0 or 1
#include "transpose/array.cl"

#define MATRIX_WORDS (STRIPS * STRIP)

// The page that holds a matrix's first word.
INLINE UNSIGNED first_page(const Extents extents, UNSIGNED matrix)
{
    return matrix * MATRIX_WORDS / (UNSIGNED)PAGE;
}

// `page` means nothing unless it `exists`. It does not wait for that test, so a chain is followed sooner.
typedef struct {
    UNSIGNED page;
    bool exists;
} Link;

typedef struct {
    Link in_array;
    UNSIGNED in_spare;  // the page there, if it is none of the array's
} Parking;

INLINE Parking parking_of(const Extents extents, UNSIGNED page)
{
    INDEX strips = page * PAGE;
    const UNSIGNED in_strip = peel(&strips, STRIP), band = in_strip / (UNSIGNED)PAGE;
    const UNSIGNED strip = MATRICES > 1 ? peel(&strips, STRIPS) : strips, matrix = MATRICES > 1 ? strips : 0;
    const bool ends = in_strip >= STRIP - PAGE;
    return (Parking){{first_page(extents, matrix) + (band - LAG) * STRIPS + strip, !ends & (band >= LAG)},
                     (matrix * (1 + LAG) + !ends * LAG) * STRIPS + strip};
}

// The page that is parked on one of the array's.
INLINE Link parked_on(const Extents extents, UNSIGNED page)
{
    const UNSIGNED matrix = MATRICES > 1 ? (page * PAGE + PAGE - 1) / (UNSIGNED)MATRIX_WORDS : 0;
    INDEX band = page - first_page(extents, matrix);
    const UNSIGNED strip_start = (matrix * STRIPS + peel(&band, STRIPS)) * STRIP;
    const UNSIGNED parked = CEIL_DIV(strip_start, (UNSIGNED)PAGE) + band + LAG;
    return (Link){parked, (parked + 1) * PAGE < strip_start + STRIP};
}

INLINE INDEX parked_in_spare(const Extents extents, INDEX spare_page)
{
    const INDEX strip = peel(&spare_page, STRIPS), ends = !peel(&spare_page, 1 + LAG);
    return (UNSIGNED)((spare_page * STRIPS + strip) * STRIP + (ends ? STRIP : PAGE) - 1) / (UNSIGNED)PAGE;
}

// Where the word with this offset in the wide layout is parked.
INLINE __global WORD *parked_at(const Extents extents, const Array data, __global WORD *spare, INDEX offset)
{
    const INDEX word = peel(&offset, PAGE);
    const Parking parking = parking_of(extents, offset);
    const INDEX parked = (parking.in_array.exists ? parking.in_array.page : parking.in_spare) * PAGE + word;
    return parking.in_array.exists ? at(extents, data, parked) : spare + parked;
}
