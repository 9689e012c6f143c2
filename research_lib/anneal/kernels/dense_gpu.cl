// Dense problems on a GPU. A work-group owns one replica, and each work-item keeps the fields of
// SHARE variables in its registers. All proposals that remain in the sweep are tested at once; the
// first that passes is the one that a sequential sweep would accept next.
#include "metropolis.h"
#include "blocks.h"
#include "group.h"

#define BLOCK_ARGUMENT(k) , GLOBAL const COUPLING *RESTRICT coupling##k
#define IF_IN_BLOCK(k) BLOCK_OF(j) == k ? coupling##k :
// The block that holds row j. An array of the blocks would not stay in registers.
#define BLOCK_OF_J (FOR_LATER_BLOCKS(IF_IN_BLOCK) coupling)
#define PROBLEM                                                                                    \
    WINDOW, GLOBAL const COUPLING *RESTRICT coupling FOR_LATER_BLOCKS(BLOCK_ARGUMENT),             \
        GLOBAL const FIELD *RESTRICT bias
#define REPLICAS                                                                                   \
    GLOBAL FIELD *RESTRICT fields, GLOBAL i8 *RESTRICT states, GLOBAL i8 *RESTRICT best_states,    \
        GLOBAL i64 *energies, GLOBAL i64 *best_energies

// Neighbouring work-items own neighbouring variables, so that they read a row together.
#define FOR_OWN_VARIABLES(k, i)                                                                    \
    _Pragma("unroll") for (int k = 0, i = ITEM_ID; k < SHARE; k++, i += GROUP_SIZE) if (i < n)
#define NO_FLIP 0x7FFFFFFF

KERNEL measure(PROBLEM, REPLICAS) {
    SHARED i64 parts[GROUP_SIZE];
    const i64 own = (i64)GROUP_ID * n;
    i64 part = 0;
    for (int i = ITEM_ID; i < n; i += GROUP_SIZE) {
        FIELD field = bias[i];
        for (int j = 0; j < n; j++)
            field += states[own + j] & BLOCK_OF_J[(i64)ROW_IN_BLOCK(j) * n + i];
        fields[own + i] = field;
        if (states[own + i]) part += (i64)bias[i] + field;
    }
    const i64 twice = group_sum(part, parts);
    if (ITEM_ID == 0) energies[GROUP_ID] = best_energies[GROUP_ID] = twice / 2;
}

KERNEL anneal(PROBLEM, REPLICAS, SCHEDULE_ARGUMENTS) {
    const Schedule schedule = SCHEDULE;
    SHARED i64 parts[GROUP_SIZE];
    // A ballot is the least of the work-items' votes: 2 * index + value of their first passing flip.
    // Three take turns, so that one is cleared while another is read, and a flip needs one barrier.
    SHARED int ballots[3];
    const i64 own = (i64)GROUP_ID * width + first;
    i64 energy = energies[GROUP_ID], best_energy = best_energies[GROUP_ID];
    FIELD field[SHARE], limit[SHARE], mask[SHARE];
    FOR_OWN_VARIABLES(k, i) {
        field[k] = fields[own + i];
        mask[k] = states[own + i];
    }

    for (int sweep = 0; sweep < sweeps; sweep++) {
        const Words key = sweep_key(schedule, sweep, GROUP_ID);
        const float temperature = TEMPERATURE(steps, sweep, GROUP_ID);
        FOR_OWN_VARIABLES(k, i) {
            const u32 entry = dense_entry(key, first_vector * MAX_LANES + i);
            limit[k] = threshold(temperature, HIGHEST(table)[entry]);
            if (limit[k] != threshold(temperature, LOWEST(table)[entry]))
                limit[k] = exact_threshold(schedule, sweep, GROUP_ID, first_vector * MAX_LANES + i, entry);
        }
        if (ITEM_ID == 0) ballots[0] = NO_FLIP;
        BARRIER();

        i64 change = 0;
        for (int flipped = -1, turn = 0;; turn = (turn + 1) % 3) {
            int vote = NO_FLIP;
            FOR_OWN_VARIABLES(k, i)
                if (i > flipped && FLIP_COST(field[k], mask[k]) < limit[k])
                    vote = min(vote, 2 * i - (int)mask[k]);
            if (vote != NO_FLIP) ATOMIC_MIN(&ballots[turn], vote);
            if (ITEM_ID == 0) ballots[(turn + 1) % 3] = NO_FLIP;
            BARRIER();

            const int winner = ballots[turn];
            if (winner == NO_FLIP) break;
            const int j = flipped = winner / 2;
            const FIELD was = -(winner % 2);
            GLOBAL const COUPLING *row = BLOCK_OF_J + (i64)ROW_IN_BLOCK(j) * width + first;
            FOR_OWN_VARIABLES(k, i) field[k] += FLIP_COST((FIELD)row[i], was);
            FOR_OWN_VARIABLES(k, i) if (i == flipped) {
                change += FLIP_COST(field[k], was);
                mask[k] = ~was;
            }
        }

        energy += group_sum(change, parts);
        if (energy < best_energy) {
            best_energy = energy;
            FOR_OWN_VARIABLES(k, i) best_states[own + i] = mask[k];
        }
    }

    FOR_OWN_VARIABLES(k, i) {
        fields[own + i] = field[k];
        states[own + i] = mask[k];
    }
    BARRIER();
    if (ITEM_ID == 0) {
        energies[GROUP_ID] = energy;
        best_energies[GROUP_ID] = best_energy;
    }
}
