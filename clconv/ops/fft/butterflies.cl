// Complex numbers, and their Fourier transforms of up to 8 items in registers.
//
// Maths       The butterflies are those of Cooley and Tukey (1965), and of Gentleman and Sande (1966).
// Defines     IN_PANELS   whether this is the form for CPUs, whose Complex has LANES numbers side by side
#ifndef BUTTERFLIES_CL
#define BUTTERFLIES_CL
#include "common.cl"

#define PART_LANES (IN_PANELS ? LANES : 1)
#if IN_PANELS
#define PART VECTOR
#else
#define PART REAL
#endif

// Mesa 25.0 miscompiles butterflies of the struct. It gets two lanes, and those fit one vector.
#if PART_LANES > 2
typedef struct {
    PART re, im;
} Complex;
#define COMPLEX(re, im) (Complex){re, im}
#else
#if PART_LANES == 2
typedef REAL4 Complex;
#else
typedef REAL2 Complex;
#endif
#define re lo
#define im hi
#define COMPLEX(re, im) (Complex)(re, im)
#endif

INLINE Complex plus(Complex a, Complex b)
{
    return COMPLEX(a.re + b.re, a.im + b.im);
}

INLINE Complex minus(Complex a, Complex b)
{
    return COMPLEX(a.re - b.re, a.im - b.im);
}

INLINE Complex scaled(Complex a, REAL factor)
{
    return COMPLEX(a.re * factor, a.im * factor);
}

INLINE Complex times(Complex a, PART re, PART im)
{
    return COMPLEX(a.re * re - a.im * im, a.re * im + a.im * re);
}

// Times -i.
INLINE Complex turned(Complex a)
{
    return COMPLEX(a.im, -a.re);
}

// A forward transform between two of these is a backward one.
INLINE Complex swapped(Complex a)
{
    return COMPLEX(a.im, a.re);
}

INLINE void butterfly_2(Complex *x)
{
    const Complex sum = plus(x[0], x[1]);
    x[1] = minus(x[0], x[1]);
    x[0] = sum;
}

INLINE void butterfly_3(Complex *x)
{
    const Complex sum = plus(x[1], x[2]), middle = minus(x[0], scaled(sum, 0.5f));
    const Complex side = turned(scaled(minus(x[1], x[2]), (REAL)0.86602540378443865));
    x[0] = plus(x[0], sum);
    x[1] = plus(middle, side);
    x[2] = minus(middle, side);
}

INLINE void butterfly_4(Complex *x)
{
    const Complex even_sum = plus(x[0], x[2]), even_difference = minus(x[0], x[2]);
    const Complex odd_sum = plus(x[1], x[3]), odd_difference = turned(minus(x[1], x[3]));
    x[0] = plus(even_sum, odd_sum);
    x[1] = plus(even_difference, odd_difference);
    x[2] = minus(even_sum, odd_sum);
    x[3] = minus(even_difference, odd_difference);
}

INLINE void butterfly_5(Complex *x)
{
    const REAL cosines[] = {0.30901699437494742, -0.80901699437494742};
    const REAL sines[] = {0.95105651629515357, 0.58778525229247313, -0.95105651629515357};
    const Complex first = x[0], sums[] = {plus(x[1], x[4]), plus(x[2], x[3])};
    const Complex differences[] = {minus(x[1], x[4]), minus(x[2], x[3])};
    x[0] = plus(first, plus(sums[0], sums[1]));
    UNROLL(i, 2) {
        const Complex even = plus(scaled(sums[0], cosines[i]), scaled(sums[1], cosines[1 - i]));
        const Complex odd = plus(scaled(differences[0], sines[i]), scaled(differences[1], sines[i + 1]));
        const Complex middle = plus(first, even), side = turned(odd);
        x[1 + i] = plus(middle, side);
        x[4 - i] = minus(middle, side);
    }
}

INLINE void butterfly_8(Complex *x)
{
    Complex even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    butterfly_4(even);
    butterfly_4(odd);
    odd[1] = scaled(plus(turned(odd[1]), odd[1]), (REAL)0.70710678118654752);
    odd[2] = turned(odd[2]);
    odd[3] = scaled(minus(turned(odd[3]), odd[3]), (REAL)0.70710678118654752);
    UNROLL(i, 4) {
        x[i] = plus(even[i], odd[i]);
        x[i + 4] = minus(even[i], odd[i]);
    }
}

INLINE void butterfly(Complex *x, int radix)
{
    switch (radix) {
    case 2: butterfly_2(x); break;
    case 3: butterfly_3(x); break;
    case 4: butterfly_4(x); break;
    case 5: butterfly_5(x); break;
    case 8: butterfly_8(x);
    }
}

// exp(-2 pi i n / length), rounded from float64 where the device has that.
INLINE REAL2 root_of_unity(int n, int length)
{
#ifdef cl_khr_fp64
    const double angle = -2.0 * n / length;
#else
    const float angle = -2.0f * (2 * n > length ? n - length : n) / length;
#endif
    return (REAL2)((REAL)cospi(angle), (REAL)sinpi(angle));
}

#endif
