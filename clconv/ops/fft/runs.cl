// What a last pass is written with, in either form.
//
// Use         A kernel takes LAST_PARAMETERS first, and declares a SHARED Room and a Restored. After `restore`,
//             it goes over EACH_RUN(number), and takes that from `run_of`.
// Extents     TWIDDLES_AT, and those of lines.cl
#if IN_PANELS
#include "fft/panels/rows.cl"
#else
#include "fft/stages/rows.cl"
#endif

#define LAST_PARAMETERS \
    const Extents extents, __global Gate *restrict gate, __global const Complex *restrict blocks, \
    __global const REAL2 *restrict twiddles

// A run's cells of an array that has the output's shape. Those that do not exist are NaN.
INLINE VECTOR get_cells(__global const TAP *array, Run run, INDEX pitch)
{
    if (IN_PANELS && pitch == 1 && run.count >= LANES)
        return JOIN(convert_, VECTOR)(load_vector(0, array + run.output));
    REAL lanes[LANES];
    UNROLL(i, LANES) lanes[i] = i < run.count ? array[run.output + i * SPACING * pitch] : NAN;
    return load_vector(0, lanes);
}

INLINE void put_cells(__global TAP *array, Run run, INDEX pitch, VECTOR values)
{
    if (IN_PANELS && pitch == 1 && run.count >= LANES) {
        store_vector(JOIN(convert_, VECTOR_OF(TAP, LANES))(values), 0, array + run.output);
        return;
    }
    REAL lanes[LANES];
    store_vector(values, 0, lanes);
    UNROLL(i, LANES) if (i < run.count)
        array[run.output + i * SPACING * pitch] = lanes[i];
}
