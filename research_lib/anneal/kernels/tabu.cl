// Tabu search on a CPU. A work-item owns one replica. It always makes the cheapest move, of one flip
// or two, even uphill, and then bars those variables for a while so that it does not turn back.
// When a walk stops improving, the next starts near the best of the walks so far.
#include "xoshiro.h"

#define LANES 16
#define VECTOR(type) type __attribute__((ext_vector_type(LANES), aligned(LANES)))
typedef VECTOR(FIELD) Fields;
typedef VECTOR(COUPLING) Couplings;
#define FLIP_COST(field, mask) (((field) ^ (mask)) - (mask))
#define NEVER ((FIELD)((1UL << (8 * sizeof(FIELD) - 1)) - 1))

// What a replica carries from one launch to the next.
typedef struct {
    Random random;
    i64 energy, best_energy, base_energy, walk_energy;
    int time, gives_up_at, tenure, pairs, failures, is_started;
} Progress;

typedef struct {
    int n, width; // rows are padded to a `width` that is a multiple of LANES
    GLOBAL const int *row_start, *neighbour; // only if not DENSE
    GLOBAL const COUPLING *coupling;
    GLOBAL FIELD *field, *mask, *barred_until;
    // The best state of this walk, the one that walks start from, and the best of all.
    GLOBAL i8 *walk_best, *base, *best;
} Replica;

OUT_OF_LINE FIELD flip(const Replica *r, int i) {
    const FIELD mask = r->mask[i], cost = FLIP_COST(r->field[i], mask);
#if DENSE
    GLOBAL const Couplings *RESTRICT row = (GLOBAL const Couplings *)(r->coupling + (i64)i * r->width);
    GLOBAL Fields *RESTRICT field = (GLOBAL Fields *)r->field;
    for (int v = 0, end = r->width / LANES; v < end; v++)
        field[v] += FLIP_COST(__builtin_convertvector(row[v], Fields), mask);
#else
    for (int edge = r->row_start[i]; edge < r->row_start[i + 1]; edge++)
        r->field[r->neighbour[edge]] += FLIP_COST((FIELD)r->coupling[edge], mask);
#endif
    r->mask[i] = ~mask;
    return cost;
}

// The variable whose flip costs least, or -1. A barred one counts only if it costs under `record`.
// The scan starts at a random place, so that ties fall at random. If the problem is DENSE, the costs
// can be those `after` another variable has flipped, which saves making that flip and undoing it.
FUNCTION int cheapest(const Replica *r, FIELD time, FIELD record, u64 bits, int after, FIELD *found) {
    GLOBAL const Couplings *row = (GLOBAL const Couplings *)(r->coupling + (i64)max(after, 0) * r->width);
    const FIELD turn = r->mask[max(after, 0)];
    GLOBAL const Fields *field = (GLOBAL Fields *)r->field, *mask = (GLOBAL Fields *)r->mask;
    GLOBAL const Fields *barred_until = (GLOBAL Fields *)r->barred_until;
    const int vectors = r->width / LANES;
    Fields least = NEVER, where = 0;
    for (int k = 0, v = (bits >> 32) * vectors >> 32; k < vectors; k++, v = v + 1 < vectors ? v + 1 : 0) {
        Fields own = field[v];
        if (DENSE && after >= 0) own += FLIP_COST(__builtin_convertvector(row[v], Fields), turn);
        const Fields cost = FLIP_COST(own, mask[v]);
        const Fields offer = ((barred_until[v] <= time) | (cost < record)) ? cost : NEVER;
        where = offer < least ? (Fields)v : where;
        least = offer < least ? offer : least;
    }
    FIELD lowest = NEVER;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) lowest = min(lowest, least[lane]);
    if (lowest == NEVER) return -1;
    *found = lowest;
    u32 ties = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; lane++) ties |= (u32)(least[lane] == lowest) << lane;
    const int first = bits >> 28 & (LANES - 1);
    const int lane = (first + LOWEST_BIT((ties | ties << LANES) >> first)) % LANES;
    return where[lane] * LANES + lane;
}

FUNCTION FIELD record_cost(i64 change) { return (FIELD)clamp(change, -(i64)NEVER, (i64)NEVER); }

FUNCTION void make_flip(const Replica *r, Progress *p, int i) {
    p->energy += flip(r, i);
    r->barred_until[i] = p->time + 1 + p->tenure + below(&p->random, 1 + p->tenure);
}

