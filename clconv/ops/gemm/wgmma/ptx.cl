// The warpgroups' instructions (compute capability 9.0 alone). twins.cl has the same functions in plain
// OpenCL C.
//
// The driver compiles OpenCL C for sm_90, and only sm_90a has them. So each starts with a mark that makes it
// a comment, for which the compiler still sets registers aside. runtime/programs.py takes the marks out.
#define UNLOCKED "//sm_90a "

// An instruction names each of its sums.
#define FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)
#define SUMS_32(d) SIXTEEN(d, 0)
#define SUMS_64(d) SUMS_32(d), SIXTEEN(d, 16)
#define SUMS_96(d) SUMS_64(d), SIXTEEN(d, 32)
#define SUMS_128(d) SUMS_96(d), SIXTEEN(d, 48)
#define SUMS_160(d) SUMS_128(d), SIXTEEN(d, 64)
#define SUMS_192(d) SUMS_160(d), SIXTEEN(d, 80)
#define SUMS_224(d) SUMS_192(d), SIXTEEN(d, 96)
#define SUMS_256(d) SUMS_224(d), SIXTEEN(d, 112)
#define NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_64 NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_96 NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_128 NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_160 NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define NAMES_192 NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define NAMES_224 NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define NAMES_256 NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"

// The first operand is SHARED, in local memory, or HELD in registers.
#define FIRST_NAMES_SHARED "%[first]"
#define FIRST_SHARED [first] "l"(descriptor_of(first))
#define FIRST_NAMES_HELD "{%[x], %[y], %[z], %[w]}"
#define FIRST_HELD [x] "r"(first.x), [y] "r"(first.y), [z] "r"(first.z), [w] "r"(first.w)

