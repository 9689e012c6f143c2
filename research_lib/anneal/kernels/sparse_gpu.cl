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

KERNEL measure(PROBLEM, REPLICAS WAVE) {
    SHARED i64 parts[GROUP_SIZE];
    GLOBAL const i8 *state = states + (i64)REPLICA * n;
    i64 part = 0;
    for (int i = ITEM_ID; i < n; i += GROUP_SIZE) {
        const FIELD field = gather_field(i, state, n, row_start, neighbour, coupling, bias);
        part += ((i64)bias[i] + field) & state[i];
    }
    const i64 twice = group_sum(part, parts);
    if (ITEM_ID == 0) energies[REPLICA] = best_energies[REPLICA] = twice / 2;
}

KERNEL anneal(PROBLEM, REPLICAS, SCHEDULE_ARGUMENTS WAVE) {
    const Schedule schedule = SCHEDULE;
    SHARED i64 parts[GROUP_SIZE];
    GLOBAL i8 *state = states + (i64)REPLICA * n, *best_state = best_states + (i64)REPLICA * n;
    i64 energy = energies[REPLICA], best_energy = best_energies[REPLICA];

    for (int sweep = 0; sweep < sweeps; sweep++) {
        const Words key = sweep_key(schedule, sweep, REPLICA / MAX_LANES);
        const float temperature = TEMPERATURE(steps, sweep, REPLICA);
        i64 change = 0;
        for (int colour = 0; colour < colours; colour++) {
            const int end = colour_start[colour + 1];
            for (int i = colour_start[colour] + ITEM_ID; i < end; i += GROUP_SIZE) {
                const u32 entry = table_slot(key, i) + REPLICA % MAX_LANES;
                const FIELD field = gather_field(i, state, n, row_start, neighbour, coupling, bias);
                const FIELD cost = FLIP_COST(field, state[i]);
                if (cost < threshold(temperature, HIGHEST(table)[entry]) &&
                    is_accepted(cost, schedule, sweep, REPLICA, i, entry)) {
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
        energies[REPLICA] = energy;
        best_energies[REPLICA] = best_energy;
    }
}

// A work-group for each 32 replicas. Groups cannot wait for each other, so this is a launch of its own.
KERNEL cull(int n, int replicas, GLOBAL i8 *states, GLOBAL i64 *energies) {
    SHARED int ranking[MAX_LANES];
    const int first = GROUP_ID * MAX_LANES, size = min(MAX_LANES, replicas - first);
    for (int k = ITEM_ID; k < size; k += GROUP_SIZE) {
        int rank = 0;
        for (int other = 0; other < size; other++)
            rank += IS_AHEAD(energies + first, other, k);
        ranking[rank] = first + k;
    }
    BARRIER();
    for (int k = 0; k < CULLED(size); k++) {
        const i64 winner = ranking[k], loser = ranking[size - 1 - k];
        if (ITEM_ID == 0) energies[loser] = energies[winner];
        for (int i = ITEM_ID; i < n; i += GROUP_SIZE) states[loser * n + i] = states[winner * n + i];
    }
}

// These two change between the host's bits and the masks here, which are in `order`. The host's
// variable i of replica r is at i * variable_stride + r * replica_stride.
KERNEL to_masks(int n, GLOBAL const int *order, GLOBAL const i8 *bits, i64 variable_stride,
                i64 replica_stride, GLOBAL i8 *states, GLOBAL i8 *best_states WAVE) {
    const i64 own = (i64)REPLICA * n;
    for (int i = ITEM_ID; i < n; i += GROUP_SIZE)
        states[own + i] = best_states[own + i] = -bits[order[i] * variable_stride + REPLICA * replica_stride];
}

KERNEL to_bits(int n, GLOBAL const int *order, GLOBAL const i8 *states, GLOBAL i8 *bits WAVE) {
    const i64 own = (i64)REPLICA * n;
    for (int i = ITEM_ID; i < n; i += GROUP_SIZE) bits[own + order[i]] = -states[own + i];
}
