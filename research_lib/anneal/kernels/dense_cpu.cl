// Dense problems on a CPU. A work-item owns one replica and keeps every variable's field, so a
// proposal is one comparison, made LANES at a time, and only an accepted flip reads a row.
#include "metropolis.h"
#include "blocks.h"
#include "rows.h"

// n is a multiple of MAX_LANES: the host pads the problem with variables that never flip.
typedef struct {
    int n, width, first_row, first_vector;
    GLOBAL const Couplings *blocks[BLOCKS];
    GLOBAL Fields *field;
    GLOBAL Masks *state, *best_state;
    GLOBAL i64 *energy, *best_energy;
} Replica;

#define STORED_ROW(r, j) ((r).blocks[BLOCK_OF(j)] + (i64)ROW_IN_BLOCK(j) * ((r).width / LANES))
#define ROW(r, i) STORED_ROW(r, (r).first_row + (i))

OUT_OF_LINE void measure_replica(const Replica r, GLOBAL const FIELD *bias) {
    GLOBAL const i8 *state = (GLOBAL const i8 *)r.state;
    GLOBAL FIELD *field = (GLOBAL FIELD *)r.field;
    Queue ones = {{0}, 0};
    for (int i = 0; i < r.n; i++) field[i] = bias[i];
    for (int i = 0; i < r.n; i++)
        if (state[i]) enqueue(r.field, r.n, &ones, ROW(r, i), 1);
    apply(r.field, r.n, &ones, ones.count, 1);
    i64 twice = 0;
    for (int i = 0; i < r.n; i++) twice += ((i64)bias[i] + field[i]) & state[i];
    *r.energy = *r.best_energy = twice / 2;
}

// The highest thresholds of the LANES proposals from position `first` on.
FUNCTION Fields limits(FIELD *thresholds, int is_scaled, const Schedule schedule, float temperature,
                       Words key, u32 first) {
    GLOBAL const float *highest = HIGHEST(schedule.table);
    const u32 slot = EXACT ? 0 : dense_entry(key, first);
    if (EXACT) {
        for (int lane = 0; lane < LANES; lane++)
            thresholds[lane] = threshold(temperature, highest[dense_entry(key, first + lane)]);
    } else if (!is_scaled) {
        scale(thresholds, highest, temperature, slot, LANES);
    }
    return ((const UnalignedFields *)(thresholds + slot))->values;
}

OUT_OF_LINE void anneal_replica(const Replica r, int replica, const Schedule schedule) {
    i64 energy = *r.energy;
    FIELD thresholds[TABLE_LENGTH];
    float scaled_for = -1; // the temperature that all thresholds are scaled for, or -1
    Queue ups = {{0}, 0}, downs = {{0}, 0};

    for (int sweep = 0; sweep < schedule.sweeps; sweep++) {
        const float temperature = TEMPERATURE(schedule.steps, sweep, replica);
        if (!EXACT && temperature != scaled_for) {
            scaled_for = lasts(schedule, sweep, replica, r.n) ? temperature : -1;
            if (scaled_for >= 0)
                scale(thresholds, HIGHEST(schedule.table), temperature, 0, TABLE_LENGTH);
        }
        const int is_scaled = scaled_for >= 0;
        const Words key = sweep_key(schedule, sweep, replica);

        for (int v = 0; v < r.n / LANES; v++) {
            const u32 first = r.first_vector * MAX_LANES + v * LANES;
            const Fields limit = limits(thresholds, is_scaled, schedule, temperature, key, first);
            const Fields mask = CONVERT(r.state[v], Fields);
            Fields field = r.field[v];
            field += queued_sum(&ups, ups.count, v) - queued_sum(&downs, downs.count, v);

            // A flip changes the fields of the later lanes, so those are compared again.
            u32 accepted, later = ~0u;
            while ((accepted = later & lane_bits(BELOW(FLIP_COST(field, mask), limit)))) {
                const int lane = LOWEST_BIT(accepted), i = v * LANES + lane;
                GLOBAL i8 *x = (GLOBAL i8 *)r.state + i;
                const FIELD cost = FLIP_COST(LANE(field, lane), *x);
                later = ~1u << lane;
                const u32 entry = dense_entry(key, first + lane);
                if (!is_accepted(cost, schedule, sweep, replica, first + lane, entry)) continue;
                if (*x) enqueue(r.field, r.n, &downs, ROW(r, i), -1);
                else enqueue(r.field, r.n, &ups, ROW(r, i), 1);
                const Fields own_row = CONVERT(ROW(r, i)[v], Fields);
                energy += cost;
                field += FLIP_COST(own_row, (FIELD)*x);
                *x = ~*x;
            }
        }

        if (energy < *r.best_energy) {
            *r.best_energy = energy;
            for (int v = 0; v < r.n / LANES; v++) r.best_state[v] = r.state[v];
        }
    }
    apply(r.field, r.n, &ups, ups.count, 1);
    apply(r.field, r.n, &downs, downs.count, -1);
    *r.energy = energy;
}

#define BLOCK_ARGUMENT(k) , GLOBAL const Couplings *coupling##k
#define BLOCK_WINDOW(k) , coupling##k + first / LANES
#define ARGUMENTS                                                                                  \
    WINDOW, GLOBAL const Couplings *coupling FOR_LATER_BLOCKS(BLOCK_ARGUMENT),                     \
        GLOBAL const FIELD *bias, GLOBAL Fields *fields, GLOBAL Masks *states,                     \
        GLOBAL Masks *best_states, GLOBAL i64 *energies, GLOBAL i64 *best_energies
#define OWN_REPLICA(own)                                                                           \
    {n, width, first_row, first_vector, {coupling + first / LANES FOR_LATER_BLOCKS(BLOCK_WINDOW)}, \
     fields + own, states + own, best_states + own, energies + GROUP_ID, best_energies + GROUP_ID}

KERNEL measure(ARGUMENTS) {
    const Replica r = OWN_REPLICA(((i64)GROUP_ID * width + first) / LANES);
    measure_replica(r, bias);
}

KERNEL anneal(ARGUMENTS, SCHEDULE_ARGUMENTS) {
    const Replica r = OWN_REPLICA(((i64)GROUP_ID * width + first) / LANES);
    const Schedule schedule = SCHEDULE;
    anneal_replica(r, GROUP_ID, schedule);
}
