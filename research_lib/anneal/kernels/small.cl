// A small problem on a CPU, in one launch: it derives the temperatures and anneals every replica.
// The numbers stay in float64, as encoding them would take longer than the search.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#include "philox.h"
#include "xoshiro.h"

#define LN_2 0.6931471805599453
#define SAMPLES 64

// The energy is linear @ s + s @ couplings @ s / 2, where s is `low` or 1.
typedef struct {
    int n;
    double low;
    GLOBAL const double *linear, *couplings;
} Problem;

typedef struct {
    double s[MOST_VARIABLES], field[MOST_VARIABLES], energy;
    Random random;
} Replica;

FUNCTION void add_row(const Problem p, double *RESTRICT field, int i, double times) {
    GLOBAL const double *RESTRICT row = p.couplings + i * p.n;
    for (int j = 0; j < p.n; j++) field[j] += times * row[j];
}

FUNCTION double step_of(const Problem p, const Replica *r, int i) { return 1 + p.low - 2 * r->s[i]; }

// Sums the fields and the energy afresh.
OUT_OF_LINE void measure(const Problem p, Replica *r) {
    for (int i = 0; i < p.n; i++) r->field[i] = p.linear[i];
    for (int i = 0; i < p.n; i++) add_row(p, r->field, i, r->s[i]);
    r->energy = 0;
    for (int i = 0; i < p.n; i++) r->energy += r->s[i] * (p.linear[i] + r->field[i]) / 2;
}

OUT_OF_LINE void start(const Problem p, Replica *r, int replica, u64 seed) {
    const Words a = philox(replica, 0, 0, 0, seed), b = philox(replica, 1, 0, 0, seed);
    const Random random = {upsample(a.x, a.y), upsample(a.z, a.w), upsample(b.x, b.y), upsample(b.z, b.w) | 1};
    r->random = random;
    for (int i = 0; i < p.n; i++) r->s[i] = next_random(&r->random) >> 63 ? 1 : p.low;
    measure(p, r);
}

// A flip is accepted if it costs less than -T ln u. The leading zeros of u nearly always decide.
OUT_OF_LINE void sweep(const Problem p, Replica *r, double temperature, int skips) {
    Random random = r->random;
    const double unit = temperature * LN_2;
    for (int i = 0; i < p.n; i++) {
        const double step = step_of(p, r, i), cost = step * r->field[i];
        const u64 bits = next_random(&random);
        const double least = unit * (int)clz(bits);
        if (cost >= least + unit || (skips && unit > 0 && (bits & 0x7C0) == 0)) continue;
        if (cost >= least && cost >= -temperature * log((float)(bits >> 1 | 1) * 0x1p-63f)) continue;
        r->s[i] += step;
        r->energy += cost;
        add_row(p, r->field, i, step);
    }
    r->random = random;
}

// The temperature at which this share of the sorted costs would be accepted.
OUT_OF_LINE double accepting(const double *costs, int count, float share) {
    double low = costs[0] / 20, high = costs[count - 1];
    for (int halving = 0; halving < 10; halving++) {
        const double middle = sqrt(low * high);
        float8 accepted = 0;
        for (int k = 0; k < SAMPLES / 8; k++) accepted += exp(convert_float8(vload8(k, costs) * (-1 / middle)));
        const float4 four = accepted.lo + accepted.hi;
        if (four.x + four.y + four.z + four.w > share * count) high = middle;
        else low = middle;
    }
    return sqrt(low * high);
}

// As encoding/schedule.py does, from what flips cost at a few local minima. The levels are evenly
// spaced in their `power`. If that is 0, it suits their range, and a last level of 0 is added.
OUT_OF_LINE void derive_levels(const Problem p, Replica *r, double *levels, int count, double power) {
    double costs[SAMPLES + 8], dearest = 0;
    int found = 0;
    for (int k = 0; k < 4; k++) {
        start(p, r, k, 0);
        for (int descent = 0; descent < 4; descent++) sweep(p, r, 0, 0);
        for (int i = 0; i < p.n; i++) dearest = max(dearest, step_of(p, r, i) * r->field[i]);
        for (int j = 0, taken = min(p.n, SAMPLES / 4); j < taken; j++) {
            const int i = (4 * j + k) * p.n / (4 * taken);
            const double cost = step_of(p, r, i) * r->field[i];
            if (cost <= 1e-12 * dearest) continue; // a tie, but for rounding
            int place = found++;
            for (; place && costs[place - 1] > cost; place--) costs[place] = costs[place - 1];
            costs[place] = cost;
        }
    }
    if (!found) costs[found++] = 1;
    const double *usual = costs + found / 50; // one stray does not count
    for (int k = found; k < SAMPLES + 8; k++) costs[k] = INFINITY;
    const int left = found - found / 50;
    const double cold = accepting(usual, left, COLD_ACCEPTANCE);
    double hot = max(accepting(usual, left, HOT_ACCEPTANCE), usual[left * 19 / 20] / 6);
    if (dearest > 100 * hot) hot = dearest / 3;
    if (power == 0) power = 1 / max(2.0, log(hot / cold)), levels[--count] = 0;
    const double first = pow(hot / cold, power);
    for (int k = 0; k < count; k++)
        levels[k] = cold * exp(log(1 + (first - 1) * (count - 1 - k) / max(count - 1, 1)) / power);
}

// A row of `results` is the best state and its energy, and then the last state and its energy.
OUT_OF_LINE void anneal_replica(const Problem p, Replica *r, const double *levels, int count,
                                int sweeps, int skips, GLOBAL double *results) {
    double best[MOST_VARIABLES], lowest = INFINITY;
    for (int done = 0;; done++) {
        if (r->energy < lowest) {
            lowest = r->energy;
            for (int i = 0; i < p.n; i++) best[i] = r->s[i];
        }
        if (done == sweeps) break;
        // As `level_at`: with too few sweeps for all levels, the first and the last still get one.
        const int level = sweeps >= count ? (i64)done * count / sweeps
                          : sweeps == 1   ? count - 1
                                          : (int)rint((double)done * (count - 1) / (sweeps - 1));
        sweep(p, r, levels[level], skips);
    }
    for (int last = 1; last >= 0; last--) {
        measure(p, r);
        for (int i = 0; i < p.n; i++) results[last * (p.n + 1) + i] = r->s[i], r->s[i] = best[i];
        results[last * (p.n + 1) + p.n] = r->energy;
    }
}

OUT_OF_LINE void anneal_group(GLOBAL double *results, GLOBAL const double *inputs, int group, int groups, u64 seed) {
    const int n = inputs[0], replicas = inputs[2], sweeps = inputs[3], count = inputs[4];
    const int is_given = inputs[5], skips = inputs[6];
    const Problem p = {n, inputs[1], inputs + 8 + MOST_LEVELS, inputs + 8 + MOST_LEVELS + n};
    Replica r;
    double levels[MOST_LEVELS];
    if (!is_given) derive_levels(p, &r, levels, count, inputs[7]);
    for (int k = 0; k < count * is_given; k++) levels[k] = inputs[8 + k];
    for (int k = 0; k < count * !group; k++) results[k] = levels[k];
    for (int k = group; k < replicas; k += groups) {
        start(p, &r, k, seed);
        anneal_replica(p, &r, levels, count, sweeps, skips, results + count + (i64)k * 2 * (n + 1));
    }
}

// Each buffer costs time, so the settings, the levels and the problem come in one.
KERNEL anneal(GLOBAL double *results, GLOBAL const double *inputs, u64 seed) {
    anneal_group(results, inputs, GROUP_ID, get_num_groups(0), seed);
}
