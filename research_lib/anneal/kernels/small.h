// For searches that are one launch on a CPU, and start from the user's own numbers in float64: it
// lists each variable's neighbours, and derives the temperatures. Include it after philox.h.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#include "xoshiro.h"

#define LN_2 0.6931471805599453
#define SAMPLES 64 // of what flips cost

// Each buffer of a launch costs time, so all input comes in one, as float64. These settings are
// followed by `given` temperatures, the linear terms, and the pairs' values, rows and columns.
typedef struct {
    double n, pairs, low, replicas, sweeps, skips, levels, given, power, target, unit, room;
} Settings;

// The energy is linear @ s + s @ couplings @ s / 2, where s is `low` or 1.
typedef struct {
    int n;
    double low, energy;
    GLOBAL const double *linear;
    GLOBAL double *s, *field, *coupling;
    GLOBAL int *row_start, *neighbour;
    Random random;
} Replica;

OUT_OF_LINE void list_neighbours(const Replica *r, int pairs, GLOBAL const double *values) {
    GLOBAL const double *ends = values + pairs;
    for (int i = 0; i <= r->n; i++) r->row_start[i] = 0;
    for (int k = 0; k < 2 * pairs; k++) r->row_start[(int)ends[k]]++;
    for (int i = 0; i < r->n; i++) r->row_start[i + 1] += r->row_start[i];
    for (int k = 0; k < pairs; k++) {
        const int i = ends[k], j = ends[pairs + k], a = --r->row_start[i], b = --r->row_start[j];
        r->neighbour[a] = j, r->neighbour[b] = i;
        r->coupling[a] = r->coupling[b] = values[k];
    }
}

FUNCTION double step_of(const Replica *r, int i) { return 1 + r->low - 2 * r->s[i]; }

FUNCTION double cost_of(const Replica *r, int i) { return step_of(r, i) * r->field[i]; }

// Sums the fields and the energy afresh.
OUT_OF_LINE void sum_afresh(Replica *r) {
    double twice = 0;
    for (int i = 0; i < r->n; i++) {
        double field = r->linear[i];
        for (int k = r->row_start[i]; k < r->row_start[i + 1]; k++)
            field += r->coupling[k] * r->s[r->neighbour[k]];
        r->field[i] = field;
        twice += r->s[i] * (r->linear[i] + field);
    }
    r->energy = twice / 2;
}

OUT_OF_LINE void start(Replica *r, int replica, u64 seed) {
    const Words a = philox(replica, 0, 0, 0, seed), b = philox(replica, 1, 0, 0, seed);
    const Random random = {upsample(a.x, a.y), upsample(a.z, a.w), upsample(b.x, b.y),
                           upsample(b.z, b.w) | 1};
    r->random = random;
    for (int i = 0; i < r->n; i++) r->s[i] = r->low + (1 - r->low) * below(&r->random, 2);
    sum_afresh(r);
}

// A flip is accepted if it costs less than -T ln u. The leading zeros of u nearly always decide.
OUT_OF_LINE void sweep(Replica *replica, double temperature, int skips) {
    Replica r = *replica; // a copy, which can stay in registers
    const double unit = temperature * LN_2;
    for (int i = 0; i < r.n; i++) {
        const double step = step_of(&r, i), cost = step * r.field[i];
        const u64 bits = next_random(&r.random);
        const double least = unit * (int)clz(bits);
        if (cost >= least + unit || (skips && unit > 0 && (bits & 0x7C0) == 0)) continue;
        if (cost >= least && cost >= -temperature * log((float)(bits >> 1 | 1) * 0x1p-63f)) continue;
        r.s[i] += step;
        r.energy += cost;
#pragma unroll 4
        for (int k = r.row_start[i], end = r.row_start[i + 1]; k < end; k++)
            r.field[r.neighbour[k]] += step * r.coupling[k];
    }
    *replica = r;
}

// What some flips cost at local minima, in order. The rest of the list is infinite.
typedef struct {
    double costs[SAMPLES + 8];
    int count;
} Sample;

FUNCTION void add_cost(Sample *sample, double cost, double dearest) {
    if (cost <= 1e-12 * dearest) return; // a tie, but for rounding
    int place = sample->count++;
    for (; place && sample->costs[place - 1] > cost; place--) sample->costs[place] = sample->costs[place - 1];
    sample->costs[place] = cost;
}

