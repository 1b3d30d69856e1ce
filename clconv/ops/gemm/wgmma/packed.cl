// Winograd's GEMMs on tensor cores, by warpgroups.
#include "gemm/mma/workspaces.cl"
#include "gemm/wgmma/core.cl"
