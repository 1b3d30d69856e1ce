// A work-group that shares out its work. On a CPU it is one work-item, which needs no local memory.
#ifndef GROUP_CL
#define GROUP_CL
#include "common.cl"

#define SHARE(i, count) KEEP_LOOP for (int i = get_local_id(0); i < (count); i += GROUP_SIZE)
#if GROUP_SIZE == 1
#define SHARED
#define SYNC()
#else
#define SHARED __local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#endif

#endif
