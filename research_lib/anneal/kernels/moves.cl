// Anneals a quadratic program. One work-item runs a whole replica.
//
// Every move keeps the groups and grids. The other constraints add a weighted penalty, and a move
// that breaks one may go on to repair it. A weight rises while its constraint is broken, and all
// fall while none is.

#include "moves_choose.h"

#define SWEEPS_BETWEEN_RECOUNTS 64
#define PRICE_STEP 0.05  // of a broken equality, as a share of its weight

// About -ln(u), for a float's bits are nearly its logarithm.
FUNCTION float exponential(Search *s) {
    union {
        float value;
        int bits;
    } u;
    u.value = uniform(&s->r.random);
    return (0x3f800000 - u.bits) * (0.6931472f / (1 << 23));
}

// What setting a simple bit adds to the cost. Clearing it takes as much away.
FUNCTION double cost_of_bit(const Search *s, const Settings *settings, int v) {
    const double clashes = s->blocked[2 * v + 1] - s->blocked[2 * v];
    return settings->objective * s->fields[v] + s->r.scale * (clashes / FIRST_CLASH_WEIGHT);
}

FUNCTION void propose(Search *s, const Settings *settings) {
    Move move;
    move.count = move.broken = 0;
    move.energy = move.penalty = 0;
    const double allowed = settings->temperature * exponential(s);
    int is_uniform, subject = first_subject(s, settings, &is_uniform);
    int goes_on = chance(s, settings->persist);
    s->r.drawn += is_uniform;
    if (subject < s->n && s->variables[subject].is_simple) {  // most proposals end here
        const int g = s->variables[subject].group;
        double cost = (1 - 2 * s->x[subject]) * cost_of_bit(s, settings, subject);
        if (g >= 0) {
            const int off = s->chosen[s->groups[g].slots];
            if (subject == off)
                subject = s->members[s->groups[g].first + below(&s->r.random, s->groups[g].size)];
            if (subject == off) return;
            cost = cost_of_bit(s, settings, subject) - cost_of_bit(s, settings, off);
        }
        if (cost > allowed && !goes_on) return;
    }
    while (subject >= 0) {
        double step = subject < s->n ? any_step(s, subject) : 0;
        const int v = subject < s->n ? subject : find_repair(s, settings, &move, subject - s->n, &step);
        const int tried = move.count;
        if (v < 0 || !plan(s, &move, v, step)) break;
        for (int k = tried; k < move.count; k++) try_step(s, &move, k);
        const double cost = settings->objective * move.energy + s->r.scale * move.penalty;
        // Prices can make a new best state look dear.
        const int is_record = s->r.broken + move.broken == 0 && move.energy < 0 &&
                              s->r.energy + move.energy < s->r.cycle_energy;
        if (cost <= allowed || is_record) {
            s->r.uphill += is_uniform && cost > settings->temperature / 2;
            accept(s, &move);
            return;
        }
        if (move.count + 4 > MOST_STEPS || !goes_on) break;
        goes_on = chance(s, settings->persist);
        subject = find_broken(s, &move);
        if (subject < 0) subject = find_partner(s, settings, &move);
    }
    take_back(s, &move);
}

// Splits what an inequality's violation costs into a small weight and a price. The price pays back
// for room that is left, so that a move need not fill a knapsack exactly to be accepted.
FUNCTION void set_prices(Search *s, const Settings *settings) {
    const double most = settings->stiffness * settings->temperature / s->r.scale;
    for (int i = 0; i < s->m; i++) {
        GLOBAL RowState *sums = s->sums + i;
        const int side = (s->rows[i].high < 1e300) - (s->rows[i].low > -1e300);
        if (!side) continue;
        const double total = sums->weight + fabs(sums->price);
        sums->weight = settings->stiffness > 0 ? smaller(total, most * s->rows[i].weight) : total;
        sums->price = side * (total - sums->weight);
    }
}

// Each returns the new weight, as a multiple of the first.
FUNCTION double raise_row(Search *s, int i, double rise) {
    GLOBAL const Row *row = s->rows + i;
    GLOBAL RowState *sums = s->sums + i;
    if (row->low == row->high)
        sums->price += PRICE_STEP * (sums->sum > row->high ? sums->weight : -sums->weight);
    else
        sums->price *= 1 + rise;
    sums->weight *= 1 + rise;
    return (sums->weight + fabs(sums->price)) / row->weight;
}

