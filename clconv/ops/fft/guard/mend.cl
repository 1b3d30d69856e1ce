// The end of a filter by FFT: keep each output to its own window, though the transforms have mixed blocks.
//
// Maths       The plain sum takes the place of each output of the wide transforms that has no proof, and of all
//             outputs if neither gate is open. The others get the terms of the wild values added.
// Layout      `sums` is null where those are in the output, which then has their type.
// Work-item   owns a strand of outputs
// Defines     Those of outputs.cl. This program also holds the kernel of check.cl, which saves a build.
#include "fft/guard/check.cl"
#include "fft/guard/sweep.cl"
#include "outputs.cl"

// Returns how many were clipped.
INLINE uint store_sums(const Extents extents, Strand strand, __global TARGET *output, int turn, VECTOR values,
                       __global const Clipped *clipped)
{
    const INDEX first = output_of(extents, strand, turn);
#if LANES > 1
    const bool is_whole = OUT_PITCH_W == 1 && lanes_of(extents, strand, turn) == LANES;
    if (is_whole && !store_outputs(output + first, &values, 1))
        return 0;
#endif
    uint count = 0;
    for (int i = 0; i < lanes_of(extents, strand, turn); ++i)
        if (store_output(output + first + i * OUT_PITCH_W, LANE(values, i)))
            count += counts_as_clipped(clipped, first + i * OUT_PITCH_W, LANE(values, i));
    return count;
}

BLOCK_KERNEL void mend(const Extents extents, __global const SOURCE *restrict input,
                       __global const REAL *restrict taps, __global const Verdict *restrict verdict,
                       __global const Gate *restrict narrow, __global const Gate *restrict wide,
                       __global const Marks *restrict marks, __global const ulong *restrict masks,
                       __global const REAL *sums, __global TARGET *output, __global Clipped *restrict clipped)
{
    const bool has_sums = wide->is_open || (narrow && narrow->is_open), converts = sums != 0;
    const bool has_doubts = wide->is_open && !is_above_doubt(wide, verdict->wide_enough);
    if (has_sums && !has_doubts && !verdict->has_wild && !converts)
        return;
    sums = converts ? sums : (__global const REAL *)output;
    const Strand strand = own_strand(extents, input, taps);

    // Nothing undoes a NaN, so a region full of them needs no sums.
    const uint doubtful = has_doubts ? doubtful_turns(extents, strand, sums, verdict->wide_enough) : 0;
    uint spoilt = 0, open = has_sums ? 0 : strand.turns;
    EACH_BIT(uint, turn, verdict->has_wild ? strand.turns : doubtful) {
        const bool is_doubtful = doubtful >> turn & 1;
        VECTOR sizes = 0;
        KEEP_LOOP for (int i = 0; i < (is_doubtful ? FEW_PROBES : 1) && verdict->probes[i].d >= 0; ++i)
            sizes += probed(extents, strand, turn, verdict->probes[i]);
        spoilt |= (uint)ALL(isnan(sizes)) << turn;
        if (is_doubtful) {
            const VECTOR values = load_sums(extents, strand, sums, turn);
            open |= (uint)!(ALL(isfinite(values)) && is_proven(values, sizes, verdict->wide_enough)) << turn;
        }
    }

    uint count = 0;
    KEEP_LOOP for (int kind = NONZERO; kind < KINDS; ++kind) {
        const uint turns = kind == NONZERO ? open & ~spoilt : strand.turns & (~open | spoilt);
        if (!turns || (kind == WILD && !verdict->has_wild && !converts))
            continue;
        VECTOR totals[TURNS] = {0};
        if (turns & ~spoilt && (kind == NONZERO || verdict->has_wild))
            sweep(totals, extents, strand, turns & ~spoilt, kind, verdict->has_wild_taps ? 0 : marks, masks);
        if (kind == WILD)
            EACH_BIT(uint, turn, turns)
                totals[turn] += spoilt >> turn & 1 ? NAN : load_sums(extents, strand, sums, turn);
        _Pragma("unroll 4") for (uint turn = 0; turn < TURNS; ++turn)
            if (turns >> turn & 1)
                count += store_sums(extents, strand, output, turn, totals[turn], clipped);
    }
    if (count)
        add_clipped(clipped, count);
}
