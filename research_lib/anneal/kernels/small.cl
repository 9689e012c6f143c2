// Short, independent anneals of a small problem, in one launch on a CPU.
#include "philox.h"
#include "small.h"

// `best` and `last` each get a state, and then its energy.
OUT_OF_LINE void anneal_replica(Replica *r, const Settings settings, GLOBAL const double *levels,
                                GLOBAL double *best, GLOBAL double *last) {
    const int n = r->n, sweeps = settings.sweeps, count = settings.levels;
    double lowest = INFINITY;
    for (int done = 0;; done++) {
        if (r->energy < lowest) {
            lowest = r->energy;
            for (int i = 0; i < n; i++) best[i] = r->s[i];
        }
        if (done == sweeps) break;
        // As `level_at`: with too few sweeps for all levels, the first and the last still get one.
        const int level = sweeps >= count ? (i64)done * count / sweeps
                          : sweeps == 1   ? count - 1
                                          : (int)rint((double)done * (count - 1) / (sweeps - 1));
        sweep(r, levels[level], settings.skips);
    }
    sum_afresh(r);
    for (int i = 0; i < n; i++) last[i] = r->s[i], r->s[i] = best[i];
    last[n] = r->energy;
    sum_afresh(r);
    best[n] = r->energy;
}

OUT_OF_LINE void anneal_group(GLOBAL double *output, GLOBAL const Settings *input, u64 seed,
                              int group, int groups) {
    GLOBAL double *levels = room_of(output, *input, group);
    Replica r;
    prepare(&r, input, levels);
    for (int k = group; k < input->replicas; k += groups) {
        GLOBAL double *best = output + 2 * k * (r.n + 1);
        start(&r, k, seed);
        anneal_replica(&r, *input, levels, best, best + r.n + 1);
    }
}

KERNEL search(GLOBAL double *output, GLOBAL const Settings *input, u64 seed) {
    anneal_group(output, input, seed, GROUP_ID, get_num_groups(0));
}
