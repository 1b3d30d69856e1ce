// A batched GEMM from workspace to workspace.
#include "gemm/packed_a.cl"
#include "gemm/packed_b.cl"
#include "gemm/packed_c.cl"
#include "gemm/tiled.cl"
