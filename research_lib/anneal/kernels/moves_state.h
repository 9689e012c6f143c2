// What a replica keeps up to date as its variables change, and how it works it all out afresh.

#include "moves_model.h"

FUNCTION void suspect_variable(Search *s, int v) {
    if (!s->own[v].is_suspect) s->suspects[s->r.suspect_count++] = v;
    s->own[v].is_suspect = 1;
}

FUNCTION void suspect_row(Search *s, int row) {
    if (!s->sums[row].is_suspect) s->suspects[s->r.suspect_count++] = s->n + row;
    s->sums[row].is_suspect = 1;
}

// Whether suspect k still breaks something. If not, the last suspect takes its place.
FUNCTION int confirm_suspect(Search *s, int k) {
    const int v = s->suspects[k], row = v - s->n;
    if (row < 0 ? s->blocked[literal(s, v)] > 0 : excess(s->rows + row, s->sums[row].sum) > 0)
        return 1;
    if (row < 0)
        s->own[v].is_suspect = 0;
    else
        s->sums[row].is_suspect = 0;
    s->suspects[k] = s->suspects[--s->r.suspect_count];
    return 0;
}

OUT_OF_LINE void add_row(GLOBAL double *RESTRICT to, GLOBAL const double *RESTRICT row, double step,
                         int n) {
    for (int u = 0; u < n; u++) to[u] += step * row[u];
}

FUNCTION void add_to_fields(const Search *s, int v, double step) {
    GLOBAL double *RESTRICT fields = s->fields;
    if (s->is_dense) {
        add_row(fields, s->table + (i64)v * s->n, step, s->n);
    } else {
        for (int e = s->variables[v].couplings, end = s->variables[v + 1].couplings; e < end; e++)
            fields[s->neighbours[e]] += step * s->couplings[e];
    }
}

// Literal l has begun to hold (sign 1) or has ceased to (sign -1).
FUNCTION void switch_literal(Search *s, int l, int sign) {
    const int first = s->clash_starts[l], end = s->clash_starts[l + 1];
    for (int e = first; e < end; e++) s->blocked[s->clashes[e].other] += sign * s->clash_weights[e];
    i64 unseen = s->blocked[l];
    for (int e = first; unseen > 0 && e < end; e++) {
        const int other = s->clashes[e].other;
        if (!holds(s, other)) continue;
        unseen -= s->clash_weights[e];
        s->r.broken += sign;
        s->r.violation += sign;
        suspect_variable(s, other >> 1);
        suspect_variable(s, l >> 1);
    }
}

FUNCTION void note_change(Search *s, int v) {
    if (!s->own[v].is_changed) s->changes[s->r.change_count++] = v;
    s->own[v].is_changed = 1;
}

FUNCTION void keep_if_best(Search *s) {
    Replica *r = &s->r;
    r->violation = r->broken ? larger(r->violation, 1e-300) : 0;  // whatever rounding has done
    if (r->violation > r->cycle_violation) return;
    if (r->violation == r->cycle_violation && r->energy >= r->cycle_energy) return;
    r->cycle_violation = r->violation, r->cycle_energy = r->energy;
    if (r->violation > r->best_violation) return;
    if (r->violation == r->best_violation && r->energy >= r->best_energy) return;
    r->best_violation = r->violation, r->best_energy = r->energy;
    while (r->change_count) {
        const int v = s->changes[--r->change_count];
        s->best[v] = s->x[v];
        s->own[v].is_changed = 0;
    }
}

// Running sums of fractions drift, so this also runs now and then during the search.
COMPACT void recount(Search *s) {
    const int n = s->n;
    s->r.violation = s->r.energy = s->r.broken = 0;
    for (int v = 0; v < n; v++) {
        GLOBAL const Variable *own = s->variables + v;
        s->r.energy += s->x[v] * ((own->linear + s->fields[v]) / 2 + own->square * s->x[v]);
        const int l = literal(s, v);
        if (!s->blocked[l]) continue;
        suspect_variable(s, v);
        for (int e = s->clash_starts[l]; e < s->clash_starts[l + 1]; e++)
            s->r.broken += s->clashes[e].other < l && holds(s, s->clashes[e].other);
    }
    s->r.violation = s->r.broken;
    for (int i = 0; i < s->m; i++) {
        GLOBAL const Row *row = s->rows + i;
        double sum = 0;
        for (int e = row->entries; e < row[1].entries; e++) {
            const Entry entry = s->by_row[e];
            if (entry.index <= entry.partner)  // a product is listed twice
                sum += entry.coefficient * s->x[entry.index] * s->x[entry.partner];
        }
        s->sums[i].sum = s->sums[i].trial = sum;
        const double by = excess(row, sum);
        if (row->power) s->r.energy += row->weight * by * (row->power == 2 ? by : 1);
        else if (by > 0) s->r.broken++, s->r.violation += by, suspect_row(s, i);
    }
}

// Multiplies every weight and price by `factor`, and adds `fresh` times its first weight.
COMPACT void reweigh(Search *s, double factor, double fresh) {
    for (int i = 0; i < s->m; i++) {
        s->sums[i].weight = s->sums[i].weight * factor + s->rows[i].weight * fresh;
        s->sums[i].price *= factor;
    }
    for (int l = 0; l < 2 * s->n; l++) {
        i64 blocked = 0;
        for (int e = s->clash_starts[l]; e < s->clash_starts[l + 1]; e++) {
            s->clash_weights[e] = (int)(s->clash_weights[e] * factor + FIRST_CLASH_WEIGHT * fresh);
            blocked += holds(s, s->clashes[e].other) * s->clash_weights[e];
        }
        s->blocked[l] = blocked;
    }
}

// From `x` alone, which the host has written.
COMPACT void start_over(Search *s, int group_count) {
    for (int v = 0; v < s->n; v++) {
        s->fields[v] = s->variables[v].linear;
        s->own[v].holder = -1;
        note_change(s, v);
    }
    for (int k = 0; k < s->movable_count; k++) s->recent[k] = s->movable[k];
    for (int v = 0; v < s->n; v++)
        if (s->x[v] != 0) add_to_fields(s, v, s->x[v]);
    for (int g = 0; g < group_count; g++) {
        const Group group = s->groups[g];
        for (int k = 0, slot = group.slots; k < group.size; k++) {
            const int v = s->members[group.first + k];
            if (s->x[v] == 0) continue;
            s->own[v].slot = slot;
            s->chosen[slot++] = v;
            if (s->variables[v].column >= 0) s->own[s->variables[v].column].holder = v;
        }
    }
}
