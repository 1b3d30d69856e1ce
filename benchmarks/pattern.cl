// Fill an array with values that tell their place, and check its transpose, without leaving the device.
// A buffer holds the array from item `first` on. A launch takes its items from `start` on, since NVIDIA's
// global offsets have only 32 bits. ITEM is an unsigned type.

static ITEM value_at(ulong place)
{
    return place * 0x9E3779B97F4A7C15ul >> (64 - 8 * sizeof(ITEM));
}

__kernel void fill(__global ITEM *part, ulong first, ulong start, ulong count)
{
    const ulong i = start + get_global_id(0);
    if (i < count)
        part[i] = value_at(first + i);
}

// `axes` holds each axis of the result, the last one first: its extent, and its pitch in the original.
__kernel void check(__global const ITEM *part, ulong first, ulong start, ulong count,
                    __global const ulong2 *axes, int rank, __global int *wrong)
{
    const ulong i = start + get_global_id(0);
    if (i < count) {
        ulong rest = first + i, place = 0;
        for (int axis = 0; axis < rank; ++axis) {
            place += rest % axes[axis].x * axes[axis].y;
            rest /= axes[axis].x;
        }
        if (part[i] != value_at(place))
            *wrong = 1;
    }
}
