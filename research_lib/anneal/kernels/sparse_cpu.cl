// Sparse problems on a CPU. A work-item owns LANES replicas, one in each lane of a vector, so that
// one pass over a variable's neighbours serves them all, with no branch on the outcome.
#include "metropolis.h"
#include "cull.h"
#include "lanes.h"

// Flip costs are added up in PARTIAL, which holds PARTIAL_TERMS of them, then moved to 64 bits.
typedef VECTOR(PARTIAL) Partials;
typedef VECTOR(float) Floats;
typedef struct __attribute__((packed)) {
    Floats values;
} UnalignedFloats;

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
FUNCTION Fields edge_term(const Replicas r, u64 edge) {
    GLOBAL const i8 *bytes = (GLOBAL const i8 *)r.state;
#if LOOK_AHEAD
    // For states too large for the cache. The host pads the list of neighbours.
    __builtin_prefetch(bytes + r.neighbour[edge + LOOK_AHEAD]);
#endif
    const Fields mask = CONVERT(*(GLOBAL const Masks *)(bytes + r.neighbour[edge]), Fields);
    return UNIFORM ? mask : mask & (FIELD)r.coupling[edge];
}

FUNCTION Fields gather_field(const Replicas r, int i) {
    Fields sum = 0;
    u64 edge = r.row_start[i];
    const u64 end = r.row_start[i + 1];
#pragma unroll 1
    for (; edge + 4 <= end; edge += 4)
        sum += (edge_term(r, edge) + edge_term(r, edge + 1)) +
               (edge_term(r, edge + 2) + edge_term(r, edge + 3));
#pragma unroll 1
    for (; edge < end; edge++) sum += edge_term(r, edge);
    return r.bias[i] + (UNIFORM ? sum * (FIELD)(-(UNIFORM)) : sum);
}

FUNCTION void keep_best(const Replicas r, Energies energy) {
    const Energies improved = BELOW(energy, *r.best_energy);
    const Masks copy = CONVERT(improved, Masks);
    if (!lane_bits(CONVERT(copy, Fields))) return;
    *r.best_energy = (energy & improved) | (*r.best_energy & ~improved);
    for (int i = 0; i < r.n; i++) r.best_state[i] = (r.state[i] & copy) | (r.best_state[i] & ~copy);
}

// The lanes are one tribe.
FUNCTION Energies cull(const Replicas r, Energies energy) {
    i64 energies[LANES];
    int ranking[LANES];
    for (int lane = 0; lane < LANES; lane++) energies[lane] = LANE(energy, lane);
    rank_tribe(energies, LANES, ranking);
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

// Decides the `doubtful` lanes, whose costs lie within their intervals of the table.
OUT_OF_LINE void settle(FIELD *accepted, const FIELD *costs, u32 doubtful, const Schedule schedule,
                        int sweep, int first_replica, int position, u32 slot) {
    for (; doubtful; doubtful &= doubtful - 1) {
        const int lane = LOWEST_BIT(doubtful), replica = first_replica + lane;
        const FIELD limit = exact_threshold(schedule, sweep, replica, position, slot + lane);
        accepted[lane] = -(costs[lane] < limit);
    }
}

// Unless EXACT is set, a cost that lies within its interval is refused, which saves a comparison.
OUT_OF_LINE void anneal_replicas(const Replicas r, int first_replica, const Schedule schedule) {
    Energies energy = *r.energy;
#if TEMPERED
    // Lanes at different temperatures cannot share one scaled table.
    Floats temperatures;
    for (int lane = 0; lane < LANES; lane++)
        LANE(temperatures, lane) = schedule.steps[first_replica + lane].temperature;
    GLOBAL const float *lowest = LOWEST(schedule.table), *highest = HIGHEST(schedule.table);
#define IS_BELOW(cost, column)                                                                     \
    CONVERT(BELOW(CONVERT(cost, Floats),                                                           \
                  temperatures * ((GLOBAL const UnalignedFloats *)(column))->values),              \
            Fields)
#else
    FIELD lowest[TABLE_LENGTH], highest[TABLE_LENGTH];
    float scaled_for = -1; // the temperature of all the thresholds, if they have one
#define IS_BELOW(cost, column) BELOW(cost, ((const UnalignedFields *)(column))->values)
#define SCALE(first, count)                                                                        \
    {                                                                                              \
        scale(lowest, LOWEST(schedule.table), temperature, first, count);                          \
        if (EXACT) scale(highest, HIGHEST(schedule.table), temperature, first, count);             \
    }
#endif

    for (int sweep = 0; sweep < schedule.sweeps; sweep++) {
#if !TEMPERED
        if (schedule.steps[sweep].culls) energy = cull(r, energy);
        const float temperature = schedule.steps[sweep].temperature;
        if (temperature != scaled_for) {
            const int is_worth_it = !EXACT || lasts(schedule, sweep, 0, (i64)r.n * LANES);
            scaled_for = is_worth_it ? temperature : -1;
            if (is_worth_it) SCALE(0, TABLE_LENGTH)
        }
        const int is_scaled = !EXACT || scaled_for >= 0;
#endif
        const Words key = sweep_key(schedule, sweep, first_replica / RUN);

        for (int first = 0; first < r.n; first += PARTIAL_TERMS) {
            Partials change = 0;
            for (int position = first; position < min(r.n, first + PARTIAL_TERMS); position++) {
                int i = position;
                if (RANDOM_ORDER) // with one lane, so that each replica has an order of its own
                    i = (u64)proposal_words(schedule, sweep, first_replica, position).z * r.n >> 32;
                const Fields field = gather_field(r, i), mask = CONVERT(r.state[i], Fields);
                const Fields cost = FLIP_COST(field, mask);
                const u32 slot = table_slot(key, position) + first_replica % RUN;
#if !TEMPERED
                if (!is_scaled) SCALE(slot, LANES)
#endif
                Fields accepted = IS_BELOW(cost, lowest + slot);
                const u32 doubtful = EXACT ? lane_bits(IS_BELOW(cost, highest + slot) ^ accepted) : 0;
                if (doubtful) {
                    Fields copies[2] = {accepted, cost}; // so that these two stay in registers
                    settle((FIELD *)copies, (FIELD *)(copies + 1), doubtful, schedule, sweep,
                           first_replica, position, slot);
                    accepted = copies[0];
                }
                r.state[i] ^= CONVERT(accepted, Masks);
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

KERNEL anneal(ARGUMENTS, SCHEDULE_ARGUMENTS) {
    const Replicas r = OWN_REPLICAS((i64)GROUP_ID * n);
    const Schedule schedule = SCHEDULE;
    anneal_replicas(r, GROUP_ID * LANES, schedule);
}
