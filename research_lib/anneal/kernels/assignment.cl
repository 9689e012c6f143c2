// A search for a quadratic assignment, with one work-item for each replica. A replica keeps a pool
// of good assignments. It crosses two, improves the child by swaps, and offers it to the pool.
// Annealing improves structured problems best, and tabu search random ones, so it tries both.
//
// A table holds what each facility would cost at each place, given where the others are. It gives
// a swap's change in a few reads, and a swap that is made adds an outer product to it.

#include "permutation.h"

#define POOL 16
#define ABOVE_ALL 1e308

// What a replica keeps between launches, beside its rows. All but `random` starts as 0.
typedef struct {
    Random random;
    double cost, best_cost, child_cost, pool_costs[POOL];
    double last_costs[2];  // of the last child that was annealed, and the last by tabu search
    double temperature, cooling;
    int children, members, refusals;  // the pool's refusals in a row
    // Pass 0 fills the table, and each other tries every swap. Those after `passes` only descend.
    int pass, passes, is_tabu, has_moved;
    int facility, partner;  // how far the pass has come
} Replica;

// See tuning.py.
typedef struct {
    double hot, hotter, cold, growth, tenure;
} Tuning;

typedef struct {
    int n, layers, is_warm;
    // Layer 0 of each is a matrix plus its transpose. The table is `linear` plus the products of
    // the further layers. Their diagonals are 0, as `linear` holds those terms.
    GLOBAL const double *flows, *distances, *linear;
    GLOBAL double *table, *own_costs, *difference;
    GLOBAL int *places, *best, *child, *is_taken, *pool;
    GLOBAL int *barred;  // the pass until which a facility may not go back to a place
    Tuning tuning;
    Replica own;
} Search;

FUNCTION void add(int n, double factor, GLOBAL const double *from, GLOBAL double *to) {
    if (factor != 0)
        for (int i = 0; i < n; i++) to[i] += factor * from[i];
}

OUT_OF_LINE void fill_row(Search *s, int i) {
    const int n = s->n;
    GLOBAL double *row = s->table + i * n;
    for (int k = i * n; k < (i + 1) * n; k++) s->table[k] = s->linear[k], s->barred[k] = 0;
    for (int layer = n; layer <= s->layers * n; layer += n)
        for (int j = 0; j < n; j++)
            add(n, s->flows[(layer + j) * n + i], s->distances + (layer + s->places[j]) * n, row);
}

// Reads the cost from the table, and keeps the state if it is the best yet.
OUT_OF_LINE void measure(Search *s) {
    double twice = 0;
    for (int i = 0, n = s->n; i < n; i++) {
        s->own_costs[i] = s->table[i * n + s->places[i]];
        twice += s->own_costs[i] + s->linear[i * n + s->places[i]];
    }
    const double cost = s->own.cost = twice / 2;
    if (cost < s->own.best_cost) s->own.best_cost = cost, copy(s->n, s->places, s->best);
    if (cost < s->own.child_cost) s->own.child_cost = cost, copy(s->n, s->places, s->child);
}

OUT_OF_LINE void swap(Search *s, int a, int b) {
    const int n = s->n, p = s->places[a], q = s->places[b];
    GLOBAL double *difference = s->difference, *table = s->table;
    for (int layer = n; layer <= s->layers * n; layer += n) {
        GLOBAL const double *flows = s->flows + layer * n, *distances = s->distances + layer * n;
        for (int i = 0; i < n; i++) difference[i] = distances[q * n + i] - distances[p * n + i];
        for (int i = 0; i < n; i++)
            add(n, flows[a * n + i] - flows[b * n + i], difference, table + i * n);
    }
    s->places[a] = q, s->places[b] = p;
    measure(s);
}

FUNCTION double change(const Search *s, int a, int b) {
    const int n = s->n, p = s->places[a], q = s->places[b];
    return s->table[a * n + q] - s->own_costs[b] + (s->table[b * n + p] - s->own_costs[a]) +
           s->flows[a * n + b] * s->distances[p * n + q];
}

// A change up to this size may be rounding alone.
FUNCTION double noise(const Search *s, int a) { return 1e-12 * fabs(s->own_costs[a]); }