#define QUOTE_EXPANDED(text) #text
#define QUOTE(text) QUOTE_EXPANDED(text)
#define WGMMA(terms, type, where, options)                                                               \
    __asm__ volatile(UNLOCKED "{ .reg .pred adds; setp.ne.u32 adds, %[adds], 0;"                         \
                     "wgmma.mma_async.sync.aligned.m64n" QUOTE(WIDTH) "k" terms ".f32." type "." type    \
                     " {" JOIN(NAMES_, WIDTH) "}, " FIRST_NAMES_##where ", %[second], adds, 1, 1"        \
                     options "; }"                                                                       \
                     : JOIN(SUMS_, WIDTH)(sums)                                                          \
                     : [adds] "r"((uint)adds), [second] "l"(descriptor_of(second)), FIRST_##where)

INLINE ulong descriptor_of(Slice slice)
{
    const uint start = (shared_address(slice.base) & 0x3FFFF) / 16 + slice.start;
    return upsample(slice.stride | (uint)slice.swizzled << 30, start + (slice.leading << 16));
}

// Both operands are in local memory, and of 16 bits. One may be transposed.
#define DEFINE_SHARED(name, type)                                                                        \
    INLINE void name(float sums[WIDTH / 2], bool adds, Slice first, Slice second)                        \
    {                                                                                                    \
        if (first.transposed)                                                                            \
            WGMMA("16", type, SHARED, ", 1, 0");                                                         \
        else if (second.transposed)                                                                      \
            WGMMA("16", type, SHARED, ", 0, 1");                                                         \
        else                                                                                             \
            WGMMA("16", type, SHARED, ", 0, 0");                                                         \
    }
DEFINE_SHARED(wgmma_f16, "f16")
DEFINE_SHARED(wgmma_bf16, "bf16")

INLINE void wgmma_tf32(float sums[WIDTH / 2], bool adds, Slice first, Slice second)
{
    WGMMA("8", "tf32", SHARED, "");
}

#define DEFINE_HELD(name, terms, type, options)                                                          \
    INLINE void name(float sums[WIDTH / 2], bool adds, uint4 first, Slice second,                        \
                     __local uint *exchange)                                                             \
    {                                                                                                    \
        WGMMA(terms, type, HELD, options);                                                               \
    }
DEFINE_HELD(wgmma_held_tf32, "8", "tf32", "")
DEFINE_HELD(wgmma_held_f16, "16", "f16", ", 0")
DEFINE_HELD(wgmma_held_bf16, "16", "bf16", ", 0")

// Let the tensor cores see what this work-item sees in local memory, and in its registers.
INLINE void publish_memory(void) { __asm__ volatile(UNLOCKED "fence.proxy.async.shared::cta;" ::: "memory"); }
INLINE void publish_registers(void) { __asm__ volatile(UNLOCKED "wgmma.fence.sync.aligned;" ::: "memory"); }

INLINE void await_products(void)
{
    __asm__ volatile(UNLOCKED "wgmma.commit_group.sync.aligned;" ::: "memory");
    __asm__ volatile(UNLOCKED "wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// The compiler knows nothing of products that run on. These keep it from moving arithmetic across them.
INLINE void pin_sums(float sums[WIDTH / 2]) { UNROLL(i, WIDTH / 2) __asm__ volatile("" : "+f"(sums[i])); }
INLINE void pin_words(uint4 *words) { UNROLL(i, 4) __asm__ volatile("" : "+r"(((uint *)words)[i])); }

// A signal in local memory is an mbarrier. Its phase flips whenever it has had `count` arrivals.
INLINE void expect_arrivals(__local ulong *signal, uint count)
{
    __asm__ volatile(UNLOCKED "mbarrier.init.shared.b64 [%0], %1;"
                     ::"r"(shared_address(signal)), "r"(count) : "memory");
}

// Once for the warp.
INLINE void arrive(__local ulong *signal)
{
    __asm__ volatile(UNLOCKED "{ .reg .pred first; setp.eq.u32 first, %1, 0; bar.warp.sync -1;"
                     "@first mbarrier.arrive.shared.b64 _, [%0]; }"
                     ::"r"(shared_address(signal)), "r"((uint)get_local_id(0) % 32) : "memory");
}

// Each work-item by itself, once the copies that it has begun have ended.
INLINE void arrive_after_copies(__local ulong *signal)
{
    __asm__ volatile(UNLOCKED "cp.async.mbarrier.arrive.noinc.shared.b64 [%0];"
                     ::"r"(shared_address(signal)) : "memory");
}

// Start to copy a multiple of 16 aligned bytes. The signal's phase lasts until they are there, and the tensor
// cores see them then.
INLINE void copy_bulk(__local uint4 *to, __global const void *from, uint bytes, __local ulong *signal)
{
    __asm__ volatile(UNLOCKED "mbarrier.expect_tx.shared.b64 [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(signal))
                     : "memory");
}

#define SET(field, type, operands, value)                                                                \
    __asm__ volatile(UNLOCKED "tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], "       \
                     operands ";" ::"r"(shared_address(draft)), value : "memory")
#define SET_AXIS(i)                                                                                      \
    SET("global_dim", "b32", #i ", %1", "r"(tensor.sizes[i]));                                           \
    SET("box_dim", "b32", #i ", %1", "r"(tensor.box[i] * tensor.strides[i]));                            \
    SET("element_stride", "b32", #i ", %1", "r"(tensor.strides[i]))
#define SET_PITCH(i) \
    SET("global_stride", "b64", #i ", %1", "l"(tensor.pitches[i + 1] * (tensor.is_tf32 ? 4 : 2)))

// The copy engine reads a tensor's description, a map of 128 bytes, from global memory. OpenCL tells the host
// no addresses, so a warp drafts it in local memory. This takes PTX 8.3.
INLINE void make_map(__global const uint4 *map, __local uint4 *draft, Boxed tensor)
{
    const uint lane = get_local_id(0) % 32;
    ((__local uint *)draft)[lane] = 0;
    __asm__ volatile("bar.warp.sync -1;" ::: "memory");
    if (lane == 0) {
        SET("global_address", "b64", "%1", "l"(tensor.start));
        SET("rank", "b32", "%1", "n"(5 - 1));
        SET_AXIS(0); SET_AXIS(1); SET_AXIS(2); SET_AXIS(3); SET_AXIS(4);
        SET_PITCH(0); SET_PITCH(1); SET_PITCH(2); SET_PITCH(3);
        if (tensor.is_tf32)
            SET("elemtype", "b32", "%1", "n"(11));
        else
            SET("elemtype", "b32", "%1", "n"(1));
        SET("interleave_layout", "b32", "%1", "n"(0));
        SET("swizzle_mode", "b32", "%1", "n"(3));
        SET("fill_mode", "b32", "%1", "n"(0));
    }
    __asm__ volatile(UNLOCKED "bar.warp.sync -1;"
                     "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
                     " [%0], [%1], 128; fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                     ::"l"(map), "r"(shared_address(draft)) : "memory");
}

// As copy_bulk, for the box that starts at `corner`.
INLINE void copy_box(__local uint4 *to, __global const uint4 *map, Boxed tensor, const int corner[5],
                     __local ulong *signal)
{
    const uint bytes = 128 * tensor.box[1] * tensor.box[2] * tensor.box[3] * tensor.box[4];
    __asm__ volatile(UNLOCKED "mbarrier.expect_tx.shared.b64 [%3], %2;"
                     "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%4, %5, %6, %7, %8}], [%3];"
                     ::"r"(shared_address(to)), "l"(map), "r"(bytes), "r"(shared_address(signal)),
                       "r"(corner[0]), "r"(corner[1]), "r"(corner[2]), "r"(corner[3]), "r"(corner[4])
                     : "memory");
}

// Until the signal has left this phase. It starts in phase 0.
INLINE void await_phase(__local ulong *signal, uint phase)
{
    __asm__ volatile(UNLOCKED "{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1;"
                     "@!over bra again; }"
                     ::"r"(shared_address(signal)), "r"(phase) : "memory");
}

// Barrier 0 is the whole work-group's.
INLINE void warpgroup_barrier(void)
{
    __asm__ volatile("bar.sync %0, 128;" ::"r"((uint)get_local_id(0) / 128 + 1) : "memory");
}

// Three warpgroups start with 168 registers a work-item. The one that loads gives some to the two others.
INLINE void give_registers(void)
{
    if (GROUP_SIZE == 384)
        __asm__ volatile(UNLOCKED "setmaxnreg.dec.sync.aligned.u32 72;");
}

INLINE void take_registers(void)
{
    if (GROUP_SIZE == 384)
        __asm__ volatile(UNLOCKED "setmaxnreg.inc.sync.aligned.u32 216;");
}
