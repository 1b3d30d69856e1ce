// ptx.cl for any device, so that the kernels built on it can be tested. Products are made at once.

INLINE uint word_at(Slice slice, uint chunk, uint word)
{
    chunk += slice.start;
    return ((__local const uint *)slice.base)[4 * (slice.swizzled ? chunk ^ chunk / 8 % 8 : chunk) + word];
}

INLINE uint transposed_half(Slice slice, uint line, uint term)
{
    const uint chunk = slice.swizzled
                           ? line / 64 * slice.leading + term / 8 * slice.stride + term % 8 * 8 + line / 8 % 8
                           : line / 8 * slice.stride + term / 8 * slice.leading + term % 8;
    return word_at(slice, chunk, line / 2 % 4) >> line % 2 * 16 & 0xFFFF;
}

INLINE uint word_of(Slice slice, uint line, uint word)
{
    if (slice.transposed)
        return transposed_half(slice, line, 2 * word) | transposed_half(slice, line, 2 * word + 1) << 16;
    return word_at(slice, line / 8 * slice.stride + line % 8 * 8 + word / 4, word % 4);
}

// `lines` has the words of this lane's two lines of the first operand.
INLINE void wgmma(Format format, float sums[WIDTH / 2], bool adds, uint lines[2][8], Slice second)
{
    EACH(i, WIDTH / 2) {
        const uint line = i / 4 * 8 + get_local_id(0) % 4 * 2 + i % 2;
        float sum = 0;
        EACH(word, 8) {
            const float2 products = values_in(lines[i / 2 % 2][word], format)
                                  * values_in(word_of(second, line, word), format);
            sum += products.x + products.y;
        }
        sums[i] = adds ? sums[i] + sum : sum;
    }
}

INLINE void wgmma_shared(Format format, float sums[WIDTH / 2], bool adds, Slice first, Slice second)
{
    const uint line = get_local_id(0) % 128 / 32 * 16 + get_local_id(0) % 32 / 4;
    uint lines[2][8];
    EACH(i, 16) lines[i / 8][i % 8] = word_of(first, line + i / 8 * 8, i % 8);
    wgmma(format, sums, adds, lines, second);
}

INLINE void wgmma_held(Format format, float sums[WIDTH / 2], bool adds, uint4 first, Slice second,
                       __local uint *exchange)
{
    __local const uint *quad = publish(first, 0, exchange) + get_local_id(0) % 32 / 4 * 4 * LANE_WORDS;
    uint lines[2][8];
    EACH(i, 16) lines[i / 8][i % 8] = quad[i % 4 * LANE_WORDS + i % 8 / 4 * 2 + i / 8];
    wgmma(format, sums, adds, lines, second);
}

#define wgmma_f16(sums, adds, a, b) wgmma_shared(F16, sums, adds, a, b)
#define wgmma_bf16(sums, adds, a, b) wgmma_shared(BF16, sums, adds, a, b)
#define wgmma_tf32(sums, adds, a, b) wgmma_shared(TF32, sums, adds, a, b)
#define wgmma_held_tf32(sums, adds, a, b, exchange) wgmma_held(TF32, sums, adds, a, b, exchange)
#define wgmma_held_f16(sums, adds, a, b, exchange) wgmma_held(F16, sums, adds, a, b, exchange)
#define wgmma_held_bf16(sums, adds, a, b, exchange) wgmma_held(BF16, sums, adds, a, b, exchange)

INLINE void copy_bulk(__local uint4 *to, __global const void *from, uint bytes, __local ulong *signal)
{
    for (uint i = 0; i < bytes / 16; ++i)
        to[i] = ((__global const uint4 *)from)[i];
}

INLINE void copy_box(__local uint4 *to, __global const uint4 *map, Boxed tensor, const int corner[5],
                     __local ulong *signal)
{
    const int item_bytes = tensor.is_tf32 ? 4 : 2;
    for (INDEX line = 0; line < tensor.box[1] * tensor.box[2] * tensor.box[3] * tensor.box[4]; ++line) {
        INDEX rest = line;
        long offset = corner[0];
        bool is_inside = true;
        for (int axis = 1; axis < 5; ++axis) {
            const int at = corner[axis] + peel(&rest, tensor.box[axis]) * tensor.strides[axis];
            is_inside &= within(at, tensor.sizes[axis]);
            offset += at * tensor.pitches[axis];
        }
        __global const uint *const from = (__global const uint *)tensor.start + offset * item_bytes / 4;
        for (int i = 0; i < 32; ++i) {
            const uint word = is_inside && corner[0] + i * 4 / item_bytes < tensor.sizes[0] ? from[i] : 0;
            const bool rounds = tensor.is_tf32 && isfinite(as_float(word));
            ((__local uint *)to)[32 * line + (i ^ line % 8 * 4)] = rounds ? word + 0x1000 & ~0x1FFF : word;
        }
    }
}

#define make_map(map, draft, tensor)
#define publish_memory()
#define publish_registers()
#define await_products()
#define pin_sums(sums)
#define pin_words(words)
#define expect_arrivals(signal, count)
#define arrive_after_copies(signal)
#define arrive(signal)
#define await_phase(signal, phase)
#define warpgroup_barrier() barrier(CLK_LOCAL_MEM_FENCE)
#define give_registers()
#define take_registers()