// The first facility from `b` on with which Metropolis's rule lets `a` swap, or n.
OUT_OF_LINE int find_partner(Search *s, int a, int b, double temperature) {
    const double tiny = noise(s, a), limit = 12 * temperature + tiny;
    for (; b < s->n; b++) {
        const double rise = change(s, a, b);
        if (rise > limit) continue;
        // Many facilities may be alike, and all the time would go on swaps that change nothing.
        if (fabs(rise) <= tiny ? temperature > 0 && below(&s->own.random, s->n + 4) < 4
                               : rise < -temperature * log(uniform(&s->own.random)))
            break;
    }
    return b;
}

// Makes the best swap, except one that sends both facilities back and sets no record.
OUT_OF_LINE void tabu_pass(Search *s) {
    const int n = s->n, now = s->own.pass++, tenure = 3 + (int)(s->tuning.tenure * n);
    const double record = s->own.child_cost - s->own.cost;
    GLOBAL int *barred = s->barred, *places = s->places;
    int first = 0, second = 0;
    double least = ABOVE_ALL;
    for (int a = 0; a < n; a++)
        for (int b = a + 1; b < n; b++) {
            const double rise = change(s, a, b);
            if (rise >= least || fabs(rise) <= noise(s, a)) continue;
            const bool is_tabu = barred[a * n + places[b]] > now && barred[b * n + places[a]] > now;
            if (!is_tabu || rise < record) least = rise, first = a, second = b;
        }
    barred[first * n + places[first]] = now + 2 + below(&s->own.random, tenure);
    barred[second * n + places[second]] = now + 2 + below(&s->own.random, tenure);
    swap(s, first, second);
}

// The unit of temperature is a facility's cheapest way up out of this local minimum. Where that
// differs much between facilities, some anneals must be far hotter to move the heavy ones.
OUT_OF_LINE void choose_temperatures(Search *s) {
    double count = 1e-9, sum = 0, squares = 0;
    for (int a = 0; a < s->n; a++) {
        double least = ABOVE_ALL;
        for (int b = 0; b < s->n; b++) {
            const double rise = change(s, a, b);
            if (rise > noise(s, a) && rise < least) least = rise;
        }
        if (least == ABOVE_ALL) continue;
        const double size = log(least);
        count++, sum += size, squares += size * size;
    }
    const double mean = sum / count, spread = sqrt(fmax(squares / count - mean * mean, 1.0)) - 1;
    const double hot = s->tuning.hot * exp(s->tuning.hotter * spread * uniform(&s->own.random));
    s->own.temperature = hot * exp(mean);
    s->own.cooling = exp(log(s->tuning.cold / hot) / s->own.passes);
}

// Children get ever more passes, and mostly the kind of search whose last child was the better.
OUT_OF_LINE void plan_child(Search *s) {
    Replica *own = &s->own;
    own->last_costs[own->is_tabu] = own->child_cost;
    const bool was_tabu_better = own->last_costs[1] < own->last_costs[0];
    own->children++;
    own->is_tabu = own->children < 3 ? own->children == 2
                                     : was_tabu_better != !below(&own->random, 5);
    // A short search leaves more variety in a new pool.
    const double share = own->members < POOL ? 0.5 * uniform(&own->random) : 1;
    own->passes = 4 + (int)(s->tuning.growth * share * own->children);
    if (own->is_tabu) own->passes = s->n + 5 * own->passes;  // as each makes just one swap
    else choose_temperatures(s);
}

// The child competes with a member that is much like it, or else with the worst. A pool that has
// long refused every child is emptied.
OUT_OF_LINE void offer_child(Search *s) {
    Replica *own = &s->own;
    int n = s->n, worst = 0, alike = -1, fewest = n / 2 + 1;
    for (int k = 0; k < own->members; k++) {
        int differences = 0;
        for (int i = 0; i < n; i++) differences += s->pool[k * n + i] != s->child[i];
        if (own->pool_costs[k] == own->child_cost) differences = 0;  // likely a mirror image
        if (differences < fewest) fewest = differences, alike = k;
        if (own->pool_costs[k] > own->pool_costs[worst]) worst = k;
    }
    const bool is_full = own->members == POOL;
    const int rival = !is_full ? own->members++ : alike < 0 ? worst : alike;
    if (!is_full || own->child_cost < own->pool_costs[rival]) {
        own->pool_costs[rival] = own->child_cost, own->refusals = 0;
        copy(n, s->child, s->pool + rival * n);
    } else if (++own->refusals == POOL) own->members = 0;
}

