// Fourier transforms for CPUs, of a panel: LANES complex lines side by side, so that lanes never meet.
//
// Maths       `forward` decimates in frequency, in place, and leaves the frequencies' digits reversed.
//             `backward` undoes its stages, but for a factor of the length. A product of two spectra does not
//             care about their order, so nothing is ever sorted. A length is a product of 3, 4, 5 and 8.
// Layout      panel: [length] of Complex     twiddles: exp(-2 pi i n / length) for each n below length
// Defines     LONGEST   the length for which a panel has room
#include "fft/butterflies.cl"

INLINE void twiddle(Complex *x, int radix, __global const REAL2 *twiddles, int step)
{
    UNROLL(i, 8) if (i > 0 && i < radix)
        x[i] = times(x[i], twiddles[i * step].x, twiddles[i * step].y);
}

// Split each run of `size` items into `radix` runs, or join those again.
INLINE void stage_of(int radix, Complex *panel, int length, int size, __global const REAL2 *twiddles,
                     bool joins)
{
    const int stride = size / radix, runs = length / size;
    KEEP_LOOP for (int start = 0; start < length; start += size)
        KEEP_LOOP for (int place = 0; place < stride; ++place) {
            Complex *first = panel + start + place, x[8];
            UNROLL(i, 8) if (i < radix)
                x[i] = joins ? swapped(first[i * stride]) : first[i * stride];
            if (joins && place)
                twiddle(x, radix, twiddles, place * runs);
            butterfly(x, radix);
            if (!joins && place)
                twiddle(x, radix, twiddles, place * runs);
            UNROLL(i, 8) if (i < radix)
                first[i * stride] = joins ? swapped(x[i]) : x[i];
        }
}

// Each radix gets code of its own, in which a butterfly stays in registers.
INLINE void stage(int radix, Complex *panel, int length, int size, __global const REAL2 *twiddles, bool joins)
{
    if (radix == 3)
        stage_of(3, panel, length, size, twiddles, joins);
    else if (radix == 4)
        stage_of(4, panel, length, size, twiddles, joins);
    else if (radix == 5)
        stage_of(5, panel, length, size, twiddles, joins);
    else
        stage_of(8, panel, length, size, twiddles, joins);
}

// The last stage needs no twiddles, so the largest radix comes last.
INLINE int radix_for(int size)
{
    return size % 5 == 0 ? 5 : size % 3 == 0 ? 3 : (31 - clz(size)) % 3 ? 4 : 8;
}

INLINE void forward(Complex *panel, int length, __global const REAL2 *twiddles)
{
    KEEP_LOOP for (int size = length; size > 1; size /= radix_for(size))
        stage(radix_for(size), panel, length, size, twiddles, false);
}

INLINE void backward(Complex *panel, int length, __global const REAL2 *twiddles)
{
    KEEP_LOOP for (int joined = 1, size; joined < length; joined = size) {
        KEEP_LOOP for (size = length; size > joined * radix_for(size);)
            size /= radix_for(size);
        stage(radix_for(size), panel, length, size, twiddles, true);
    }
}
