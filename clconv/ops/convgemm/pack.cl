// Copy the input, or the weights, with the channels last and padded with zeros to whole chunks.
//
// Layout      packed: [BATCH][IN_D][IN_H][IN_W][GROUPS][CHUNKS][CHUNK]
//             For the weights, filters stand for images and taps for pixels.
// Work-item   owns one chunk of one pixel. Reads are close together along the pixels and writes along
//             the chunks, so neighbouring lanes cover SIDE_BY_SIDE chunks of several pixels.
// Defines     CHUNK, the channels in one store      SIDE_BY_SIDE
// Extents     BATCH, GROUPS, CHANNELS, IN and IN_PITCH of tensors.cl
#include "items.cl"

#define CHUNKS CEIL_DIV(CHANNELS, CHUNK)
typedef VECTOR_OF(ITEM_BITS, CHUNK) Chunk;

KERNEL void pack(const Extents extents, __global const ITEM_BITS *restrict source,
                 __global Chunk *restrict packed)
{
    const INDEX pixels = BATCH * IN_D * IN_H * IN_W;
    INDEX rest = get_global_id(0);
    const INDEX chunk_in_band = peel(&rest, SIDE_BY_SIDE);
    const INDEX pixel_in_band = peel(&rest, GROUP_SIZE / SIDE_BY_SIDE);
    const INDEX chunk = peel(&rest, CEIL_DIV(GROUPS * CHUNKS, SIDE_BY_SIDE)) * SIDE_BY_SIDE + chunk_in_band;
    const INDEX pixel = rest * (GROUP_SIZE / SIDE_BY_SIDE) + pixel_in_band;
    if (chunk >= GROUPS * CHUNKS || pixel >= pixels)
        return;

    INDEX group = chunk, image = pixel;
    const INDEX first = peel(&group, CHUNKS) * CHUNK;
    const INDEX w = peel(&image, IN_W), h = peel(&image, IN_H), d = peel(&image, IN_D);
    source += image * IN_PITCH_N + (group * CHANNELS + first) * IN_PITCH_C + d * IN_PITCH_D + h * IN_PITCH_H
            + w * IN_PITCH_W;
    ITEM_BITS items[CHUNK];
    UNROLL(i, CHUNK) items[i] = exists(first + i, CHANNELS, CHUNK) ? source[i * IN_PITCH_C] : 0;
    packed[pixel * GROUPS * CHUNKS + chunk] = VLOAD(CHUNK)(0, items);
}
