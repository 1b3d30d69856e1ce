// Convgemm on tensor cores, by warpgroups.
#include "convgemm/copied.cl"
#include "gemm/wgmma/core.cl"
