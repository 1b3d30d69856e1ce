// Permute axes a tile at a time, where global memory sees only aligned vectors of 16 bytes.
//
// Maths       target[sum of index[axis] * STORE_PITCHES[axis]] comes from source[the same by LOAD_PITCHES]
// Layout      offsets count words. A run is a stretch of a tile's words that are neighbours in the source, or
//             in the target: some whole axes, and a part of the next one, which is the run's edge.
//             tile (local): the source's runs, each as far from a vector's start as it is in the source
// Work-group  loads the vectors that cover the source's runs, and gathers the target's vectors word by word.
//             A sector that is written in two parts costs as much as five whole ones. So a tile stores the
//             sectors that start in its runs, and loads a halo along the edge for their ends.
// Work-item   takes every GROUP_SIZE-th vector. LANES neighbours store along one run.
// Needs       the type Memory, and source_at and target_at, which give an offset's address in it
// Defines     RANK  axes      LOCAL_VECTORS, LOAD_TURNS, STORE_TURNS  room for a tile      LANES
// Extents     WORDS  in the array        REACH  the most words from a target's run's end to its sector's
//             SWIZZLE_SHIFT, SWIZZLE_MASK  spread the words that neighbours gather over the banks
//             TWISTS  whether that takes `twisted` too
//             and two sets, LOAD_ and STORE_, whose lists have the fastest axis first:
//             SIZES    the array's extents          PITCHES        its offsets between neighbours
//             TILES    the tile's extents           LOCAL_PITCHES  the same in local memory
//             HELD     those with the halo          GROUP_PITCHES  the same between the numbers of tiles
//             EDGE     the edge's place in these    RUNS, VECTORS  in a tile, and at most in a run

#define WIDTH ((int)(16 / sizeof(WORD)))
#define SECTOR (2 * WIDTH)

typedef union {
    uint4 whole;
    WORD words[WIDTH];
} Vector;

typedef struct {
    INDEX size[RANK], tile[RANK], held[RANK], pitch[RANK], local_pitch[RANK], group_pitch[RANK], edge;
} Order;

