// A first try at a target, in one launch on a CPU. Each group encodes the problem for itself, and
// makes ever longer anneals of LANES replicas, until one group meets the target.
#include "sparse_cpu.cl"
#include "small.h"

#define FIRST_SWEEPS 16
#define STRETCH 8     // sweeps between two looks at the target
#define LONGEST_ROW 256 // longer ones count as equal when rows are sorted

// As the host does for sparse_cpu.cl: whole numbers on bits, with the rows sorted by their length.
// Return the unit, which is the one `wanted` unless a field would then overflow 16 bits.
OUT_OF_LINE double encode(const Replica *from, double wanted, GLOBAL int *rank, GLOBAL u32 *row_start,
                          GLOBAL u32 *neighbour, GLOBAL COUPLING *coupling, GLOBAL FIELD *bias) {
    const int n = from->n;
    const double step = 1 - from->low;
    GLOBAL const int *start = from->row_start;
    int place[LONGEST_ROW + 2] = {0};
    double unit = wanted;
    for (int i = 0; i < n; i++) {
        double size = fabs(from->linear[i]);
        for (int k = start[i]; k < start[i + 1]; k++) size += fabs(from->coupling[k]);
        if (sizeof(FIELD) > 1) unit = max(unit, step * step * size / (32000 - n));
        place[min(start[i + 1] - start[i], LONGEST_ROW) + 1]++;
    }
    for (int length = 0; length < LONGEST_ROW; length++) place[length + 1] += place[length];
    row_start[0] = 0;
    for (int i = 0; i < n; i++) {
        rank[i] = place[min(start[i + 1] - start[i], LONGEST_ROW)]++;
        row_start[rank[i] + 1] = start[i + 1] - start[i];
    }
    for (int i = 0; i < n; i++) row_start[i + 1] += row_start[i];
    for (int i = 0; i < n; i++) {
        int sum = 0;
        for (int k = start[i], edge = row_start[rank[i]]; k < start[i + 1]; k++, edge++) {
            neighbour[edge] = rank[from->neighbour[k]] * LANES;
            sum += coupling[edge] = convert_int_rte(step * step / unit * from->coupling[k]);
        }
        bias[rank[i]] = convert_int_rte(step / unit * from->linear[i] + from->low * sum / step);
    }
    return unit;
}

OUT_OF_LINE void try_group(GLOBAL double *output, GLOBAL const Settings *input, u64 seed,
                           GLOBAL const float *table, int group) {
    GLOBAL double *levels = room_of(output, *input, group);
    Replica exact;
    prepare(&exact, input, levels);
    const int n = exact.n, ends = 2 * input->pairs, count = input->levels;
    GLOBAL Energies *energies = (GLOBAL Energies *)((size_t)(levels + count + 4 * n + 3 * ends / 2) + 63 & -64);
    GLOBAL Masks *states = (GLOBAL Masks *)(energies + 2);
    GLOBAL Step *steps = (GLOBAL Step *)(states + 2 * n);
    GLOBAL int *rank = (GLOBAL int *)(steps + STRETCH);
    GLOBAL u32 *row_start = (GLOBAL u32 *)rank + n, *neighbour = row_start + n + 1;
    GLOBAL FIELD *bias = (GLOBAL FIELD *)(neighbour + ends);
    GLOBAL COUPLING *coupling = (GLOBAL COUPLING *)(bias + n);
    const double unit = encode(&exact, input->unit, rank, row_start, neighbour, coupling, bias);
    const Replicas r = {n, row_start, neighbour, coupling, bias, states, states + n, energies, energies + 1};
    for (int i = 0; i < n; i++) states[i] = states[n + i] = 0, exact.s[i] = exact.low;
    energies[0] = energies[1] = 0;
    sum_afresh(&exact);
    // Rounded energies below this one are worth summing exactly.
    double close = (input->target - exact.energy) / unit + sqrt(1.0 + ends);

    GLOBAL double *best = output + 2 * group * (n + 1);
    volatile GLOBAL double *is_met = room_of(output, *input, input->replicas);
    Schedule schedule = {table, steps, seed, 0, STRETCH};
    for (int length = FIRST_SWEEPS; schedule.first_sweep + length <= input->sweeps; length *= 2) {
        for (int done = 0; done < length && *is_met == 0; done += STRETCH) {
            for (int k = 0; k < STRETCH; k++) {
                steps[k].temperature = levels[min((done + k) * count / (length - 2), count - 1)] / unit;
                steps[k].culls = (done + k) % (1 + length / 64) == 0;
            }
            // All start alike, so the first sweep is hot enough to set them apart.
            if (!schedule.first_sweep) steps[0].temperature *= 1000;
            anneal_replicas(r, group * LANES, schedule, 0);
            schedule.first_sweep += STRETCH;

            GLOBAL const i64 *lowest = (GLOBAL const i64 *)r.best_energy;
            int lane = 0;
            for (int other = 1; other < LANES; other++) lane = lowest[other] < lowest[lane] ? other : lane;
            if (lowest[lane] >= close) continue;
            close = lowest[lane];
            for (int i = 0; i < n; i++) exact.s[i] = r.best_state[rank[i]][lane] ? 1 : exact.low;
            sum_afresh(&exact);
            if (exact.energy <= input->target) *is_met = schedule.first_sweep;
        }
        if (*is_met != 0) break;
    }
    for (int i = 0; i < n; i++) best[i] = best[n + 1 + i] = exact.s[i];
    best[n] = best[2 * n + 1] = exact.energy;
}

// The output ends with a number that is 0 until the target is met, and then the sweeps that it took.
KERNEL search(GLOBAL double *output, GLOBAL const Settings *input, u64 seed, GLOBAL const float *table) {
    try_group(output, input, seed, table, GROUP_ID);
}
