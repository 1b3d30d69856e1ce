// The passes that see only spectra, on a CPU: transforms down a block's rows or planes, and the product.
//
// Maths       A forward transform, a backward one, or both around a product with the conjugate of `spectrum`,
//             divided by VOLUME. That is a circular cross-correlation with the taps.
// Layout      blocks: as in rows.cl; spectrum: one such pair. Pitches count Complex.
// Work-group  owns the panel at one place of the other axis, in one strip of one pair
// Extents     LENGTH, PITCH          of the axis that is transformed
//             FILLED, KEPT           its items that are not zero before, and that are needed after
//             OTHERS, OTHER_PITCH    the places along the other axis
//             STRIPS, STRIP_PITCH, VOLUME, TWIDDLES_AT, and the flags FORWARD and BACKWARD
#include "fft/gate.cl"
#include "fft/panels/panel.cl"

BLOCK_KERNEL void columns(const Extents extents, __global Gate *restrict gate,
                          __global Complex *restrict blocks, __global const REAL2 *restrict twiddles,
                          __global const Complex *restrict spectrum)
{
    Complex panel[LONGEST];
    if (IS_SHUT(gate))
        return;
    INDEX strip = get_group_id(0);
    const INDEX other = peel(&strip, OTHERS) * OTHER_PITCH;
    blocks += strip * STRIP_PITCH + other;

    KEEP_LOOP for (int i = 0; i < LENGTH; ++i)
        panel[i] = i < FILLED ? blocks[i * PITCH] : COMPLEX((VECTOR)0, (VECTOR)0);
    if (FORWARD)
        forward(panel, LENGTH, twiddles + TWIDDLES_AT);
    if (FORWARD && BACKWARD) {
        const REAL scale = (REAL)1 / VOLUME;
        spectrum += strip % STRIPS * STRIP_PITCH + other;
        VECTOR gains = 0;
        KEEP_LOOP for (int i = 0; i < LENGTH; ++i) {
            const Complex item = spectrum[i * PITCH];
            const VECTOR gain = item.re * item.re + item.im * item.im;
            panel[i] = times(panel[i], item.re * scale, item.im * -scale);
            gains = gain > gains ? gain : gains;
        }
        // The first pair meets the whole spectrum.
        KEEP_LOOP for (int i = 0; gate && strip < STRIPS && i < LANES; ++i)
            atomic_max(&gate->most_gain, size_bits(((REAL *)&gains)[i]));
    }
    if (BACKWARD)
        backward(panel, LENGTH, twiddles + TWIDDLES_AT);
    KEEP_LOOP for (int i = 0; i < KEPT; ++i)
        blocks[i * PITCH] = panel[i];
}
