// After the narrow transforms: open the wide gate unless each output is proven accurate.
//
// Maths       The floors prove whole beams from their lights. Probes take the doubtful outputs of the rest.
// Work-group  shares out the doubtful outputs of its work-items' strands
// Defines     GAIN_DOUBT and OUTPUT_DOUBT, as in survey.cl
#include "fft/guard/strands.cl"

#define FLOORS_AT_ONCE 2

// Probes lie far apart, and a CPU would wait for each in turn.
INLINE void prefetch_probes(const Extents extents, Strand strand, uint turns, __global const Probe *probes)
{
    EACH_BIT(uint, turn, LANES > 1 ? turns : 0)
        UNROLL(number, FEW_PROBES) if (probes[number].d >= 0) {
            const Line line = line_of_turn(extents, strand.corner, turn, probes[number]);
            if (is_inside(extents, line, WINDOW_VECTORS * LANES))
                prefetch(strand.input + line.input + line.w - BEFORE_W, WINDOW_VECTORS * LANES);
        }
}

INLINE uint reserve(SHARED uint *count, uint more)
{
#if GROUP_SIZE == 1
    return (*count += more) - more;
#else
    return atomic_add(count, more);
#endif
}

// The turns of those beams whose windows the floors do not prove large enough.
INLINE uint dim_turns(const Extents extents, Strand strand, __global const Marks *marks,
                      __global const Floor *floors, REAL enough)
{
    const Corner at = strand.corner;
    uint turns = strand.turns;
    VECTOR sizes[BEAMS] = {0};
    KEEP_LOOP for (int first = 0; turns && first < PROBES / 2; first += FLOORS_AT_ONCE) {
        if (floors[first].size == 0)
            break;
        UNROLL(i, FLOORS_AT_ONCE) UNROLL(beam, BEAMS) {
            const Floor own = floors[first + i];
            const int turn = beam * BEAM_TURNS;
            const UNSIGNED d = at.d + TURN_D(turn) + own.d, h = at.h + TURN_H(turn) + own.h;
            const UNSIGNED w = at.w + TURN_W(turn) + own.w;
            const int under = (d % CELL_D * CELL_H + h % CELL_H) * CELL_W + w / COLUMNS % CELL_W;
            const INDEX cell = cell_at(extents, at.image, d, h, w);
            __global const ushort *lights = marks[cell].lights[under / BEAM_TURNS];
            const bool is_read = (turns >> turn & 1) && own.size > 0;
            const VECTOR_OF(ushort, LANES) bits = is_read ? load_vector(0, lights + w % COLUMNS) : (ushort)0;
            sizes[beam] += own.size * JOIN(convert_, VECTOR)(FROM_BFLOATS(LANES, bits));
        }
        UNROLL(beam, BEAMS) if (ALL(sizes[beam] >= enough))
            turns &= ~(((1u << BEAM_TURNS) - 1) << beam * BEAM_TURNS);
    }
    return turns;
}

// Rounding errors spread in four ways, and each has its term: over the whole block; from a bright item to a
// few others; from a strong wave to another frequency; and from a large output to a few others.
BLOCK_KERNEL void check(const Extents extents, __global const SOURCE *restrict input,
                        __global const REAL *restrict taps, __global const Verdict *restrict verdict,
                        __global const Gate *restrict narrow, __global Gate *restrict wide,
                        __global const Marks *restrict marks, __global const REAL *restrict sums)
{
    SHARED Corner corners[GROUP_SIZE];
    SHARED ushort queue[GROUP_SIZE * TURNS];
    SHARED uint queued;
    const REAL enough = verdict->narrow_enough + GAIN_DOUBT * verdict->mean * sqrt(as_float(narrow->most_gain))
                      + OUTPUT_DOUBT * as_float(narrow->most_output);
    if (!narrow->is_open || is_above_doubt(narrow, enough))
        return;
    Strand strand = own_strand(extents, input, taps);
    corners[get_local_id(0)] = strand.corner;
    if (get_local_id(0) == 0)
        queued = 0;
    SYNC();

    // The few doubtful outputs are shared out evenly.
    if (enough < INFINITY)
        strand.turns = dim_turns(extents, strand, marks, verdict->floors, enough);
    const uint doubtful = doubtful_turns(extents, strand, sums, enough);
    prefetch_probes(extents, strand, doubtful, verdict->probes);
    uint place = doubtful ? reserve(&queued, popcount(doubtful)) : 0;
    EACH_BIT(uint, turn, doubtful)
        queue[place++] = get_local_id(0) * TURNS + turn;
    SYNC();
    SHARE(i, (int)queued) {
        const int turn = queue[i] % TURNS;
        strand.corner = corners[queue[i] / TURNS];
        const VECTOR values = load_sums(extents, strand, sums, turn);
        const bool is_finite = ALL(isfinite(values)) && enough < INFINITY;
        VECTOR sizes = 0;
        KEEP_LOOP for (int number = 0; !is_finite || !is_proven(values, sizes, enough); ++number) {
            const bool fails = !is_finite || number == PROBES || verdict->probes[number].d < 0;
            // All probes take long, and are not worth it once another output has failed.
            if ((fails || number == 4 * FEW_PROBES) && (atomic_or(&wide->is_open, fails) || fails))
                return;
            sizes += probed(extents, strand, turn, verdict->probes[number]);
        }
    }
}
