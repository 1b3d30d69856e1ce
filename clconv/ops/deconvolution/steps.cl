// The last passes of a deconvolution's correlations, which also do its element-wise steps.
//
// Maths       With K the valid convolution and K' its adjoint, a step is u * K'(d / (K u + B)) / K'(mask).
//             With momentum, the next estimate lies further along the way from the last step's result to this
//             one's. The momentum does not depend on the data, so all tiles of an image advance alike.
//             The step is Richardson's (1972) and Lucy's (1974), and the mask Bertero and Boccacci's (2005).
//             The momentum is Nesterov's (1983), as Wernersson and others use it in deconwolf (2024).
// Layout      The arrays of arrays.cl, which the lines' outputs index. whole: the tally of all images
// Defines     LEAST_SEEN, LEAST_KEPT
// Extents     BACKGROUND_AT; FIRST_TALLY, this launch's first; and those of runs.cl
#include "fft/runs.cl"
#include "deconvolution/tallies.cl"

#define EPSILON (sizeof(REAL) == 8 ? 1e-16f : 1e-7f)

// After K u: the ratio, and the I-divergence of the data from the model.
BLOCK_KERNEL void divide(LAST_PARAMETERS, __global const REAL *restrict data,
                         __global const REAL *restrict weights, __global const Tally *restrict whole,
                         __global REAL *restrict ratio, __global Tally *restrict tallies)
{
    SHARED Room room;
    SHARED Tally shared[GROUP_SIZE];
    Restored restored;
    restore(&restored, &room, extents, blocks, twiddles + TWIDDLES_AT);

    // Below this, a model is only the transforms' rounding errors.
    const REAL least = max(EPSILON * whole->most, (REAL)FLT_MIN), background = weights[BACKGROUND_AT];
    VECTOR sums = 0, counts = 0;
    EACH_RUN(number) {
        const Run run = run_of(&restored, &room, extents, number);
        if (run.count <= 0)
            continue;
        const VECTOR marked = get_cells(data, run, 1), light = isnan(marked) ? 0 : fabs(marked);
        const VECTOR model = max(run.values + background, least), quotient = light / model;
        put_cells(ratio, run, 1, quotient);
        const VECTOR weight = isnan(marked) | signbit(marked) ? 0 : (VECTOR)1;
        sums += weight * (light * log(max(quotient, (REAL)FLT_MIN)) + (model - light));
        counts += weight;
    }
    Tally tally = {0};
    UNROLL(i, LANES) {
        tally.sum += ((REAL *)&sums)[i];
        tally.count += ((REAL *)&counts)[i];
    }
    store_tally(tallies + FIRST_TALLY + get_group_id(0), shared, tally);
}

// After K'. Step 0 is that of the mask, which only notes how much of each cell the image sees.
// `previous` is null without momentum, and `damping` without total variation.
BLOCK_KERNEL void update(LAST_PARAMETERS, INDEX step, __global REAL *restrict seen,
                         __global REAL *restrict estimate, __global REAL *restrict previous,
                         __global const REAL *restrict damping)
{
    SHARED Room room;
    Restored restored;
    restore(&restored, &room, extents, blocks, twiddles + TWIDDLES_AT);

    const REAL momentum = (REAL)(step - 1) / (step + 1);
    EACH_RUN(number) {
        const Run run = run_of(&restored, &room, extents, number);
        if (run.count <= 0)
            continue;
        if (step == 0) {
            put_cells(seen, run, 1, run.values);
            continue;
        }
        const VECTOR share = get_cells(seen, run, 1), now = get_cells(estimate, run, 1);
        const VECTOR divisor = damping ? share * get_cells(damping, run, 1) : share;
        VECTOR next = now * (share > (REAL)LEAST_SEEN ? max(run.values, (REAL)0) / divisor : 1);
        next = next < (REAL)FLT_MIN / EPSILON ? 0 : next;  // before it becomes subnormal, which is slow
        if (previous) {
            const VECTOR last = step > 1 ? get_cells(previous, run, 1) : next;
            put_cells(previous, run, 1, next);
            next = max(momentum * (next - last) + next, (REAL)LEAST_KEPT * next);
        }
        put_cells(estimate, run, 1, next);
    }
}