#define ORDER(of) \
    (Order){{of##_SIZES}, {of##_TILES}, {of##_HELD}, {of##_PITCHES}, {of##_LOCAL_PITCHES}, \
            {of##_GROUP_PITCHES}, of##_EDGE}

// One tile, in the source's order or the target's. What lies past the array's ends does not count.
typedef struct {
    Order order;
    INDEX start, last;   // the offsets of its first word, and of the halo's last
    int own[RANK], held[RANK];
    int run_words, run_held;
    bool leads;          // no other tile's halo reaches into its runs
} Side;

INLINE Side side_of(const Order order, UNSIGNED number)
{
    Side side;
    side.order = order;
    side.start = side.last = side.run_words = side.run_held = side.leads = 0;
    UNROLL(axis, RANK) {
        const INDEX size = order.size[axis], tile = order.tile[axis], pitch = order.pitch[axis];
        const UNSIGNED tiles = CEIL_DIV(size, tile);
        const INDEX corner = number / (UNSIGNED)order.group_pitch[axis] % tiles * tile;
        side.own[axis] = size % tile == 0 ? tile : min(tile, size - corner);
        side.held[axis] = order.held[axis] == tile ? side.own[axis] : min(order.held[axis], size - corner);
        side.start += corner * pitch;
        side.last += (corner + side.held[axis] - 1) * pitch;
        if (axis == order.edge) {
            side.run_words = side.own[axis] * pitch;
            side.run_held = side.held[axis] * pitch;
            side.leads = (order.held[axis] == tile) | (corner == 0);
        }
    }
    return side;
}

INLINE INDEX round_down(INDEX offset, int words)
{
    return offset & -(INDEX)words;
}

INLINE int swizzled(const Extents extents, int slot)
{
    return slot ^ (slot >> (int)SWIZZLE_SHIFT & (int)SWIZZLE_MASK);
}

// Of a word, or of the first one of a run or a vector.
typedef struct {
    INDEX offset;
    int slot;
    bool exists;
} Place;

// The `number`-th run, with or without those of the halo. Its slot counts from that of the tile's first word.
INLINE Place run_of(const Side side, uint number, bool with_halo)
{
    Place run = {side.start, 0, true};
    UNROLL(axis, RANK)
        if ((axis > 0) & (axis > side.order.edge)) {
            const uint count = with_halo ? side.order.held[axis] : side.order.tile[axis];
            const int index = axis == RANK - 1 ? number : number % count;
            number /= count;
            run.offset += index * side.order.pitch[axis];
            run.slot += index * (int)side.order.local_pitch[axis];
            run.exists &= index < (with_halo ? side.held[axis] : side.own[axis]);
        }
    return run;
}

INLINE int first_slot(const Side load)
{
    return load.start & (WIDTH - 1);
}

INLINE Place loaded_vector(const Extents extents, const Side load, uint number)
{
    const Place run = run_of(load, number / (uint)LOAD_VECTORS, true);
    const int further = number % (uint)LOAD_VECTORS * WIDTH;
    const INDEX offset = round_down(run.offset, WIDTH) + further;
    return (Place){offset, swizzled(extents, round_down(first_slot(load) + run.slot, WIDTH) + further),
                   (number < LOAD_RUNS * LOAD_VECTORS) & run.exists & (offset < run.offset + load.run_held)};
}

INLINE void load_tile(const Extents extents, const Memory memory, const Side load, __local uint4 *tile)
{
    const uint item = get_local_id(0) % GROUP_SIZE;
    const INDEX whole_words = round_down(WORDS, WIDTH);

    // Every load is under way before the first is waited for.
    uint4 vectors[LOAD_TURNS];
    int slots[LOAD_TURNS];
    UNROLL(turn, LOAD_TURNS) {
        slots[turn] = -1;
        if (turn * GROUP_SIZE < LOAD_RUNS * LOAD_VECTORS) {
            const Place place = loaded_vector(extents, load, turn * GROUP_SIZE + item);
            if (place.exists & ((WORDS == whole_words) | (place.offset < whole_words))) {
                vectors[turn] = *(__global const uint4 *)source_at(extents, memory, place.offset);
                slots[turn] = place.slot;
            }
        }
    }
    UNROLL(turn, LOAD_TURNS)
        if (slots[turn] >= 0)
            *(__local uint4 *)((__local WORD *)tile + slots[turn]) = vectors[turn];

    // The array may end inside a vector.
    if ((WORDS > whole_words) & (load.last >= whole_words))
        KEEP_LOOP UP_TO(turn, LOAD_TURNS) {
            const Place place = loaded_vector(extents, load, turn * GROUP_SIZE + item);
            if (place.exists & (place.offset == whole_words))
                KEEP_LOOP UP_TO(i, WORDS - whole_words)
                    ((__local WORD *)tile)[place.slot + i] = *source_at(extents, memory, whole_words + i);
        }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

// How far apart two words lie by `pitches`, if they are `further + i` apart in the target, from the start of
// its first `axes` on. With `i` apart, the words of a vector share their divisions.
INLINE UNSIGNED distance_by(const Order store, const INDEX *pitches, int axes, UNSIGNED further, uint i)
{
    UNSIGNED apart = (further + i) * pitches[0];
    UNROLL(axis, RANK - 1)
        if (axis < axes - 1) {
            const UNSIGNED leap = pitches[axis + 1] - store.size[axis] * pitches[axis];
            const UNSIGNED pitch = store.pitch[axis + 1];
            apart += (further / pitch + i / pitch) * leap + (further % pitch >= pitch - i % pitch ? leap : 0);
        }
    return apart;
}

// The word that is `further + i` on in a run of the target, which has this many axes and starts at this slot.
INLINE WORD gathered(const Extents extents, const Order store, __local const uint4 *tile, int axes, int slot,
                     uint further, uint i)
{
    slot += distance_by(store, store.local_pitch, axes, further, i);
    return finish(((__local const WORD *)tile)[swizzled(extents, slot)]);
}

// The vector `further` on in a run of one axis. Where all of those start in the same quarter of a vector of
// the tile, teams would meet in the same banks. So each starts with another quarter of its own.
INLINE uint4 twisted(const Extents extents, const Order store, __local const uint4 *tile, int slot,
                     uint further, uint team)
{
    const uint quarter = CEIL_DIV(WIDTH, 4), first = WIDTH == 16 && TWISTS ? team % 4 : 0;
    Vector vector;
    UNROLL(i, WIDTH) {
        const uint start = further + (i / quarter + first) % 4 * quarter;
        vector.words[i] = gathered(extents, store, tile, 1, slot, start, i % quarter);
    }
    const uint4 turned = first & 1 ? vector.whole.wxyz : vector.whole;
    return first & 2 ? turned.zwxy : turned;
}

// The sectors that start in a run go from `first` to `end`, counted from its start. The tile holds those
// before `last` whole. Without a halo there, it holds only a part of the next one, which stops at `end`.
typedef struct {
    int first, last, end;
} Share;

INLINE Share share_of(const Extents extents, const Side store, const Place run)
{
    if (REACH == 0)
        return (Share){0, store.run_words, store.run_words};
    const int skew = -run.offset & (SECTOR - 1);
    const int end = min(skew + (int)round_down(store.run_words - skew + SECTOR - 1, SECTOR), store.run_held);
    const int first = min(skew, end);
    return (Share){first, first + round_down(end - first, SECTOR), end};
}

// Whether a share may end after its `last`.
INLINE bool ends_loosely(const Extents extents, const Side store)
{
    return (REACH > 0) & (store.run_held < store.run_words + REACH);
}

INLINE void store_sectors(const Extents extents, const Memory memory, const Side store,
                          __local const uint4 *tile, int first_slot)
{
    const uint item = get_local_id(0) % GROUP_SIZE, runs = STORE_RUNS;
    UNROLL(turn, STORE_TURNS)
        if (turn * GROUP_SIZE / LANES < runs * CEIL_DIV(STORE_VECTORS, LANES)) {
            const uint team = (turn * GROUP_SIZE + item) / LANES;
            const Place run = run_of(store, team % runs, false);
            const Share share = share_of(extents, store, run);
            const int further = share.first + (team / runs * LANES + item % LANES) * WIDTH;
            if (run.exists & (further < share.last)) {
                const int slot = first_slot + run.slot, axes = STORE_EDGE + 1;
                Vector vector;
                // The commonest case spares the general form its divisions.
                if (axes == 1)
                    vector.whole = twisted(extents, store.order, tile, slot, further, team);
                else
                    UNROLL(i, WIDTH)
                        vector.words[i] = gathered(extents, store.order, tile, axes, slot, further, i);
                *(__global uint4 *)target_at(extents, memory, run.offset + further) = vector.whole;
            }
        }
}