FUNCTION void step(const Replica *r, Progress *p) {
    const i64 record = p->walk_energy - p->energy;
    FIELD found;
    int first = cheapest(r, p->time, record_cost(record), next_random(&p->random), -1, &found), second = -1;
    if (first < 0) return;
    i64 least = found;
    // To try all pairs would cost n scans. So a few variables are each tried with their best partner.
    for (int k = 0, tries = least < 0 ? 0 : p->pairs; k < tries; k++) {
        const int i = k ? below(&p->random, r->n) : first;
        if (r->barred_until[i] > p->time) continue;
        const FIELD field = r->field[i], cost = FLIP_COST(field, r->mask[i]);
        if (!DENSE) flip(r, i);
        r->field[i] = FLIP_COST(NEVER, r->mask[i]); // so that it is not its own partner
        const int j = cheapest(r, p->time, record_cost(record - cost), next_random(&p->random), i, &found);
        if (j >= 0 && (i64)cost + found < least) least = (i64)cost + found, first = i, second = j;
        r->field[i] = field;
        if (!DENSE) flip(r, i);
    }
    make_flip(r, p, first);
    if (second >= 0) make_flip(r, p, second);
}

// From `low` to `high`, with each factor of two as likely as the next.
FUNCTION int any_size(Random *random, int low, int high) {
    const int size = low << below(random, 32 - clz(max(high / low, 1)));
    return min(max(high, low), size + below(random, size));
}

// No one tenure or kick suits all problems, so each walk draws its own.
OUT_OF_LINE void start_walk(const Replica *r, Progress *p) {
    const int n = r->n;
    p->failures = p->walk_energy < p->base_energy ? 0 : p->failures + 1;
    if (p->walk_energy <= p->base_energy || p->failures > MOST_FAILURES) {
        if (p->walk_energy > p->base_energy) p->failures = 0;
        p->base_energy = p->walk_energy;
        for (int i = 0; i < n; i++) r->base[i] = r->walk_best[i];
    }
    for (int i = 0; i < n; i++) {
        if (r->base[i] != (r->mask[i] & 1)) p->energy += flip(r, i);
        r->barred_until[i] = 0;
    }
    p->time = 0;
    p->tenure = any_size(&p->random, 1, min(n / 4, 8 + n / 16));
    p->pairs = below(&p->random, 2) * any_size(&p->random, 1, MOST_PAIRS);
    for (int k = any_size(&p->random, 1, n / 4); k > 0; k--) make_flip(r, p, below(&p->random, n));
    p->walk_energy = LONG_MAX / 2;
    p->gives_up_at = PATIENCE;
}

OUT_OF_LINE void note_record(const Replica *r, Progress *p) {
    GLOBAL const FIELD *RESTRICT mask = r->mask;
    GLOBAL i8 *RESTRICT walk_best = r->walk_best, *RESTRICT best = r->best;
    const int n = r->n;
    p->walk_energy = p->energy;
    p->gives_up_at = p->time + PATIENCE;
    for (int i = 0; i < n; i++) walk_best[i] = mask[i] & 1;
    if (p->energy >= p->best_energy) return;
    p->best_energy = p->energy;
    for (int i = 0; i < n; i++) best[i] = walk_best[i];
}

// Until it `is_started`, a replica has only its `base`, and all its variables are at 0.
OUT_OF_LINE void search_replica(const Replica *r, Progress *p, i64 steps) {
    if (!p->is_started) {
        for (int i = 0; i < r->n; i++)
            if (r->base[i] != (r->mask[i] & 1)) p->energy += flip(r, i);
        p->base_energy = p->energy;
        note_record(r, p);
        p->is_started = 1;
    }
    for (i64 k = 0; k < steps; k++) {
        if (p->time >= p->gives_up_at) start_walk(r, p);
        step(r, p);
        p->time++;
        if (p->energy < p->walk_energy) note_record(r, p);
    }
}

// A replica has three rows of `numbers` and three of `states`, in the order of `Replica`.
KERNEL search(int n, int width, GLOBAL const int *row_start, GLOBAL const int *neighbour,
              GLOBAL const COUPLING *coupling, GLOBAL FIELD *numbers, GLOBAL i8 *states,
              GLOBAL Progress *progress, i64 steps) {
    numbers += (i64)GROUP_ID * 3 * width, states += (i64)GROUP_ID * 3 * width;
    const Replica r = {n,       width,           row_start,           neighbour, coupling,
                       numbers, numbers + width, numbers + 2 * width, states,    states + width,
                       states + 2 * width};
    Progress p = progress[GROUP_ID];
    search_replica(&r, &p, steps);
    progress[GROUP_ID] = p;
}
