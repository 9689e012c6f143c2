// Sparse problems on a CPU. A work-item owns LANES replicas, one in each lane of a vector, so that
// one pass over a variable's neighbours serves them all, with no branch on the outcome.
#include "metropolis.h"
#include "cull.h"
#include "lanes.h"
#include "lane_thresholds.h"

// Flip costs are added up in PARTIAL, which holds PARTIAL_TERMS of them, then moved to 64 bits.
typedef VECTOR(PARTIAL) Partials;

typedef struct {
    int n;
    GLOBAL const u32 *row_start, *neighbour; // neighbours are byte offsets into the state
    GLOBAL const COUPLING *coupling;
    GLOBAL const FIELD *bias;
    GLOBAL Masks *state, *best_state;
    GLOBAL Energies *energy, *best_energy;
} Replicas;

// The edge's coupling, in the lanes where the neighbour is 1. If all couplings are UNIFORM, as in
// an unweighted graph, it is enough to add up the masks.
FUNCTION RowSums edge_term(const Replicas r, u64 edge) {
    GLOBAL const i8 *bytes = (GLOBAL const i8 *)r.state;
#if LOOK_AHEAD
    // For states too large for the cache. The host pads the list of neighbours.
    __builtin_prefetch(bytes + r.neighbour[edge + LOOK_AHEAD]);
#endif
    const RowSums mask = CONVERT(*(GLOBAL const Masks *)(bytes + r.neighbour[edge]), RowSums);
    return UNIFORM ? mask : mask & (ROW_SUM)r.coupling[edge];
}

FUNCTION Fields gather_field(const Replicas r, int i) {
    Fields sum = 0;
    u64 edge = r.row_start[i];
    const u64 end = r.row_start[i + 1];
#pragma unroll 1
    for (; edge + 4 <= end; edge += 4)
        sum += CONVERT((edge_term(r, edge) + edge_term(r, edge + 1)) +
                       (edge_term(r, edge + 2) + edge_term(r, edge + 3)), Fields);
    RowSums rest = 0;
    if (edge < end) rest = edge_term(r, edge);
    if (edge + 1 < end) rest += edge_term(r, edge + 1);
    if (edge + 2 < end) rest += edge_term(r, edge + 2);
    sum += CONVERT(rest, Fields);
    return r.bias[i] + (UNIFORM ? sum * (FIELD)(-(UNIFORM)) : sum);
}

FUNCTION void keep_best(const Replicas r, Energies energy) {
    const Energies improved = BELOW(energy, *r.best_energy);
    const Masks copy = CONVERT(improved, Masks);
    if (!lane_bits(CONVERT(copy, Fields))) return;
    *r.best_energy = (energy & improved) | (*r.best_energy & ~improved);
    for (int i = 0; i < r.n; i++) r.best_state[i] = (r.state[i] & copy) | (r.best_state[i] & ~copy);
}

// Culls among the replicas in the lanes of one vector, and returns their new energies.
FUNCTION Energies cull(const Replicas r, Energies energy) {
    i64 energies[LANES];
    int ranking[LANES];
    for (int lane = 0; lane < LANES; lane++) energies[lane] = LANE(energy, lane);
    for (int lane = 0; lane < LANES; lane++) {
        int rank = 0;
        for (int other = 0; other < LANES; other++) rank += IS_AHEAD(energies, other, lane);
        ranking[rank] = lane;
    }
    for (int k = 0; k < CULLED(LANES); k++)
        LANE(energy, ranking[LANES - 1 - k]) = energies[ranking[k]];
    for (int i = 0; i < r.n; i++) {
        GLOBAL i8 *lanes = (GLOBAL i8 *)(r.state + i);
        for (int k = 0; k < CULLED(LANES); k++) lanes[ranking[LANES - 1 - k]] = lanes[ranking[k]];
    }
    return energy;
}

OUT_OF_LINE void measure_replicas(const Replicas r) {
    Energies twice = 0;
    for (int i = 0; i < r.n; i++) {
        const Energies field = CONVERT(gather_field(r, i), Energies);
        twice += (field + (i64)r.bias[i]) & CONVERT(r.state[i], Energies);
    }
    *r.energy = *r.best_energy = twice / 2;
}

OUT_OF_LINE void anneal_replicas(const Replicas r, int first_replica, const Schedule schedule,
                                 GLOBAL const float *scales) {
    Energies energy = *r.energy;
    Thresholds thresholds;
    start_thresholds(&thresholds, schedule, first_replica, scales);

    for (int sweep = 0; sweep < schedule.sweeps; sweep++) {
        if (!TEMPERED && schedule.steps[sweep].culls) energy = cull(r, energy);
        const Sweep now = start_sweep(&thresholds, schedule, sweep, first_replica, r.n);

        for (int first = 0; first < r.n; first += PARTIAL_TERMS) {
            Partials change = 0;
            for (int i = first; i < min(r.n, first + PARTIAL_TERMS); i++) {
                const int k = RANDOM_ORDER ? drawn_variable(now, i, r.n) : i;
                const Fields field = gather_field(r, k), mask = CONVERT(r.state[k], Fields);
                const Fields cost = FLIP_COST(field, mask);
                const Fields accepted = accepting_lanes(&thresholds, now, i, cost);
                r.state[k] ^= CONVERT(accepted, Masks);
                change += CONVERT(cost & accepted, Partials);
            }
            energy += CONVERT(change, Energies);
        }
        keep_best(r, energy);
    }
    *r.energy = energy;
}

#define ARGUMENTS                                                                                  \
    int n, GLOBAL const u32 *row_start, GLOBAL const u32 *neighbour,                               \
        GLOBAL const COUPLING *coupling, GLOBAL const FIELD *bias, GLOBAL Masks *states,           \
        GLOBAL Masks *best_states, GLOBAL i64 *energies, GLOBAL i64 *best_energies
#define OWN_REPLICAS(own)                                                                          \
    {n, row_start, neighbour, coupling, bias, states + own, best_states + own,                     \
     (GLOBAL Energies *)energies + GROUP_ID, (GLOBAL Energies *)best_energies + GROUP_ID}

KERNEL measure(ARGUMENTS) {
    const Replicas r = OWN_REPLICAS((i64)GROUP_ID * n);
    measure_replicas(r);
}

#if SCALED
KERNEL anneal(ARGUMENTS, SCHEDULE_ARGUMENTS, GLOBAL const float *scales) {
#else
KERNEL anneal(ARGUMENTS, SCHEDULE_ARGUMENTS) {
    GLOBAL const float *scales = 0;
#endif
    const Replicas r = OWN_REPLICAS((i64)GROUP_ID * n);
    const Schedule schedule = SCHEDULE;
    anneal_replicas(r, GROUP_ID * LANES, schedule, scales);
}
