// A separable filter in one pass, for GPUs: what lies between the axes stays on the chip.
//
// Maths       Each plane is filtered along its rows and then down its columns. It is then added to the sums
//             of all the planes whose windows hold it. Those move up one place as they take it in.
// Layout      across (local): [TILE_ROWS][ACROSS_PITCH], the tile filtered along its rows
//             lines (local): the taps along a row, down a column, and through the planes. The last end at
//             CHUNK_D, so that a sum is complete when it reaches that place.
// Work-group  goes through its tile's planes in turn, and fetches each while it filters the one before
// Work-item   takes runs along the rows in turn, with its neighbours in the next rows, which the odd pitches
//             spread over the banks. It then owns RUN rows of one column.
// Defines     CHUNK_D   room for the taps through the planes
//             those of view.cl and tile.cl, where SLIDE is CHUNK_H and CHUNK_W, and RUN * GAP divides TILE_W
// Extents     theirs too, and TILE_D
//             FACTOR_D, FACTOR_H, FACTOR_W, OUTSIDE_AT   each axis's taps and the value outside, from FIRST_TAP
#include "stencil/tile.cl"

#define ACROSS_PITCH (TILE_W | 1)
#define DEPTH_VECTORS CEIL_DIV(CHUNK_D, 4)

INLINE void fill_line(__local REAL4 *line, int vectors, __global const REAL *taps, INDEX first, INDEX count)
{
    KEEP_LOOP for (int place = get_local_id(0); place < 4 * vectors; place += GROUP_SIZE)
        ((__local REAL *)line)[place] = within(place - first, count) ? taps[place - first] : 0;
}

INLINE void filter_run(REAL sums[RUN], const Extents extents, __local const REAL *from, int step,
                       __local const REAL4 *line)
{
    REAL window[WINDOW];
    UNROLL(i, WINDOW) window[i] = from[i * step];
    UNROLL(i, RUN) sums[i] = 0;
    slide(sums, extents, window, line);
}

INLINE void add_plane(REAL sums[CHUNK_D][RUN], const REAL values[RUN], __local const REAL4 *line)
{
    REAL taps[4 * DEPTH_VECTORS];
    UNROLL(vector, DEPTH_VECTORS) vstore4(line[vector], vector, taps);
    UNROLL(turn, CHUNK_D) UNROLL(i, RUN) {
        const int tap = CHUNK_D - 1 - turn;
        const REAL before = tap ? sums[max(tap - 1, 0)][i] : 0;
        const REAL after = counts(taps[tap], turn) ? taps[tap] * values[i] + before : before;
        sums[tap][i] = CHUNK_D == 1 ? values[i] : after;
    }
}

BLOCK_KERNEL void filter(const Extents extents, __global const SOURCE *restrict input,
                         __global const REAL *restrict taps, __global TARGET *restrict output,
                         __global Clipped *restrict clipped)
{
    __local REAL tile[TILE_ROWS * TILE_PITCH], across[TILE_ROWS * ACROSS_PITCH];
    __local REAL4 lines[2 * SLIDE_VECTORS + DEPTH_VECTORS];
    __local INDEX rows[TILE_ROWS], cols[TILE_COLS];

    const Corner corner = group_corner(extents);
    const int col = (uint)get_local_id(0) % TILE_W, row = (uint)get_local_id(0) / TILE_W * RUN;
    const INDEX layers = min(OUT_D - corner.d, TILE_D) + TAPS_D - 1;
    const INDEX first = corner.output + corner.d * OUT_PITCH_D + corner.col + col;
    input += corner.input;
    taps += FIRST_TAP;
    const REAL outside = taps[OUTSIDE_AT];
    fill_line(lines, SLIDE_VECTORS, taps + FACTOR_W, 0, TAPS_W);
    fill_line(lines + SLIDE_VECTORS, SLIDE_VECTORS, taps + FACTOR_H, 0, TAPS_H);
    fill_line(lines + 2 * SLIDE_VECTORS, DEPTH_VECTORS, taps + FACTOR_D, CHUNK_D - TAPS_D, TAPS_D);

    INDEX sources[LOADS], plane = plane_offset(extents, corner.d);
    find_sources(sources, extents, rows, cols, corner.h, corner.col);
    SOURCE items[LOADS];
    fetch(items, input, plane, sources);

    REAL sums[CHUNK_D][RUN] = {{0}}, values[RUN];
    uint count = 0;
    KEEP_LOOP for (INDEX layer = 0; layer < layers; ++layer) {
        fill_tile(tile, items, plane, sources, outside);
        if (layer + 1 < layers)
            fetch(items, input, plane = plane_offset(extents, corner.d + layer + 1), sources);
        barrier(CLK_LOCAL_MEM_FENCE);
        KEEP_LOOP for (uint run = get_local_id(0); run < TILE_ROWS * TILE_W / RUN; run += GROUP_SIZE) {
            const uint y = run % TILE_ROWS, x = run / TILE_ROWS / GAP * RUN * GAP + run / TILE_ROWS % GAP;
            filter_run(values, extents, tile + y * TILE_PITCH + x, GAP, lines);
            UNROLL(i, RUN) across[y * ACROSS_PITCH + x + i * GAP] = values[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        filter_run(values, extents, across + row * ACROSS_PITCH + col, ACROSS_PITCH, lines + SLIDE_VECTORS);
        add_plane(sums, values, lines + 2 * SLIDE_VECTORS);

        const INDEX d = layer - (TAPS_D - 1), h = corner.h + row;
        const bool is_column = (d >= 0) & exists(corner.col + col, OUT_COLS, TILE_W);
        UNROLL(i, RUN) if (is_column & exists(h + i, OUT_H, TILE_H)) {
            const INDEX at = first + d * OUT_PITCH_D + (h + i) * OUT_PITCH_H;
            if (store_output(output + at, sums[CHUNK_D - 1][i]))
                count += are_wanted(clipped, at, 1);
        }
    }
    if (count)
        add_clipped(clipped, count);
}
