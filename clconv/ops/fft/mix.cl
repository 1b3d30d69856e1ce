// A layer's sums over channels, which in the spectra are one small product of matrices at each frequency.
//
// Maths       outputs[pair, filter] = sum over the group's channels of inputs[pair, channel] times the
//             conjugate of spectra[filter, channel], divided by VOLUME
// Layout      inputs: [pair][GROUPS][CHANNELS][SIZE]     outputs: [pair][GROUPS][FILTERS][SIZE]
//             spectra: [GROUPS][FILTERS][CHANNELS][SIZE], where SIZE counts a pair's Complex
// Work-group  owns PIECE of those in BAND filters of one pair. Neighbours share the piece of the spectra.
// Defines     BAND, PIECE
// Extents     PAIRS, GROUPS, CHANNELS, FILTERS, SIZE, VOLUME
#include "fft/butterflies.cl"
#include "fft/group.cl"

BLOCK_KERNEL void mix_channels(const Extents extents, __global const Complex *restrict inputs,
                               __global const Complex *restrict spectra, __global Complex *restrict outputs)
{
    INDEX rest = get_group_id(0);
    const INDEX pair = peel(&rest, PAIRS), filter = peel(&rest, CEIL_DIV(FILTERS, BAND)) * BAND;
    const INDEX group = peel(&rest, GROUPS), first = rest * PIECE;
    inputs += (pair * GROUPS + group) * CHANNELS * SIZE + first;
    spectra += (group * FILTERS + filter) * CHANNELS * SIZE + first;
    outputs += ((pair * GROUPS + group) * FILTERS + filter) * SIZE + first;

    SHARE(at, min(SIZE - first, (INDEX)PIECE)) {
        Complex sums[BAND] = {0};
        KEEP_LOOP for (INDEX channel = 0; channel < CHANNELS; ++channel) {
            const Complex values = inputs[channel * SIZE + at];
            UNROLL(i, BAND) if (filter + i < FILTERS) {
                const Complex weights = spectra[(i * CHANNELS + channel) * SIZE + at];
                sums[i] = plus(sums[i], times(values, weights.re, -weights.im));
            }
        }
        UNROLL(i, BAND) if (filter + i < FILTERS)
            outputs[i * SIZE + at] = scaled(sums[i], (REAL)1 / VOLUME);
    }
}
