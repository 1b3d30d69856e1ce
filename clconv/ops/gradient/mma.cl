// The weights' gradient on tensor cores, by warps. Copies take chunks of positions from grad, and of
// channels from the input.
#include "gradient/matrices.cl"
#include "gemm/mma/core.cl"
