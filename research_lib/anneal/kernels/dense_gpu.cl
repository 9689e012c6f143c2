// Dense problems on a GPU. A work-group owns one replica, and each work-item keeps the fields of
// SHARE variables in its registers, or with a SHARE of 0 leaves them in memory. All proposals that
// remain in the sweep are tested at once; the first that passes is the one that a sequential sweep
// would accept next.
#include "metropolis.h"
#include "blocks.h"
#include "group.h"

#define BLOCK_ARGUMENT(k) , GLOBAL const COUPLING *RESTRICT coupling##k
#define PROBLEM                                                                                    \
    WINDOW, GLOBAL const COUPLING *RESTRICT coupling FOR_LATER_BLOCKS(BLOCK_ARGUMENT),             \
        GLOBAL const FIELD *RESTRICT bias
#define REPLICAS                                                                                   \
    GLOBAL FIELD *RESTRICT fields, GLOBAL i8 *RESTRICT states, GLOBAL i8 *RESTRICT best_states,    \
        GLOBAL i64 *energies, GLOBAL i64 *best_energies

// Neighbouring work-items own neighbouring variables, so that they read a row together.
#if SHARE
#define FOR_OWN_VARIABLES(k, i)                                                                    \
    _Pragma("unroll") for (int k = 0, i = ITEM_ID; k < SHARE; k++, i += GROUP_SIZE) if (i < n)
#define OWN_FIELD field[k]
#define OWN_MASK mask[k]
#define PASSES(cost) ((cost) < limit[k])
#else
#define FOR_OWN_VARIABLES(k, i) _Pragma("unroll 1") for (int i = ITEM_ID; i < n; i += GROUP_SIZE)
#define OWN_FIELD fields[own + i]
#define OWN_MASK states[own + i]
#define PASSES(cost) passes(cost, schedule, sweep, REPLICA, key, first_vector * MAX_LANES + i)
#endif
#define NO_FLIP 0x7FFFFFFF

FUNCTION int passes(FIELD cost, const Schedule schedule, int sweep, int replica, Words key, int position) {
    const float temperature = TEMPERATURE(schedule.steps, sweep, replica);
    const u32 entry = dense_entry(key, position);
    return cost < threshold(temperature, HIGHEST(schedule.table)[entry]) &&
           is_accepted(cost, schedule, sweep, replica, position, entry);
}

KERNEL measure(PROBLEM, REPLICAS WAVE) {
    SHARED i64 parts[GROUP_SIZE];
    const i64 own = (i64)REPLICA * n;
    i64 part = 0;
    for (int i = ITEM_ID; i < n; i += GROUP_SIZE) {
        FIELD field = bias[i];
        for (int j = 0; j < n; j++)
            field += states[own + j] & BLOCK_OF_J[(i64)ROW_IN_BLOCK(j) * n + i];
        fields[own + i] = field;
        if (states[own + i]) part += (i64)bias[i] + field;
    }
    const i64 twice = group_sum(part, parts);
    if (ITEM_ID == 0) energies[REPLICA] = best_energies[REPLICA] = twice / 2;
}

KERNEL anneal(PROBLEM, REPLICAS, SCHEDULE_ARGUMENTS WAVE) {
    const Schedule schedule = SCHEDULE;
    SHARED i64 parts[GROUP_SIZE];
    // A ballot is the least of the work-items' votes: 2 * index + value of their first passing flip.
    // Three take turns, so that one is cleared while another is read, and a flip needs one barrier.
    SHARED int ballots[3];
    const i64 own = (i64)REPLICA * width + first;
    i64 energy = energies[REPLICA], best_energy = best_energies[REPLICA];
#if SHARE
    FIELD field[SHARE], limit[SHARE], mask[SHARE];
    FOR_OWN_VARIABLES(k, i) {
        field[k] = fields[own + i];
        mask[k] = states[own + i];
    }
#endif

    for (int sweep = 0; sweep < sweeps; sweep++) {
        const Words key = sweep_key(schedule, sweep, REPLICA);
#if SHARE
        const float temperature = TEMPERATURE(steps, sweep, REPLICA);
        FOR_OWN_VARIABLES(k, i) {
            const u32 entry = dense_entry(key, first_vector * MAX_LANES + i);
            limit[k] = threshold(temperature, HIGHEST(table)[entry]);
            if (limit[k] != threshold(temperature, LOWEST(table)[entry]))
                limit[k] = exact_threshold(schedule, sweep, REPLICA, first_vector * MAX_LANES + i, entry);
        }
#endif
        if (ITEM_ID == 0) ballots[0] = NO_FLIP;
        BARRIER();

        i64 change = 0;
        for (int flipped = -1, turn = 0;; turn = (turn + 1) % 3) {
            int vote = NO_FLIP;
            FOR_OWN_VARIABLES(k, i)
                if (i > flipped && PASSES(FLIP_COST(OWN_FIELD, (FIELD)OWN_MASK)))
                    vote = min(vote, 2 * i - (int)OWN_MASK);
            if (vote != NO_FLIP) ATOMIC_MIN(&ballots[turn], vote);
            if (ITEM_ID == 0) ballots[(turn + 1) % 3] = NO_FLIP;
            BARRIER();

            const int winner = ballots[turn];
            if (winner == NO_FLIP) break;
            flipped = winner / 2;
            const int j = first_row + flipped;
            const FIELD was = -(winner % 2);
            GLOBAL const COUPLING *row = BLOCK_OF_J + (i64)ROW_IN_BLOCK(j) * width + first;
            FOR_OWN_VARIABLES(k, i) OWN_FIELD += FLIP_COST((FIELD)row[i], was);
            FOR_OWN_VARIABLES(k, i) if (i == flipped) {
                change += FLIP_COST(OWN_FIELD, was);
                OWN_MASK = ~was;
            }
        }

        energy += group_sum(change, parts);
        if (energy < best_energy) {
            best_energy = energy;
            FOR_OWN_VARIABLES(k, i) best_states[own + i] = OWN_MASK;
        }
    }

#if SHARE
    FOR_OWN_VARIABLES(k, i) {
        fields[own + i] = field[k];
        states[own + i] = mask[k];
    }
#endif
    BARRIER();
    if (ITEM_ID == 0) {
        energies[REPLICA] = energy;
        best_energies[REPLICA] = best_energy;
    }
}
