// The weights' gradient on tensor cores, by warpgroups. Copies take chunks of positions from grad, and of
// channels from the input.
#include "gradient/matrices.cl"
#include "gemm/wgmma/core.cl"
