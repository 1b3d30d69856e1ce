// Winograd's GEMMs on tensor cores, by warps.
#include "gemm/mma/workspaces.cl"
#include "gemm/mma/core.cl"