// Each facility takes its place from one of two members, or at random if that place is taken.
// Until the pool is full all are random, but a warm start passes ever less of the best on.
OUT_OF_LINE void cross(Search *s) {
    Random *random = &s->own.random;
    const int n = s->n, first = below(random, POOL);
    const int second = (first + 1 + below(random, POOL - 1)) % POOL;
    for (int place = 0; place < n; place++) s->is_taken[place] = 0;
    for (int i = 0; i < n; i++) {
        int place = -1;
        if (s->own.members == POOL) place = s->pool[(below(random, 2) ? first : second) * n + i];
        else if (s->is_warm && below(random, POOL / 2) >= s->own.children) place = s->best[i];
        s->places[i] = place < 0 || s->is_taken[place] ? -1 : place;
        if (place >= 0) s->is_taken[place] = 1;
    }
    for (int i = 0; i < n; i++)
        while (s->places[i] < 0) {
            const int place = below(random, n);
            if (!s->is_taken[place]) s->places[i] = place, s->is_taken[place] = 1;
        }
}

OUT_OF_LINE void end_pass(Search *s, bool is_held) {
    Replica *own = &s->own;
    if (!own->pass) {
        own->child_cost = ABOVE_ALL;
        if (!own->children) own->best_cost = ABOVE_ALL;
        measure(s);
    }
    // Rounding could keep a descent going for ever.
    const bool is_over = own->pass > own->passes + (own->has_moved ? 50 : 0);
    own->temperature *= own->cooling, own->has_moved = own->facility = 0;
    own->pass = is_held ? 1 : is_over ? 0 : own->pass + 1;
    if (!own->pass) plan_child(s), offer_child(s), cross(s);
}

// It ends with a facility's last partner: to end on a swap would bias the states that are seen.
// But a large problem's sweep ends early, once it has written so much of the table.
OUT_OF_LINE void sweep(Search *s, double held) {
    Replica *own = &s->own;
    const int n = s->n;
    int proposals = 32 * n, writes = 1 << 24;
    while ((proposals > 0 || own->partner) && writes > 0) {
        const bool descends = own->pass > own->passes;
        if (own->is_tabu && own->pass && !descends) {
            tabu_pass(s), proposals -= n * n / 2 + 1;
            continue;
        }
        const int a = own->facility, from = own->partner > a ? own->partner : a + 1;
        const double temperature = held >= 0 ? held : descends ? 0 : own->temperature;
        const int b = own->pass ? find_partner(s, a, from, temperature) : n;
        proposals -= b - from + 1, own->partner = b < n ? b + 1 : 0;
        if (!own->pass) fill_row(s, a), writes -= n * n;
        if (b < n) swap(s, a, b), writes -= n * n, own->has_moved = 1;
        else if (++own->facility == n) end_pass(s, held >= 0);
    }
}

// With a temperature `held` that is not negative, a replica is a plain Metropolis chain.
// If it `adopts`, the host has put another state in the first replica, to be its next child.
KERNEL search(GLOBAL Record *records, GLOBAL int *rows, int n, i64 sweeps, int layers, int is_warm,
              GLOBAL const double *flows, GLOBAL const double *distances,
              GLOBAL const double *linear, GLOBAL const Tuning *tuning, GLOBAL double *tables,
              GLOBAL int *barred, double held, int adopts) {
    GLOBAL Replica *replica = (GLOBAL Replica *)(records + GLOBAL_ID);
    GLOBAL int *row = rows + GLOBAL_ID * (4 + POOL) * n;
    GLOBAL double *table = tables + GLOBAL_ID * (n + 2) * n;
    Search s = {n, layers, is_warm, flows, distances, linear,
                table, table + n * n, table + (n + 1) * n,
                row, row + n, row + 2 * n, row + 3 * n, row + 4 * n,
                barred + GLOBAL_ID * n * n, *tuning, *replica};
    if (adopts && GLOBAL_ID == 0) s.own.pass = s.own.facility = s.own.partner = 0;
    for (; sweeps > 0; sweeps--) sweep(&s, held);
    *replica = s.own;
}
