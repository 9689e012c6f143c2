// Chooses what a move starts with, and what it goes on with. A "subject" is a variable v to change,
// or n + i for a row i to repair, or -1 for none.

#include "moves_move.h"

// What the host chooses at each stage. methods/moves/styles.py explains them.
typedef struct {
    double temperature, first_scale, rise, fall;
    double objective, focus, recent, persist, stiffness;
    int candidates, partners;
    int most_broken;  // with more, all weights are too low, and to raise them one by one is slow
} Settings;

#define RECENT_DRAWS 8       // for a repair, before it reads along the row
#define LONGEST_READING 256  // of a row's entries, for one repair

FUNCTION int chance(Search *s, double share) { return uniform(&s->r.random) <= (float)share; }

FUNCTION int first_subject(Search *s, const Settings *settings, int *is_uniform) {
    *is_uniform = 0;
    if (s->r.broken && chance(s, settings->focus)) {
        while (s->r.suspect_count) {
            const int k = below(&s->r.random, s->r.suspect_count);
            if (confirm_suspect(s, k)) return s->suspects[k];
        }
    }
    const int k = below(&s->r.random, s->movable_count);
    *is_uniform = !chance(s, settings->recent);
    return *is_uniform ? s->movable[k] : s->recent[k];
}

// An integer's steps are of every order of size, and mostly small.
FUNCTION double any_step(Search *s, int v) {
    GLOBAL const Variable *own = s->variables + v;
    const double x = s->x[v];
    if (own->is_pair) return own->low + own->high - 2 * x;
    const float u = uniform(&s->r.random);
    const double size = (double)(i64)exp2(u * u * log2((float)(own->high - own->low + 1)));
    const int is_up = x == own->low || (x != own->high && below(&s->r.random, 2));
    return is_up ? smaller(size, own->high - x) : -smaller(size, x - own->low);
}

// A variable that can bring row i nearer to its limits, or -1. It also gives the step to take.
FUNCTION int find_repair(Search *s, const Settings *settings, const Move *move, int i, double *step) {
    GLOBAL const Row *row = s->rows + i;
    const double sum = s->sums[i].trial, need = sum > row->high ? row->high - sum : row->low - sum;
    const int first = row->entries, length = row[1].entries - first;
    const int is_long = 4 * (i64)length > s->movable_count;  // so it has many of the recent ones
    const int draws = is_long && chance(s, settings->recent) ? RECENT_DRAWS : 0;
    int found = -1, wanted = settings->candidates, e = below(&s->r.random, length);
    double lowest = 0;
    for (int k = -draws; wanted && k < length && k < LONGEST_READING; k++) {
        Entry entry = s->by_row[first + e];
        e = e + 1 < length ? e + 1 : 0;
        if (k < 0) {
            const int u = s->recent[below(&s->r.random, s->movable_count)];
            int at = s->variables[u].entries;
            while (at < s->variables[u + 1].entries && s->by_variable[at].index != i) at++;
            if (at == s->variables[u + 1].entries) continue;
            entry = s->by_variable[at];
            entry.index = u;
        }
        const int v = entry.index;
        GLOBAL const Variable *own = s->variables + v;
        // The half keeps a square's slope from being 0 at 0.
        const double factor = entry.partner == v ? 2 * s->x[v] + 0.5 : s->x[entry.partner];
        const double slope = entry.coefficient * factor;
        const double room = (slope * need > 0 ? own->high : own->low) - s->x[v];
        if (slope * room == 0 || is_in(move, v)) continue;
        wanted--;
        const double way = room > 0 ? 1 : -1;
        double cost = 0;
        if (settings->candidates > 1) cost = step_energy(s, move, move->count, v, way) / fabs(slope);
        if (found >= 0 && cost >= lowest) continue;
        found = v, lowest = cost, *step = room;
        if (own->is_pair) continue;
        const double size = floor(fabs(need / slope) + uniform(&s->r.random));
        *step = way * smaller(way * room, larger(size, 1));
    }
    return found;
}

// Something that the move has broken further, by the latest step that has.
FUNCTION int find_broken(Search *s, const Move *move) {
    for (int k = move->count - 1; k >= 0; k--) {
        const int v = move->variables[k], l = literal(s, v);
        int found = -1, count = 0;
        for (int e = s->variables[v].entries, end = s->variables[v + 1].entries; e < end; e++) {
            const int i = s->by_variable[e].index;
            GLOBAL const Row *row = s->rows + i;
            if (excess(row, s->sums[i].trial) <= excess(row, s->sums[i].sum)) continue;
            if (!count++ || !below(&s->r.random, count)) found = s->n + i;
        }
        if (count) return found;
        for (int e = s->clash_starts[l]; e < s->clash_starts[l + 1]; e++) {
            const int other = s->clashes[e].other;
            if (holds(s, other) && !is_in(move, other >> 1)) return other >> 1;
        }
    }
    return -1;
}

// Of some variables whose change the move has made cheaper, the cheapest.
FUNCTION int find_partner(Search *s, const Settings *settings, const Move *move) {
    int found = -1;
    double lowest = 0;
    for (int k = 0; k < settings->partners; k++) {
        const int j = below(&s->r.random, move->count), u = move->variables[j];
        const int first = s->variables[u].couplings;
        const int count = s->is_dense ? s->n : s->variables[u + 1].couplings - first;
        if (!count) continue;
        const int e = below(&s->r.random, count), v = s->is_dense ? e : s->neighbours[first + e];
        GLOBAL const Variable *own = s->variables + v;
        const double gain = -move->steps[j] * coupling(s, u, v);  // by a step of v upwards
        const double room = (gain > 0 ? own->high : own->low) - s->x[v];
        if (gain * room == 0 || is_in(move, v)) continue;
        const double energy = step_energy(s, move, move->count, v, room > 0 ? 1 : -1);
        if (found < 0 || energy < lowest) found = v, lowest = energy;
    }
    return found;
}