FUNCTION double raise_clashes(Search *s, int l, double rise) {
    double heaviest = 0;
    for (int e = s->clash_starts[l]; e < s->clash_starts[l + 1]; e++) {
        const Clash clash = s->clashes[e];
        if (clash.other > l || !holds(s, clash.other)) continue;  // each clash from one end
        const int more = 1 + (int)(s->clash_weights[e] * rise);
        s->clash_weights[clash.twin] = s->clash_weights[e] += more;
        s->blocked[l] += more, s->blocked[clash.other] += more;
        heaviest = larger(heaviest, s->clash_weights[e]);
    }
    return heaviest / FIRST_CLASH_WEIGHT;
}

COMPACT void end_sweep(Search *s, const Settings *settings) {
    if (++s->r.sweeps % SWEEPS_BETWEEN_RECOUNTS == 0) recount(s);
    double heaviest = 0;
    for (int k = s->r.suspect_count - 1; k >= 0; k--) {
        if (!confirm_suspect(s, k)) continue;
        const int v = s->suspects[k];
        heaviest = larger(heaviest, v < s->n ? raise_clashes(s, literal(s, v), settings->rise)
                                             : raise_row(s, v - s->n, settings->rise));
    }
    if (!s->r.broken) s->r.scale *= 1 - settings->fall;
    if (s->r.broken > settings->most_broken) s->r.scale *= 1 + settings->rise;
    if (heaviest > 1 << 16) {  // a clash's weight must fit an int
        reweigh(s, 1.0 / 256, 1.0 / 256);
        s->r.scale *= 256;
    }
    s->r.scale = smaller(larger(s->r.scale, 1e-200), 1e200);
    if (settings->stiffness > 0) set_prices(s, settings);
}

COMPACT void sweep(Search *shared, Settings settings) {
    Search s = *shared;  // a copy, which the compiler can keep in registers
    for (int k = 0; k < s.movable_count && k < LONGEST_SWEEP; k++) propose(&s, &settings);
    shared->r = s.r;
}

COMPACT void run(Search *s, Settings settings, int sweeps) {
    if (settings.stiffness == 0) set_prices(s, &settings);  // which takes them away
    for (int k = 0; k < sweeps; k++) {
        sweep(s, settings);
        end_sweep(s, &settings);
    }
}

// `sizes` are the first five of a Search, the number of groups, and the items that a replica has in
// arrays by variable, by row and by clash.
KERNEL search(GLOBAL const int *sizes, GLOBAL const Variable *variables, GLOBAL const Group *groups,
              GLOBAL const Row *rows, GLOBAL const Entry *by_variable, GLOBAL const Entry *by_row,
              GLOBAL const Clash *clashes, GLOBAL const int *movable, GLOBAL const int *members,
              GLOBAL const int *neighbours, GLOBAL const int *clash_starts,
              GLOBAL const double *couplings, GLOBAL const double *table, GLOBAL double *x,
              GLOBAL double *best, GLOBAL double *fields, GLOBAL i64 *blocked,
              GLOBAL int *clash_weights, GLOBAL int *chosen, GLOBAL int *changes,
              GLOBAL int *suspects, GLOBAL int *recent, GLOBAL VariableState *own, GLOBAL RowState *sums,
              GLOBAL Replica *replicas, GLOBAL const Settings *settings, int is_start, int sweeps) {
    const i64 id = GLOBAL_ID, n = id * sizes[6], m = id * sizes[7], c = id * sizes[8];
    Search s = {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], variables, groups, rows,
                by_variable, by_row, clashes, movable, members, neighbours, clash_starts, couplings,
                table, x + n, best + n, fields + n, blocked + 2 * n, clash_weights + c, chosen + n,
                changes + n, suspects + n + m, recent + n, own + n, sums + m};
    s.r = replicas[id];
    if (is_start) {
        start_over(&s, sizes[5]);
        reweigh(&s, 0, 1);
        s.r.scale = settings->first_scale;
        s.r.cycle_violation = s.r.cycle_energy = 1e308;
        recount(&s);
        keep_if_best(&s);
    }
    run(&s, *settings, sweeps);
    replicas[id] = s.r;
}