// The temperature at which this share of the flips would be accepted. One stray does not count.
OUT_OF_LINE double accepting(Sample *sample, float share) {
    if (!sample->count) add_cost(sample, 1, 0);
    for (int k = sample->count; k < SAMPLES + 8; k++) sample->costs[k] = INFINITY;
    const int strays = sample->count / 50, count = sample->count - strays;
    const double *costs = sample->costs + strays;
    double low = costs[0] / 20, high = costs[count - 1];
    for (int halving = 0; halving < 10; halving++) {
        const double middle = sqrt(low * high);
        float8 accepted = 0;
        for (int k = 0; k < SAMPLES / 8; k++)
            accepted += exp(convert_float8(vload8(k, costs) * (-1 / middle)));
        if (dot(accepted.lo + accepted.hi, (float4)1) > share * count) high = middle;
        else low = middle;
    }
    return sqrt(low * high);
}

FUNCTION double hot_end(Sample *sample) {
    const double hot = accepting(sample, HOT_ACCEPTANCE);
    return max(hot, sample->costs[sample->count * 19 / 20] / 6);
}

// As encoding/schedule.py does, which gives the reasons. The levels are evenly spaced in their
// `power`. If that is 0, one is chosen for their range, and the last level is 0.
OUT_OF_LINE void derive_levels(Replica *r, GLOBAL double *ones, GLOBAL double *levels, int count,
                               double power) {
    const int n = r->n;
    int has_fields = r->low == 0;
    for (int i = 0; i < n; i++) ones[i] = 0, has_fields |= r->linear[i] != 0;
    const int descents = has_fields || n < SAMPLES ? 4 : 1, taken = min(n, SAMPLES / descents);
    Sample all = {{0}, 0}, unsettled = {{0}, 0};
    double dearest = 0;
    for (int k = 0; k < descents; k++) {
        start(r, k, 0);
        for (int step = 0; step < 4; step++) sweep(r, 0, 0);
        for (int i = 0; i < n; i++) ones[i] += r->s[i] > 0, dearest = max(dearest, cost_of(r, i));
        for (int j = 0; j < taken; j++)
            add_cost(&all, cost_of(r, (j * descents + k) * n / (taken * descents)), dearest);
    }
    int differing = 0;
    for (int i = 0; i < n; i++)
        if (ones[i] > 0 && ones[i] < descents && ++differing <= SAMPLES)
            add_cost(&unsettled, cost_of(r, i), dearest);
    double cold = accepting(&all, COLD_ACCEPTANCE), hot = hot_end(&all);
    if (differing >= 16 && differing < 0.6 * n) {
        // The cheap flips are then too rare for so small a sample of all.
        cold = min(cold, accepting(&unsettled, COLD_ACCEPTANCE));
        hot = min(hot, max(max(2 * hot_end(&unsettled) / 3, hot / 4), 4 * cold));
    }
    if (dearest > 100 * hot) hot = dearest / 3;
    if (power == 0) power = 1 / max(2.0, log(hot / cold)), levels[--count] = 0;
    const double rise = (pow(hot / cold, power) - 1) / max(count - 1, 1);
    for (int k = 0; k < count; k++) levels[k] = cold * exp(log(1 + rise * (count - 1 - k)) / power);
}

// The output has two rows for each replica, each a state and its energy. Then comes each group's
// room, which starts with its levels.
FUNCTION GLOBAL double *room_of(GLOBAL double *output, const Settings settings, int group) {
    return output + (i64)(settings.replicas * 2 * (settings.n + 1) + group * settings.room);
}

// It takes `levels + 4 * n + 3 * pairs` of the room.
OUT_OF_LINE void prepare(Replica *r, GLOBAL const Settings *input, GLOBAL double *levels) {
    const int n = input->n, pairs = input->pairs, count = input->levels, given = input->given;
    GLOBAL const double *terms = (GLOBAL const double *)(input + 1) + given;
    GLOBAL double *room = levels + count;
    GLOBAL int *lists = (GLOBAL int *)(room + 2 * (n + pairs));
    const Replica empty = {n, input->low, 0, terms, room, room + n, room + 2 * n, lists, lists + n + 1};
    *r = empty;
    list_neighbours(r, pairs, terms + n);
    for (int k = 0; k < given; k++) levels[k] = terms[k - given];
    if (!given) derive_levels(r, room + 3 * (n + pairs), levels, count, input->power);
}
