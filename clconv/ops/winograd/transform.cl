// One Winograd transform of a tile in registers: a constant matrix along each axis in turn.
//
// Defines     for each of _D, _H and _W:  MATRIX, a list of TO rows of FROM values
//             VALUE    the type of a tile's values, if that is not REAL
#ifndef TRANSFORM_CL
#define TRANSFORM_CL
#include "common.cl"

#ifndef VALUE
#define VALUE REAL
#endif

// A float literal needs its suffix on a device with no doubles.
#define NUMBER_float(digits) digits##f
#define NUMBER_double(digits) digits
#define NUMBER(digits) JOIN(NUMBER_, REAL)(digits)

// The compiler may not drop a product with zero, nor a sum with +0. It does drop a sum with -0.
#define EMPTY_SUM NUMBER(-0.0)

INLINE VALUE add_term(VALUE sum, REAL coefficient, VALUE value)
{
    return coefficient == 0 ? sum : coefficient * value + sum;
}
#endif

INLINE void transform(VALUE to[TO_D][TO_H][TO_W], VALUE from[FROM_D][FROM_H][FROM_W])
{
    const REAL matrix_d[TO_D][FROM_D] = MATRIX_D;
    const REAL matrix_h[TO_H][FROM_H] = MATRIX_H;
    const REAL matrix_w[TO_W][FROM_W] = MATRIX_W;

    VALUE rows[FROM_D][FROM_H][TO_W], planes[FROM_D][TO_H][TO_W];
    UNROLL(d, FROM_D) UNROLL(h, FROM_H) UNROLL(w, TO_W) {
        VALUE sum = EMPTY_SUM;
        UNROLL(i, FROM_W) sum = add_term(sum, matrix_w[w][i], from[d][h][i]);
        rows[d][h][w] = sum;
    }
    UNROLL(d, FROM_D) UNROLL(w, TO_W) UNROLL(h, TO_H) {
        VALUE sum = EMPTY_SUM;
        UNROLL(i, FROM_H) sum = add_term(sum, matrix_h[h][i], rows[d][i][w]);
        planes[d][h][w] = sum;
    }
    UNROLL(h, TO_H) UNROLL(w, TO_W) UNROLL(d, TO_D) {
        VALUE sum = EMPTY_SUM;
        UNROLL(i, FROM_D) sum = add_term(sum, matrix_d[d][i], planes[i][h][w]);
        to[d][h][w] = sum;
    }
}
