// Convgemm on tensor cores, by warps.
#include "convgemm/copied.cl"
#include "gemm/mma/core.cl"
