// Count the clocks in which a work-group makes its `products` TURNS times. Of TRIES counts it keeps the least,
// since another program may take the device meanwhile.
//
// Defines     TURNS, TRIES
#define TIMED(clocks, products)                                  \
    {                                                            \
        uint least = UINT_MAX;                                   \
        KEEP_LOOP for (int tried = 0; tried < TRIES; ++tried) {  \
            barrier(CLK_LOCAL_MEM_FENCE);                        \
            const uint start = read_clock();                     \
            KEEP_LOOP for (int turn = 0; turn < TURNS; ++turn) { \
                products;                                        \
            }                                                    \
            barrier(CLK_LOCAL_MEM_FENCE);                        \
            least = min(least, read_clock() - start);            \
        }                                                        \
        if (get_local_id(0) == 0)                                \
            clocks = least;                                      \
    }
