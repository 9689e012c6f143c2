// A move is a list of steps, each of which changes one variable. Steps are tried on `x` and on the
// rows' `trial` sums. Fields and clashes cost more to update, and wait until the move is accepted.

#include "moves_state.h"

#define MOST_STEPS 40

typedef struct {
    int count;
    int broken;  // at least what it adds to the count of things broken, if no clash is broken yet
    int variables[MOST_STEPS];
    double steps[MOST_STEPS];
    double energy, penalty;  // what it adds to each
} Move;

FUNCTION int is_in(const Move *move, int v) {
    int found = 0;
    for (int k = 0; k < move->count; k++) found |= move->variables[k] == v;
    return found;
}

FUNCTION void append(Move *move, int v, double step) {
    move->variables[move->count] = v;
    move->steps[move->count++] = step;
}

// Appends a step of variable v, and those that its group and its grid then need: in pairs, first
// the member that goes off. Returns whether there is such a set of steps.
FUNCTION int plan(Search *s, Move *move, int v, double step) {
    GLOBAL const Variable *own = s->variables + v;
    if (own->group < 0) {
        append(move, v, step);
        return 1;
    }
    const Group group = s->groups[own->group];
    // Mostly, a repair takes the places of the last pair the other way round: an exchange.
    int other = -1;
    if (move->count > 1 && (step < 0 || group.count > 1)) {
        const int place = s->variables[move->variables[move->count - (step < 0 ? 2 : 1)]].place;
        if (place < group.size && below(&s->r.random, 4)) other = s->members[group.first + place];
    }
    if (other < 0 || s->x[other] == s->x[v]) {
        const int k = below(&s->r.random, step < 0 ? group.size : group.count);
        other = step < 0 ? s->members[group.first + k] : s->chosen[group.slots + k];
    }
    if (s->x[other] == s->x[v] || is_in(move, other)) return 0;
    const int off = step < 0 ? v : other, on = step < 0 ? other : v;
    int holder = -1, successor = -1;
    if (own->column >= 0) {
        for (int k = 0; k < move->count; k++)  // its column's holder would be out of date
            if (s->variables[move->variables[k]].column == s->variables[on].column) return 0;
        holder = s->own[s->variables[on].column].holder;
    }
    if (holder >= 0) {
        const int first = s->groups[s->variables[holder].group].first;
        successor = s->members[first + s->variables[off].place];
    }
    append(move, off, -1), append(move, on, 1);
    if (holder >= 0) append(move, holder, -1), append(move, successor, 1);
    return 1;
}

// The weight of literal l's clashes, with the steps so far.
FUNCTION i64 blocked_now(const Search *s, int l) {
    i64 blocked = 0;
    for (int e = s->clash_starts[l]; e < s->clash_starts[l + 1]; e++)
        blocked += holds(s, s->clashes[e].other) * s->clash_weights[e];
    return blocked;
}

// What a step of v adds to the objective, after the move's first `count` steps.
FUNCTION double step_energy(const Search *s, const Move *move, int count, int v, double step) {
    double slope = s->fields[v] + s->variables[v].square * (2 * s->x[v] + step);
    for (int k = 0; k < count; k++) slope += move->steps[k] * coupling(s, move->variables[k], v);
    return step * slope;
}

FUNCTION void try_step(Search *s, Move *move, int k) {
    const int v = move->variables[k];
    GLOBAL const Variable *own = s->variables + v;
    const double step = move->steps[k], before = s->x[v];
    double penalty = 0;
    move->energy += step_energy(s, move, k, v, step);

    if (s->clash_starts[2 * v] != s->clash_starts[2 * v + 2]) {
        const int l = 2 * v + (step > 0);
        // `blocked` is right for the first step, and for its partner, with which it has no clash.
        const int first_group = s->variables[move->variables[0]].group;
        const int is_current = k == 0 || (k == 1 && own->group >= 0 && own->group == first_group);
        const i64 change = is_current ? s->blocked[l] - s->blocked[l ^ 1]
                                      : blocked_now(s, l) - blocked_now(s, l ^ 1);
        penalty = (double)change / FIRST_CLASH_WEIGHT;
        move->broken += change > 0;
    }
    for (int e = own->entries, end = own[1].entries; e < end; e++) {
        const Entry entry = s->by_variable[e];
        GLOBAL const Row *row = s->rows + entry.index;
        GLOBAL RowState *sums = s->sums + entry.index;
        const double factor = entry.partner == v ? 2 * before + step : s->x[entry.partner];
        const double change = entry.coefficient * factor * step;
        const double was = excess(row, sums->trial), is = excess(row, sums->trial + change);
        sums->trial += change;
        if (row->power) {
            move->energy += row->weight * (is - was) * (row->power == 2 ? is + was : 1);
        } else {
            penalty += sums->weight * (is - was) + sums->price * change;
            move->broken += (is > 0) - (was > 0);
        }
    }
    s->x[v] = before + step;
    move->penalty += penalty;
}

FUNCTION void take_back(const Search *s, const Move *move) {
    for (int k = 0; k < move->count; k++) {
        const int v = move->variables[k];
        s->x[v] -= move->steps[k];
        for (int e = s->variables[v].entries, end = s->variables[v + 1].entries; e < end; e++) {
            GLOBAL RowState *sums = s->sums + s->by_variable[e].index;
            sums->trial = sums->sum;
        }
    }
}

FUNCTION void accept(Search *s, const Move *move) {
    // Clashes are counted one step after another.
    for (int k = 0; k < move->count; k++) s->x[move->variables[k]] -= move->steps[k];
    for (int k = 0; k < move->count; k++) {
        const int v = move->variables[k];
        GLOBAL const Variable *own = s->variables + v;
        const double step = move->steps[k];
        s->x[v] += step;
        note_change(s, v);
        if (move->energy != 0) s->recent[s->r.next_recent++] = v;
        if (s->r.next_recent == s->movable_count) s->r.next_recent = 0;
        add_to_fields(s, v, step);
        if (s->clash_starts[2 * v] != s->clash_starts[2 * v + 2])
            for (int sign = -1; sign <= 1; sign += 2)
                switch_literal(s, 2 * v + (sign * step > 0), sign);
        for (int e = own->entries, end = own[1].entries; e < end; e++) {
            const int i = s->by_variable[e].index;
            GLOBAL RowState *sums = s->sums + i;
            const double was = excess(s->rows + i, sums->sum);
            const double is = excess(s->rows + i, sums->trial);
            sums->sum = sums->trial;
            if (s->rows[i].power || is == was) continue;
            s->r.violation += is - was;
            s->r.broken += (is > 0) - (was > 0);
            suspect_row(s, i);
        }
        if (own->group >= 0 && step > 0) {
            s->own[v].slot = s->own[move->variables[k - 1]].slot;
            s->chosen[s->own[v].slot] = v;
        }
        if (own->column >= 0 && (step > 0 || s->own[own->column].holder == v))
            s->own[own->column].holder = step > 0 ? v : -1;
    }
    s->r.energy += move->energy;
    keep_if_best(s);
}
