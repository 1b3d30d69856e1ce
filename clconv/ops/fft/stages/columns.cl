// The passes that see only spectra, on a GPU: transforms down a block's rows or planes, and the product.
//
// Maths       A forward transform, a backward one, or both around a product with the conjugate of `spectrum`,
//             divided by VOLUME. That is a circular cross-correlation with the taps.
// Layout      blocks: as in rows.cl; spectrum: one such pair
// Work-group  owns WIDTH neighbouring columns. The next takes the same of the next pair, and so finds their
//             part of the spectrum in the cache.
// Extents     PITCH                  of the axis that is transformed
//             FILLED, KEPT           its items that are not zero before, and that are needed after
//             OTHERS, OTHER_PITCH    the places along the other axis
//             PAIRS, LENGTH_W, VOLUME, TWIDDLES_AT
#include "fft/gate.cl"
#include "fft/stages/stages.cl"

#define PARAMETERS \
    const Extents extents, __global Gate *restrict gate, __global Complex *restrict blocks, \
    __global const REAL2 *restrict twiddles, __global const Complex *restrict spectrum

// A work-item past the last column follows the first of its group, and stores nothing.
typedef struct {
    INDEX pair, start;
    bool exists;
} Column;

INLINE Column column_of(const Extents extents, Worker worker)
{
    INDEX rest = get_group_id(0);
    const INDEX pair = peel(&rest, PAIRS);
    const bool exists = rest * WIDTH + worker.line < OTHERS * LENGTH_W;
    rest = rest * WIDTH + (exists ? worker.line : 0);
    const INDEX w = peel(&rest, LENGTH_W);
    return (Column){pair, rest * OTHER_PITCH + w, exists};
}

INLINE void load_and_split(const Extents extents, Worker worker, __global const Complex *column)
{
    Complex x[FIRST];
    column += worker.item * PITCH;
    UNROLL(i, FIRST) x[i] = i * ITEMS < FILLED - (int)worker.item ? column[i * ITEMS * PITCH] : (Complex)0;
    split(worker, x);
}

INLINE void join_and_store(const Extents extents, Worker worker, __global Complex *column, bool exists)
{
    Complex x[FIRST];
    join(worker, x);
    column += worker.item * PITCH;
    UNROLL(i, FIRST) if (i * ITEMS < (exists ? KEPT - (int)worker.item : 0))
        column[i * ITEMS * PITCH] = x[i];
}

BLOCK_KERNEL void forward_columns(PARAMETERS)
{
    __local Complex panel[PANEL_ITEMS];
    if (IS_SHUT(gate))
        return;
    const Worker worker = worker_of(panel, twiddles + TWIDDLES_AT);
    const Column column = column_of(extents, worker);
    blocks += column.pair * VOLUME + column.start;
    load_and_split(extents, worker, blocks);
    if (column.exists)
        store_spectrum(worker, blocks, PITCH);
}

BLOCK_KERNEL void backward_columns(PARAMETERS)
{
    __local Complex panel[PANEL_ITEMS];
    if (IS_SHUT(gate))
        return;
    const Worker worker = worker_of(panel, twiddles + TWIDDLES_AT);
    const Column column = column_of(extents, worker);
    blocks += column.pair * VOLUME + column.start;
    Frequencies own;
    load_frequencies(own, worker, blocks, PITCH);
    put_spectrum(worker, own);
    join_and_store(extents, worker, blocks, column.exists);
}

BLOCK_KERNEL void filter_columns(PARAMETERS)
{
    __local Complex panel[PANEL_ITEMS];
    __local uint range[2];
    if (IS_SHUT(gate))
        return;
    const Worker worker = worker_of(panel, twiddles + TWIDDLES_AT);
    const Column column = column_of(extents, worker);
    blocks += column.pair * VOLUME + column.start;
    clear_range(range);
    load_and_split(extents, worker, blocks);
    const float gain = multiply(worker, spectrum + column.start, PITCH, (REAL)1 / VOLUME);
    join_and_store(extents, returning(worker, extents), blocks, column.exists);
    if (gate && column.pair == 0)
        note_range(0, &gate->most_gain, range, 0, size_bits(gain));
}
