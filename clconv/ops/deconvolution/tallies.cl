// Sums over an image. Each work-group stores its own, and a later launch adds those up in a fixed order.
#include "fft/group.cl"

#ifdef cl_khr_fp64
typedef double Wide;
#else
typedef float Wide;
#endif

// The host's side is tallies.py.
typedef struct {
    REAL sum, count, least, most;
} Tally;

// In place, since Mesa 25.0 spoils a struct that is assigned in a loop.
INLINE void add_onto(Tally *tally, Tally other)
{
    tally->sum += other.sum;
    tally->count += other.count;
    tally->least = min(tally->least, other.least);
    tally->most = max(tally->most, other.most);
}

// All work-items must call this. `shared` has room for a tally of each.
INLINE void store_tally(__global Tally *to, SHARED Tally *shared, Tally own)
{
    const int id = get_local_id(0);
    KEEP_LOOP for (int count = GROUP_SIZE; count > 1; count = CEIL_DIV(count, 8)) {
        const int adders = CEIL_DIV(count, 8);
        if (id >= adders && id < count)
            shared[id] = own;
        SYNC();
        KEEP_LOOP for (int i = id + adders; id < adders && i < count; i += adders)
            add_onto(&own, shared[i]);
    }
    if (id == 0)
        *to = own;
}
