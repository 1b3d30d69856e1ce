// Vectors as wide as a CPU's registers.
//
// Defines     LANES    items in a vector: 2, 4, 8 or 16
#include "common.cl"

#define VECTOR JOIN(REAL, LANES)
#define load_vector JOIN(vload, LANES)
#define store_vector JOIN(vstore, LANES)
