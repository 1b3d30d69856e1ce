// The tables of twiddles for all of a plan's transforms.
//
// Layout      twiddles: table after table, each [radix][stride] of exp(-2 pi i digit place / (radix stride)).
//             A table with a radix of 1 has the digit 1, and so holds all roots of unity in order.
// Work-item   owns one twiddle
// Extents     RADICES, STRIDES   lists, with a stride of 0 for each table that is not needed
#include "fft/butterflies.cl"
#include "fft/gate.cl"

BLOCK_KERNEL void tabulate(const Extents extents, __global const Gate *restrict gate,
                           __global REAL2 *restrict twiddles)
{
    const INDEX radices[] = {RADICES}, strides[] = {STRIDES}, own = get_global_id(0);
    if (IS_SHUT(gate))
        return;
    int start = 0, radix = 0, stride = 0, at = 0;
    UNROLL(table, sizeof radices / sizeof *radices) {
        if (within(own - start, radices[table] * strides[table])) {
            radix = radices[table];
            stride = strides[table];
            at = own - start;
        }
        start += radices[table] * strides[table];
    }
    if (radix)
        twiddles[own] = root_of_unity(radix == 1 ? at : at / stride * (at % stride), radix * stride);
}
