// The tensor cores' instructions, or their portable twins.
//
// Defines     NATIVE   whether the compiler takes NVIDIA's PTX
#ifndef PRIMITIVES_CL
#define PRIMITIVES_CL
#if NATIVE
#include "mma/ptx.cl"
#else
#include "mma/twins.cl"
#endif
#endif
