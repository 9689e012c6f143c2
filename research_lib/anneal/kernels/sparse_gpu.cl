// Sparse problems on a GPU. A work-group owns one replica. Variables are ordered by colour, and no
// two of one colour are neighbours, so flipping a colour at once equals flipping it in turn.
#include "metropolis.h"
#include "cull.h"
#include "group.h"

#define PROBLEM                                                                                    \
    int n, GLOBAL const u32 *row_start, GLOBAL const u32 *neighbour,                               \
        GLOBAL const COUPLING *coupling, GLOBAL const FIELD *bias
#define REPLICAS                                                                                   \
    int colours, GLOBAL const int *colour_start, GLOBAL i8 *states,                                \
        GLOBAL i8 *best_states, GLOBAL i64 *energies, GLOBAL i64 *best_energies

FUNCTION FIELD gather_field(int i, GLOBAL const i8 *state, PROBLEM) {
    FIELD field = bias[i];
    const u32 end = row_start[i + 1];
#pragma unroll 4
    for (u32 edge = row_start[i]; edge < end; edge++)
        field += state[neighbour[edge]] & coupling[edge];
    return field;
}

KERNEL measure(PROBLEM, REPLICAS) {
    SHARED i64 parts[GROUP_SIZE];
    GLOBAL const i8 *state = states + (i64)GROUP_ID * n;
    i64 part = 0;
    for (int i = ITEM_ID; i < n; i += GROUP_SIZE) {
        const FIELD field = gather_field(i, state, n, row_start, neighbour, coupling, bias);
        part += ((i64)bias[i] + field) & state[i];
    }
    const i64 twice = group_sum(part, parts);
    if (ITEM_ID == 0) energies[GROUP_ID] = best_energies[GROUP_ID] = twice / 2;
}

KERNEL anneal(PROBLEM, REPLICAS, SCHEDULE_ARGUMENTS) {
    const Schedule schedule = SCHEDULE;
    SHARED i64 parts[GROUP_SIZE];
    GLOBAL i8 *state = states + (i64)GROUP_ID * n, *best_state = best_states + (i64)GROUP_ID * n;
    i64 energy = energies[GROUP_ID], best_energy = best_energies[GROUP_ID];

    for (int sweep = 0; sweep < sweeps; sweep++) {
        const Words key = sweep_key(schedule, sweep, GROUP_ID / MAX_LANES);
        const float temperature = TEMPERATURE(steps, sweep, GROUP_ID);
        i64 change = 0;
        for (int colour = 0; colour < colours; colour++) {
            const int end = colour_start[colour + 1];
            for (int i = colour_start[colour] + ITEM_ID; i < end; i += GROUP_SIZE) {
                const u32 entry = table_slot(key, i) + GROUP_ID % MAX_LANES;
                const FIELD field = gather_field(i, state, n, row_start, neighbour, coupling, bias);
                const FIELD cost = FLIP_COST(field, state[i]);
                if (cost < threshold(temperature, HIGHEST(table)[entry]) &&
                    is_accepted(cost, schedule, sweep, GROUP_ID, i, entry)) {
                    state[i] = ~state[i];
                    change += cost;
                }
            }
            BARRIER();
        }

        energy += group_sum(change, parts);
        if (energy < best_energy) {
            best_energy = energy;
            for (int i = ITEM_ID; i < n; i += GROUP_SIZE) best_state[i] = state[i];
        }
        BARRIER();
    }
    BARRIER();
    if (ITEM_ID == 0) {
        energies[GROUP_ID] = energy;
        best_energies[GROUP_ID] = best_energy;
    }
}

// A work-group for each 32 replicas. Groups cannot wait for each other, so this is a launch of its own.
KERNEL cull(int n, int replicas, GLOBAL i8 *states, GLOBAL i64 *energies) {
    SHARED int ranking[MAX_LANES];
    const int first = GROUP_ID * MAX_LANES, size = min(MAX_LANES, replicas - first);
    if (ITEM_ID == 0) {
        i64 own_energies[MAX_LANES];
        int own_ranking[MAX_LANES];
        for (int k = 0; k < size; k++) own_energies[k] = energies[first + k];
        rank_replicas(own_energies, size, own_ranking);
        for (int k = 0; k < size; k++) ranking[k] = first + own_ranking[k];
    }
    BARRIER();
    for (int k = 0; k < CULLED(size); k++) {
        const i64 winner = ranking[k], loser = ranking[size - 1 - k];
        if (ITEM_ID == 0) energies[loser] = energies[winner];
        for (int i = ITEM_ID; i < n; i += GROUP_SIZE) states[loser * n + i] = states[winner * n + i];
    }
}
